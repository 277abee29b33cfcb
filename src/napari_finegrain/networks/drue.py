"""Difference reconstruction (DRUE; Xu, Wang and Fan) for any encoder that is a chain of blocks.

G1 rebuilds the input from the last block but one. g0, in front of the frozen G1, does so from the last.
The DRUE map is the mean absolute difference of the two reconstructions.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import cycle, islice

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..core.memory import explaining_lack_of_memory
from ..core.progress import Progress, part, silent
from .optimise import optimise
from .runtime import Runtime
from .unet import RectifiedConv

_NARROWEST = 16  # channels
EXTRA_REACH = 2  # pixels that the decoders see beyond what a two-level U-Net does


class DrueDecoders(nn.Module):
    """`channels` counts the input's channels, then those that leave each block."""

    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        self.channels = tuple(channels)
        *shallow, last = channels
        narrow = max(_NARROWEST, shallow[1] // 2)
        self.g0 = RectifiedConv(last, shallow[-1], 3, padding=1)
        self.g0_detail = RectifiedConv(shallow[-1], shallow[-1], 3, padding=1)
        self.g1 = nn.ModuleList(
            RectifiedConv(shallow[level], shallow[level - 1] if level > 1 else narrow, 3, padding=1)
            for level in range(len(shallow) - 1, 0, -1)
        )
        self.g1_out = nn.Conv2d(narrow, shallow[0], 1)

    def from_penultimate(self, x: Tensor, blocks: Sequence[Tensor]) -> Tensor:
        return self._g1(blocks[-2], [x, *blocks[:-2]])

    def from_last(self, x: Tensor, blocks: Sequence[Tensor]) -> Tensor:
        guess = self.g0_detail(_resized(self.g0(blocks[-1]), blocks[-2]))
        return self._g1(guess, [x, *blocks[:-2]])

    def forward(self, x: Tensor, blocks: Sequence[Tensor]) -> Tensor:
        """Return the difference of the two reconstructions of `x`, for each of its channels."""
        return self.from_last(x, blocks).float() - self.from_penultimate(x, blocks).float()

    def _g1(self, values: Tensor, earlier: Sequence[Tensor]) -> Tensor:
        # The earlier blocks give only their sizes: there are no skip connections.
        for layer, size_of in zip(self.g1, earlier[::-1], strict=True):
            values = _resized(layer(values), size_of)
        rebuilt: Tensor = self.g1_out(values)
        return rebuilt


def _resized(values: Tensor, like: Tensor) -> Tensor:
    return (
        values if values.shape[2:] == like.shape[2:] else functional.interpolate(values, size=like.shape[2:])
    )


def run_blocks(blocks: Iterable[nn.Module], x: Tensor) -> list[Tensor]:
    outputs = []
    with torch.no_grad():
        for block in blocks:
            x = block(x)
            outputs.append(x)
    return outputs


@explaining_lack_of_memory()
def fit_drue(
    blocks: Sequence[nn.Module],
    batches: Iterable[Tensor],
    *,
    steps: int = 300,
    reduced: bool = False,
    progress: Progress = silent,
) -> DrueDecoders:
    """Train DRUE's two decoders for a frozen encoder (Xu, Wang and Fan).

    Parameters
    ----------
    blocks : sequence of Module
        Two or more, in evaluation mode, which are applied in turn.
    batches : iterable of tensors of shape (image, channel, row, col)
        Familiar images.
    steps : int
        Batches for each decoder.
    reduced : bool
        Train in bfloat16.

    Examples
    --------
    >>> import napari_finegrain as fg
    >>> import torch
    >>> blocks = [torch.nn.Conv2d(3, 16, 3, padding=1), torch.nn.Conv2d(16, 32, 3, stride=2, padding=1)]
    >>> decoders = fg.fit_drue(blocks, [torch.rand(4, 3, 16, 16)], steps=2)
    >>> decoders.channels
    (3, 16, 32)
    """
    if len(blocks) < 2:
        raise ValueError("DRUE needs an encoder of two or more blocks.")
    stream = batches if isinstance(batches, Iterator) else cycle(batches)
    first = next(stream)
    decoders = DrueDecoders([first.shape[1], *(out.shape[1] for out in run_blocks(blocks, first))])
    decoders.to(first.device, memory_format=Runtime(first.device, first.dtype).layout)  # type: ignore[call-overload]

    def losses(rebuild: Callable[[Tensor, Sequence[Tensor]], Tensor]) -> Iterator[Tensor]:
        for x in islice(stream, steps):
            with torch.autocast(x.device.type, torch.bfloat16, enabled=reduced):
                rebuilt = rebuild(x, run_blocks(blocks, x))
            yield functional.mse_loss(rebuilt.float(), x)

    g1 = [*decoders.g1.parameters(), *decoders.g1_out.parameters()]
    optimise(g1, losses(decoders.from_penultimate), steps, part(progress, 0, 0.4), rate=5e-3)
    for parameter in g1:
        parameter.requires_grad_(False)
    g0 = [*decoders.g0.parameters(), *decoders.g0_detail.parameters()]
    optimise(g0, losses(decoders.from_last), steps, part(progress, 0.4, 1), rate=5e-3)
    return decoders.eval().requires_grad_(False)


@explaining_lack_of_memory()
def drue_map(blocks: Sequence[nn.Module], decoders: DrueDecoders, images: Tensor) -> Tensor:
    """How differently the two decoders rebuild each pixel, in the units of the images.

    Parameters
    ----------
    images : tensor of shape (image, channel, row, col)

    Returns
    -------
    tensor of shape (image, row, col)

    Examples
    --------
    >>> import napari_finegrain as fg
    >>> import torch
    >>> blocks = [torch.nn.Conv2d(3, 16, 3, padding=1), torch.nn.Conv2d(16, 32, 3, stride=2, padding=1)]
    >>> decoders = fg.fit_drue(blocks, [torch.rand(4, 3, 16, 16)], steps=2)
    >>> fg.drue_map(blocks, decoders, torch.rand(2, 3, 16, 16)).shape
    torch.Size([2, 16, 16])
    """
    difference: Tensor = decoders(images, run_blocks(blocks, images))
    return difference.abs().mean(dim=1)
