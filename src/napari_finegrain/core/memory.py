"""Running out of memory, on any device, as a message that the user can act on."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager

from .errors import FinegrainError

# torch has an exception for CUDA's allocator alone. Its other failures differ only in their words.
_ON_A_GPU = re.compile(r"(CUDA|HIP|MPS|XPU)\b.*out of memory|STATUS_ALLOC_FAILED|Invalid buffer size", re.I)
_ON_THE_HOST = re.compile(r"DefaultCPUAllocator|bad.alloc|could not create a primitive$")


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return error.errno == errno.ENOMEM
    if isinstance(error, RuntimeError):
        return _is_on_a_gpu(error) or bool(_ON_THE_HOST.search(str(error)))
    return isinstance(error, MemoryError)


def _is_on_a_gpu(error: BaseException) -> bool:
    return type(error).__name__ == "OutOfMemoryError" or bool(_ON_A_GPU.search(str(error)))


@contextmanager
def explaining_lack_of_memory() -> Iterator[None]:
    """Raise a `FinegrainError` in place of any library's own. It also serves as a decorator."""
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        if _is_on_a_gpu(error):
            raise FinegrainError(
                "The GPU has too little free memory. Close other programs that use it, or compute on the "
                "CPU: choose it in the dock, or give --device cpu."
            ) from error
        raise FinegrainError(
            "This computer has too little free memory. Close other programs, or work on fewer or smaller "
            "scans at a time."
        ) from error
