"""Tissue that the mask has lost, because a dead Amide I band makes it look like bare slide."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ..core.arrays import Array
from ..core.bands import band_name
from ..core.windows import Window
from ..scan.preprocess import Preprocessing
from .causes import Cause
from .pieces import LEAST_PIXELS
from .verdict import CERTAIN, Finding

_CLEARLY_TISSUE = 1.5  # times the tissue mask's level, in another band


class LostTissue(NamedTuple):
    where: Array  # a mask on the LI grid
    findings: list[Finding]


def find_lost_tissue(
    read_levelled: Callable[[Window], Tensor],
    strips: Iterable[Window],
    preprocessing: Preprocessing,
    tissue_level: float | None,
    tissue: Array,
    measured: Array,
) -> LostTissue:
    """Return the places where Amide I shows bare slide, while at least half of the bands show tissue.

    The LI bands are read in `strips`. A scan with data and no tissue at all gets a finding too.
    """
    where = np.zeros(tissue.shape, bool)
    amide = preprocessing.amide
    if amide is None or not tissue_level:
        return LostTissue(where, [])
    hidden = np.zeros(tissue.shape, bool)
    if len(preprocessing.bands) > 1:
        for strip in strips:
            bands = preprocessing.without_baseline(read_levelled(strip))
            absorbing = (bands > _CLEARLY_TISSUE * tissue_level).sum(dim=0, dtype=torch.int16)
            is_hidden = (bands[amide] < tissue_level) & (2 * absorbing >= len(bands))
            hidden[strip.slices()] = is_hidden.cpu().numpy()
    findings = []
    labels, _ = ndimage.label(hidden & ~tissue)
    for label, (rows, cols) in enumerate(ndimage.find_objects(labels), 1):
        patch = labels[rows, cols] == label
        if np.count_nonzero(patch) >= LEAST_PIXELS:
            where[rows, cols] |= patch
            window = Window(rows.start, cols.start, rows.stop, cols.stop)
            findings.append(Finding(Cause.NO_AMIDE, window, CERTAIN, band_name(preprocessing.bands[amide])))
    if not findings and not tissue.any() and measured.any():
        findings.append(Finding(Cause.NO_TISSUE, Window.whole(tissue.shape), CERTAIN))
    return LostTissue(where, findings)
