"""One re-scan network for any of a model's bands at any of its pixel sizes, mixed from place to place."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...scan.preprocess import Preprocessing
from ...scan.tensors import enlarged
from ...uncertainty.entropy import BITS, from_bits_behind
from ..unet import AttentionUNet, ConvUnit
from .cells import Cells

_CACHED = 2**10  # cells whose answers stay in a processor's cache


@dataclass(frozen=True, eq=False)
class Held:
    """The finest data that is held of each HI band at each place. The tensors are (image, band, ...)."""

    scales: Tensor  # LI grid: its pixels along an LI pixel; 0 where there is none
    means: Tensor  # on the cells, before the preprocessing
    details: Tensor | None  # (image, band, detail, row, col), compressed; None if none is finer than a cell


@dataclass(frozen=True)
class MixedInput:
    """How what is held becomes the network's channels."""

    scales: tuple[int, ...]  # those that it has learned, rising to HI's
    preprocessing: Preprocessing
    detail_spread: tuple[float, ...]  # for each band

    @cached_property
    def cells(self) -> Cells:
        return Cells(self.scales[-1])

    def channels(self, survey_bands: int) -> int:
        return survey_bands + len(self.preprocessing.bands) * (1 + len(self.scales) + self.cells.details)

    def learned(self, scale: int) -> int:
        """Return the scale to which a scan is averaged down."""
        return max(learned for learned in self.scales if learned <= scale)

    def describe(self, scan: Tensor, scale: int, bands: Sequence[int]) -> tuple[Tensor, Tensor | None]:
        """Return the means and details of a scan of these HI bands. Counts have long tails, hence arcsinh."""
        means, details = self.cells.describe(scan, scale)
        if details is not None:
            spreads = details.new_tensor([self.detail_spread[band] for band in bands])
            details.div_(spreads[:, None, None, None]).asinh_()
        return means, details

    def __call__(self, survey: Tensor, held: Held, dtype: torch.dtype = torch.float32) -> Tensor:
        """Return (image, channel, row, col) on the cells, from the survey's (image, band, row, col) input.

        The details' channels come last, and are left out if there are none.
        """
        scale = self.cells.scale
        has = enlarged(held.scales > 0, scale)
        means = self.preprocessing.apply_to_some(held.means.swapaxes(0, 1), has.swapaxes(0, 1)).swapaxes(0, 1)
        is_as_fine = [(held.scales >= learned).to(dtype) for learned in self.scales]
        coarse = torch.cat([survey.to(dtype), *is_as_fine], dim=1)
        images, bands, rows, cols = means.shape
        end = bands + coarse.shape[1]

        def channels_last(values: Tensor) -> Tensor:
            return values.to(dtype).flatten(1, -3).permute(0, 2, 3, 1)

        channels = end if held.details is None else self.channels(survey.shape[1])
        x = coarse.new_empty((images, rows, cols, channels))
        x[..., :bands] = channels_last(means)
        by_li_pixel = x.unflatten(2, (-1, scale)).unflatten(1, (-1, scale))
        by_li_pixel[..., bands:end] = channels_last(coarse).contiguous()[:, :, None, :, None]
        if held.details is not None:
            x[..., end:] = channels_last(held.details)
        return x.permute(0, 3, 1, 2)


class MixedScanNetwork(AttentionUNet):
    """A U-Net whose last layer gives each class's terms in a cell, and how far to trust a shortcut.

    The shortcut is linear in the bands' own terms. With it, borders follow a fine scan pixel by pixel.
    """

    def __init__(self, inputs: MixedInput, survey_bands: int, classes: int, widths: Sequence[int]) -> None:
        super().__init__(widths[0], classes * (len(inputs.cells.terms) + 1), widths)
        self.embed = ConvUnit(inputs.channels(survey_bands), widths[0], 1)
        self.shortcut = nn.Parameter(0.05 * torch.randn(classes, len(inputs.preprocessing.bands)))
        self.inputs = inputs
        self.channels = inputs.channels(survey_bands)

    @property
    def class_rows(self) -> slice:
        """Return the first of each class's several outputs, which is its mean over a cell."""
        return slice(0, None, len(self.inputs.cells.terms) + 1)

    def encode(self, x: Tensor) -> list[Tensor]:
        absent_channels = self.channels - x.shape[1]
        if absent_channels:
            x = functional.pad(x, (0, 0, 0, 0, 0, absent_channels))
        return super().encode(self.embed(x))

    def terms(self, outputs: Tensor, x: Tensor) -> Tensor:
        """Return (image, class, term, row, col), from the last layer's outputs for the input `x`."""
        classes, bands = self.shortcut.shape
        details = self.inputs.cells.details
        by_class: Tensor = outputs.unflatten(1, (classes, -1))
        mean, finer, trust = torch.tensor_split(by_class, [1, -1], dim=2)
        if not details:
            return mean
        if x.shape[1] < self.channels:
            return by_class[:, :, :-1]
        # Each class's term comes from that term of every band. As a convolution, it needs no reordering.
        kernel = torch.kron(self.shortcut, torch.eye(details - 1, details, device=x.device)).to(x)
        linear = functional.conv2d(x[:, -bands * details :], kernel[:, :, None, None])
        shortcut = linear.to(outputs.dtype, memory_format=torch.contiguous_format).unflatten(1, (classes, -1))
        return torch.cat([mean, finer + 2 * trust.sigmoid() * shortcut], dim=2)

    def logits(self, outputs: Tensor, x: Tensor, centres_only: bool = False) -> Tensor:
        """Return the logits on the HI grid, or for the middle HI pixel of each cell."""
        cells = self.inputs.cells
        terms = self.terms(outputs[None], x[None])[0].permute(0, 2, 3, 1)
        basis = cells.basis.to(outputs.device)
        if centres_only:
            return torch.matmul(terms, basis[:, cells.side // 2 * (cells.side + 1)])
        return cells.on_hi_grid(terms @ basis)

    def brief_answer(self, outputs: Tensor, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return each cell's mean probabilities and AU, and the winner on the HI grid."""
        cells = self.inputs.cells
        terms = self.terms(outputs[None], x[None])[0]
        basis = BITS * cells.basis.to(outputs.device).T.contiguous()
        shape = terms.shape[2:]
        positions = torch.arange(len(terms)).to(terms)[:, None, None]
        parts = []
        cells_at_a_time = _CACHED if x.device.type == "cpu" else shape.numel()
        for some_cells in terms.flatten(2).split(cells_at_a_time, dim=2):
            logits = basis @ some_cells
            behind = logits.sub_(logits.amax(dim=0))
            # The winner is the first that is not behind. `argmax` over a short first axis is far slower.
            winners = torch.add(positions, behind, alpha=-1e30).amin(dim=0).to(torch.uint8)
            probabilities, au = from_bits_behind(behind)
            parts.append((probabilities.mean(dim=1), au.mean(dim=0), winners))
        probabilities, au, best = (
            torch.cat(pieces, dim=-1).unflatten(-1, shape) for pieces in zip(*parts, strict=True)
        )
        return probabilities, au, cells.on_hi_grid(best.permute(1, 2, 0))
