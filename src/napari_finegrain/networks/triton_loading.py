"""Loading triton safely in a process that has a window.

pip's torch for Linux brings triton, and imports it when an optimiser is made or CUDA is used. triton holds a
copy of LLVM. Mesa's OpenGL makes another copy visible to the whole process, and triton's calls then reach
that one, which is a segmentation fault.
"""

import importlib
import os
import sys
import threading
from contextlib import suppress

_loading = threading.Lock()


def load_triton_apart() -> None:
    """Import triton, if it is installed, so that it prefers its own symbols to the process's."""
    if not hasattr(os, "RTLD_DEEPBIND"):
        return
    with _loading, suppress(ImportError):
        flags = sys.getdlopenflags()
        sys.setdlopenflags(flags | os.RTLD_DEEPBIND)
        try:
            importlib.import_module("triton")
        finally:
            sys.setdlopenflags(flags)
