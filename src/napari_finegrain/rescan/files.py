"""Opening the files that come back from the instrument."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ..core.errors import FinegrainError
from ..io.images import find_stacks, read_stack
from ..scan.stack import Stack
from .rounds import parse_identifier


def read_rescans(paths: Iterable[str | Path], details: Mapping[str, Any] | None = None) -> list[Stack]:
    """Files, or folders of them. `details` are those of `read_stack`, for files that lack them."""
    stacks = []
    for path in map(Path, paths):
        is_collection = path.is_dir() and path.suffix != ".zarr" and parse_identifier(path.name) is None
        files = find_stacks(path) if is_collection else [path]
        if not files:
            raise FinegrainError(f"There are no scans in {path}.")
        stacks += [read_stack(file, **details or {}) for file in files]
    return stacks
