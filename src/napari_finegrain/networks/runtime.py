"""Where the networks run, and in what arithmetic."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import cast
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from ..core.arrays import Array
from ..core.errors import FinegrainError
from ..core.windows import Window

_HOST = torch.device("cpu")
_copies: WeakKeyDictionary[nn.Module, dict[Runtime, nn.Module]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    dtype: torch.dtype

    @property
    def reduced(self) -> bool:
        return self.dtype != torch.float32

    @property
    def tile(self) -> int:
        """A window's side, in a network's own pixels: on a CPU, one that stays in its cache."""
        return 228 if self.device.type == "cpu" else 1536

    def batch_size(self, on_a_cpu: int) -> int:
        """A GPU needs larger batches to be busy than fit in a processor's cache."""
        return on_a_cpu if self.device.type == "cpu" else 32 * on_a_cpu

    @property
    def layout(self) -> torch.memory_format:
        """On MPS, batch norm and pooling go wrong in `channels_last` (PyTorch issues 175189, 175190)."""
        return torch.contiguous_format if self.device.type == "mps" else torch.channels_last

    @contextmanager
    def precise(self) -> Iterator[None]:
        """Meanwhile float32 means float32, which cuDNN would otherwise round."""
        if self.device.type != "cuda" or self.reduced:
            yield
            return
        before, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
        try:
            yield
        finally:
            torch.backends.cudnn.allow_tf32 = before

    def ready[Network: nn.Module](self, network: Network) -> Network:
        """A copy of a trained network on this device, made once."""
        copies = _copies.setdefault(network, {})
        if self not in copies:
            moved = copy.deepcopy(network).to(self.device, self.dtype)
            moved.to(memory_format=self.layout)
            copies[self] = moved
        return cast(Network, copies[self])

    def exactly[Network: nn.Module](self, network: Network) -> Network:
        """A small network on this device, in float32."""
        return network if self.device == _HOST else Runtime(self.device, torch.float32).ready(network)

    def tensor(self, values: Array | Tensor) -> Tensor:
        """On this device, with no copy if it is there already."""
        return torch.as_tensor(values).to(self.device)

    def batch(self, images: Array | Tensor) -> Tensor:
        """(image, channel, row, col) as a network takes it."""
        return self.tensor(images).to(self.dtype, memory_format=self.layout)


PLAIN = Runtime(_HOST, torch.float32)


def choose_runtime(device: str = "auto", precision: str = "auto") -> Runtime:
    """A GPU when there is one that works, and bfloat16 only on hardware that computes in it."""
    if precision not in ("auto", "float32"):
        raise FinegrainError(f"The precision must be auto or float32, not {precision!r}.")
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
        device = device if _works(device) else "cpu"
    if not _works(device):
        raise FinegrainError(f"The device {device!r} is not available here. Use auto or cpu.")
    place = torch.device(device)
    reduced = precision == "auto" and _has_bfloat16(place)
    return Runtime(place, torch.bfloat16 if reduced else torch.float32)


def _works(device: str) -> bool:
    try:
        pixel = torch.zeros(1, 1, 1, 1, device=device)
        torch.conv2d(pixel, pixel).item()
    except RuntimeError, AssertionError, ImportError:
        return False
    return True


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def within_memory(work: Callable[[Window], None], window: Window) -> None:
    """Do `work` on the window, in smaller pieces if the GPU runs out of memory."""
    try:
        return work(window)
    except torch.OutOfMemoryError:
        if max(window.shape) <= 8:
            raise FinegrainError("The GPU has too little free memory. Use --device cpu.") from None
    for piece in window.tiles(-(-max(window.shape) // 2)):
        within_memory(work, piece)
    return None
