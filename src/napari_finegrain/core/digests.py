"""Short names for values, by which a result is filed under all that it depends on."""

import hashlib
from functools import cache
from pathlib import Path

import numpy as np


def digest_of(*parts: object) -> str:
    """Return a digest of arrays by their content, and of all else by its `repr`."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype}{part.shape}".encode())
            digest.update(np.packbits(part).data if part.dtype == bool else part.tobytes())
        else:
            digest.update(f"{part!r};".encode())
    return digest.hexdigest()[:16]


@cache
def code_digest() -> str:
    """Return a digest of this package's source, since a result also depends on what computed it."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
