"""Opening the files that come back from the instrument."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..core.errors import FinegrainError
from ..io.images import find_stacks, read_stack, with_details
from ..scan.stack import Stack
from .rounds import Round, parse_identifier


def read_rescans(paths: Iterable[str | Path], details: Mapping[str, Any] | None = None) -> list[Stack]:
    """Read files, or folders of them. `details` are those of `read_stack`, for files that lack them."""
    stacks = []
    for path in map(Path, paths):
        is_collection = path.is_dir() and path.suffix != ".zarr" and parse_identifier(path.name) is None
        files = find_stacks(path) if is_collection else [path]
        if not files:
            raise FinegrainError(f"There are no scans in {path}.")
        stacks += [read_stack(file, **(details or {})) for file in files]
    return stacks


def as_requested(stack: Stack, rounds: Sequence[Round]) -> Stack:
    """Return the stack with the bands and pixel size that it lacks, if its name gives a planned region."""
    tag, number, index = parse_identifier(stack.name) or ("", 0, 0)
    named_round = next((round_ for round_ in rounds if round_.has_region(tag, number, index)), None)
    if named_round is None:
        return stack
    wanted = named_round.scans[named_round.regions.modes[index]]
    if stack.bands is None and stack.path and len(wanted.bands) in set(stack.shape) - {stack.shape[0]}:
        # With the number of bands known, a plain array's axes can be told apart.
        stack = read_stack(stack.path, bands=wanted.bands, pixel_um=stack.pixel_size_um, signal=stack.signal)
    bands = wanted.bands if stack.bands is None and stack.shape[0] == len(wanted.bands) else None
    return with_details(stack, bands=bands, pixel_um=stack.pixel_size_um or wanted.pixel_um)
