"""Checking each core before any training, and naming those that are wrong."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...core.errors import FinegrainError
from ...core.modes import Mode
from ...core.progress import Progress
from ...core.windows import Window
from ...scan.survey import matching
from .agreement import MOST_OFFSET, fits_poorly, is_turned, label_fit, match_scans
from .reading import CoreReader

_COMPARED_REACH = 64  # LI pixels
_LABELLED_SIDE = 200  # LI pixels; a larger core is thinned to this


def check_cores(
    readers: Sequence[CoreReader], li: Mode, hi: Mode, table: str, progress: Progress
) -> list[str]:
    """Refuses cores that cannot be used, and moves HI onto LI where it is a little off. Returns notes."""
    problems = []
    notes = []
    fits = {}
    for done, reader in enumerate(readers):
        progress(done / len(readers), "Checking the cores")
        core = reader.core
        row = reader.core.row
        assert row.labels is not None
        labels = reader.labels()[hi.scale // 2 :: hi.scale, hi.scale // 2 :: hi.scale]
        if not labels.any() and not reader.labels().any():
            notes.append(f"{row.name}: {row.labels.name} has no annotation, so the core is left out.")
            continue
        if reader.survey is not core.hi:
            try:
                notes += _aligned(reader, li, hi, labels > 0)
            except FinegrainError as error:
                problems.append(f"Row {row.row}, {row.name}: {error}")
                continue
            labels = reader.labels()[hi.scale // 2 :: hi.scale, hi.scale // 2 :: hi.scale]
        step = -(-max(labels.shape) // _LABELLED_SIDE)
        strips = Window.whole(labels.shape).tiles(16 * step, labels.shape[1])
        bands = np.concatenate([reader.li.read(strip)[:, ::step, ::step] for strip in strips], axis=1)
        if fit := label_fit(bands, labels[::step, ::step]):
            fits[row.name, row.labels.name] = fit
            if is_turned(fit):
                problems.append(
                    f"Row {row.row}, {row.name}: {row.labels.name} fits its image only when {fit.turn}. "
                    "Export it again, the same way up as the scan."
                )
    if problems:
        raise FinegrainError(f"{table} cannot be used:" + "".join(f"\n  {problem}" for problem in problems))
    return notes + [
        f"{name}: {file} fits its image far worse than the other labels do. Check that it is this core's."
        for (name, file), fit in fits.items()
        if fits_poorly(fit, list(fits.values()))
    ]


def _aligned(reader: CoreReader, li: Mode, hi: Mode, labelled: np.ndarray) -> list[str]:
    core = reader.core
    shared = [band for band in li.bands if band in hi.bands]
    if not shared and any(isinstance(band, str) for band in (*li.bands, *hi.bands)):
        return [f"{core.row.name}: LI and HI share no band, so their tissue was not compared."]
    spots = np.argwhere(labelled) if labelled.any() else np.array([labelled.shape]) // 2
    row, col = spots[len(spots) // 2].tolist()
    window = Window(row, col, row, col).grown(_COMPARED_REACH, reader.grid.shape)
    coarse = matching(
        core.hi, reader.survey, reader.grid, replace(hi, scale=1), shared or hi.bands, "average"
    )
    own = reader.li.read(window)
    theirs = coarse.read(window)
    if shared:
        own = own[[li.bands.index(band) for band in shared]]
    else:  # all absorbance follows the tissue's density
        own = own.mean(axis=0, keepdims=True)
        theirs = theirs.mean(axis=0, keepdims=True)
    match = match_scans(own, theirs)
    if match is None:
        return []
    if not match.is_same:
        raise FinegrainError(
            f"{core.li.name} and {core.hi.name} do not show the same tissue, within {MOST_OFFSET} LI pixels "
            f"(they match at {match.correlation:.2f}). Check that both are of this core, the same way up."
        )
    if not any(match.offset):
        return []
    reader.move_hi(match.offset)
    down, across = np.multiply(match.offset, reader.grid.pixel_um)
    return [f"{core.row.name}: HI's offset from LI, of {across:.0f}, {down:.0f} µm (x, y), was corrected."]
