"""Where the networks run, and in what arithmetic."""

import copy
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import cast
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from ..core.arrays import Array
from ..core.errors import FinegrainError
from ..core.memory import explaining_lack_of_memory, is_out_of_memory
from ..core.windows import Window
from .triton_loading import load_triton_apart

_HOST = torch.device("cpu")
_SMALLEST_SIDE = 8  # pixels; the context around a smaller window takes all the memory
_copies: WeakKeyDictionary[nn.Module, dict[Runtime, nn.Module]] = WeakKeyDictionary()


class _WithoutTf32:
    """Turns off cuDNN's rounding of float32 to TF32.

    The setting is the process's, so the first thread in turns it off and the last one out restores it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._was_allowed = False

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._was_allowed = torch.backends.cudnn.allow_tf32
                torch.backends.cudnn.allow_tf32 = False
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                torch.backends.cudnn.allow_tf32 = self._was_allowed


_without_tf32 = _WithoutTf32()
_turn_on_mps = threading.RLock()


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    dtype: torch.dtype

    @property
    def reduced(self) -> bool:
        return self.dtype != torch.float32

    @property
    def tile(self) -> int:
        """Return a window's side in a network's own pixels. On a CPU, it stays in the cache."""
        return 228 if self.device.type == "cpu" else 1536

    def batch_size(self, on_a_cpu: int) -> int:
        """Return the batch's size here. To be busy, a GPU needs more than fits in a processor's cache."""
        return on_a_cpu if self.device.type == "cpu" else 32 * on_a_cpu

    @property
    def layout(self) -> torch.memory_format:
        """Return the order of a tensor's axes in memory.

        On MPS, batch norm and pooling go wrong in `channels_last` (PyTorch issues 175189, 175190).
        """
        return torch.contiguous_format if self.device.type == "mps" else torch.channels_last

    def precise(self) -> AbstractContextManager[None]:
        """Return a context in which float32 means float32, which cuDNN would otherwise round."""
        return _without_tf32 if self.device.type == "cuda" and not self.reduced else nullcontext()

    def ready[Network: nn.Module](self, network: Network) -> Network:
        """Return a copy of a trained network on this device, which is made only once."""
        copies = _copies.setdefault(network, {})
        if self not in copies:
            moved = copy.deepcopy(network).to(self.device, self.dtype)
            moved.to(memory_format=self.layout)
            copies[self] = moved
        return cast(Network, copies[self])

    def exactly[Network: nn.Module](self, network: Network) -> Network:
        """Return a small network on this device, in float32."""
        return network if self.device == _HOST else Runtime(self.device, torch.float32).ready(network)

    def tensor(self, values: Array | Tensor) -> Tensor:
        """Return the values on this device, with no copy if they are there already."""
        return torch.as_tensor(values).to(self.device)

    def batch(self, images: Array | Tensor) -> Tensor:
        """Return (image, channel, row, col) values as a network takes them."""
        return self.tensor(images).to(self.dtype, memory_format=self.layout)


PLAIN = Runtime(_HOST, torch.float32)


def choose_runtime(device: str = "auto", precision: str = "auto") -> Runtime:
    """Choose CUDA if it works, and bfloat16 only on hardware that computes in it.

    Apple's MPS has never been run, so it is used only when it is asked for.
    """
    if precision not in ("auto", "float32"):
        raise FinegrainError(f"The precision must be auto or float32, not {precision!r}.")
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() and not _failure_on("cuda") else "cpu"
    if failure := _failure_on(device):
        with explaining_lack_of_memory():
            if is_out_of_memory(failure):
                raise failure
        raise FinegrainError(f"The device {device!r} is not available here. Use auto or cpu.")
    place = torch.device(device)
    reduced = precision == "auto" and _has_bfloat16(place)
    return Runtime(place, torch.bfloat16 if reduced else torch.float32)


@contextmanager
def computing_on(device: str | torch.device) -> Iterator[None]:
    """Surround a whole job. It explains a lack of memory, and lets one thread at a time use MPS.

    Two threads on MPS abort the process (PyTorch issue 197805).
    """
    turn = _turn_on_mps if str(device).startswith("mps") else nullcontext()
    with turn, explaining_lack_of_memory():
        yield


def _failure_on(device: str) -> Exception | None:
    """Try the smallest convolution on the device."""
    if device != "cpu":
        load_triton_apart()
    try:
        pixel = torch.zeros(1, 1, 1, 1, device=device)
        torch.conv2d(pixel, pixel).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        return error
    return None


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def within_memory(work: Callable[[Window], None], window: Window) -> None:
    """Do `work` on the window, in smaller pieces if memory runs out."""
    try:
        work(window)
        return
    except Exception as error:
        if not is_out_of_memory(error) or max(window.shape) <= _SMALLEST_SIDE:
            raise
    for piece in window.tiles(math.ceil(max(window.shape) / 2)):
        within_memory(work, piece)
