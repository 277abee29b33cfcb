"""Each class's mean spectrum, from which the user picks the HI and LI bands."""

from collections.abc import Sequence

import numpy as np

from ..core.arrays import Array
from ..core.bands import Band
from ..core.classes import TissueClass
from ..core.errors import FinegrainError
from ..core.progress import Progress, silent
from ..io.annotations import read_labels
from ..io.cores_table import CoresTable
from ..io.images import read_stack
from ..scan.regrid import band_indices, described
from .reading import classes_of

_CORES = 6
_ROWS_A_CLASS = 6


def class_spectra(
    table: CoresTable, progress: Progress = silent
) -> tuple[Sequence[Band], dict[TissueClass, Array]]:
    """From a few image rows of a few cores, since a cube may be tens of gigabytes."""
    cores = [(core.hi, core.labels, core.labels_scale) for core in table.cores if core.hi and core.labels]
    if not cores:
        raise FinegrainError("Add a core with an HI scan and labels first.")
    classes, bands = classes_of(table), described(read_stack(cores[0][0]))[0]
    found: dict[TissueClass, list[Array]] = {}
    for done, (scan, annotation, scale) in enumerate(cores[:: -(-len(cores) // _CORES)]):
        stack = read_stack(scan)
        labels = read_labels(annotation, stack.shape[1:], classes, scale=scale)
        indices = band_indices(stack, bands)
        for entry in classes:
            progress(done / _CORES, "Reading spectra")
            rows = np.flatnonzero((labels == entry.value).any(axis=1))
            for row in rows[:: max(1, -(-len(rows) // _ROWS_A_CLASS))]:
                found.setdefault(entry, []).append(
                    stack.read(indices, slice(row, row + 1))[:, 0, labels[row] == entry.value]
                )
    return bands, {entry: np.nanmean(np.concatenate(each, axis=1), axis=1) for entry, each in found.items()}
