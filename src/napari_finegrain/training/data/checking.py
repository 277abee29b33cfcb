"""Checking each core before any training, and naming those that are wrong."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...core.arrays import Array
from ...core.errors import FinegrainError
from ...core.modes import Mode
from ...core.progress import Progress
from ...core.windows import Window
from ...scan.survey import matching
from .agreement import MOST_OFFSET, fits_poorly, is_turned, label_fit, match_scans
from .reading import CoreReader

_COMPARED_MARGIN = 64  # LI pixels to each side of the spot where LI and HI are compared
_LABELLED_SIDE = 200  # LI pixels; a larger core is thinned to this


def check_cores(
    readers: Sequence[CoreReader], li: Mode, hi: Mode, table: str, progress: Progress
) -> list[str]:
    """Refuse cores that cannot be used, and move HI onto LI where it is a little off. Return notes."""
    problems = []
    notes = []
    fits = []
    for done, reader in enumerate(readers):
        progress(done / len(readers), "Checking the cores")
        core = reader.core
        row = core.row
        assert row.labels is not None
        labels = _labels_on_li_grid(reader, hi)
        if not labels.any() and not reader.labels().any():
            notes.append(f"{row.name}: {row.labels.name} has no annotation, so the core is left out.")
            continue
        if reader.survey is not core.hi:
            try:
                notes += _align(reader, li, hi, labels > 0)
            except FinegrainError as error:
                problems.append(f"Row {row.row}, {row.name}: {error}")
                continue
            labels = _labels_on_li_grid(reader, hi)  # they may have moved with HI
        step = math.ceil(max(labels.shape) / _LABELLED_SIDE)
        strips = Window.whole(labels.shape).tiles(16 * step, labels.shape[1])
        bands = np.concatenate([reader.li.read(strip)[:, ::step, ::step] for strip in strips], axis=1)
        if fit := label_fit(bands, labels[::step, ::step]):
            fits.append((row.name, row.labels.name, fit))
            if is_turned(fit):
                problems.append(
                    f"Row {row.row}, {row.name}: {row.labels.name} fits its image only when {fit.turn}. "
                    "Export it again, the same way up as the scan."
                )
    if problems:
        raise FinegrainError(f"{table} cannot be used:" + "".join(f"\n  {problem}" for problem in problems))
    all_fits = [fit for _, _, fit in fits]
    for name, file, fit in fits:
        if fits_poorly(fit, all_fits):
            notes.append(
                f"{name}: {file} fits its image far worse than the other labels do. "
                "Check that it is this core's."
            )
    return notes


def _labels_on_li_grid(reader: CoreReader, hi: Mode) -> Array:
    """Return the label at the middle of each LI pixel."""
    middle = hi.scale // 2
    return reader.labels()[middle :: hi.scale, middle :: hi.scale]


def _align(reader: CoreReader, li: Mode, hi: Mode, labelled: Array) -> list[str]:
    """Move the reader's HI onto its LI, and return any note. Refuse scans of different tissue."""
    core = reader.core
    shared = [band for band in li.bands if band in hi.bands]
    if not shared and any(isinstance(band, str) for band in (*li.bands, *hi.bands)):
        return [f"{core.row.name}: LI and HI share no band, so their tissue was not compared."]
    spots = np.argwhere(labelled) if labelled.any() else np.array([labelled.shape]) // 2
    row, col = spots[len(spots) // 2].tolist()
    window = Window(row, col, row, col).grown(_COMPARED_MARGIN, reader.grid.shape)
    coarse = matching(
        core.hi, reader.survey, reader.grid, replace(hi, scale=1), shared or hi.bands, "average"
    )
    li_values = reader.li.read(window)
    hi_values = coarse.read(window)
    if shared:
        li_values = li_values[[li.bands.index(band) for band in shared]]
    else:  # all absorbance follows the tissue's density
        li_values = li_values.mean(axis=0, keepdims=True)
        hi_values = hi_values.mean(axis=0, keepdims=True)
    match = match_scans(li_values, hi_values)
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
