"""A survey's regions as the alarm sees them."""

import numpy as np
import torch

from ..core.arrays import Array
from ..core.windows import Window
from ..networks.runtime import Runtime
from .artefacts import ArtefactClassifier
from .statistics import summarise, typical_pixels


@torch.inference_mode()
def summarise_row(
    artefacts: ArtefactClassifier,
    runtime: Runtime,
    row: list[Window],
    bands: Array,
    drue_bands: Array,
    eu: Array,
    tissue: Array,
) -> list[tuple[Window, Array, int]]:
    """Each region that has tissue, with its summary and its count of tissue pixels.

    The arrays hold just the image rows of this row of regions.
    """
    if not tissue.any():
        return []
    evidence = (
        runtime.ready(artefacts)
        .local(runtime.batch(np.ascontiguousarray(bands)[None]))[0]
        .permute(1, 2, 0)
        .float()
        .cpu()
    )
    found = []
    for region in row:
        cols = np.s_[..., region.left : region.right]
        halved = slice(region.left // 2, (region.right + 1) // 2)
        if count := np.count_nonzero(tissue[cols]):
            where = typical_pixels(eu[cols], tissue[cols])
            # The classifier's grid is half as fine, and its first column may lie one pixel before the region.
            seen = torch.from_numpy(
                np.pad(tissue[cols], ((0, 0), (region.left % 2, 0)), "edge")[::2, ::2].copy()
            )
            odds = float(artefacts.judge(evidence[:, halved][seen].mean(dim=0)[None])) if seen.any() else 0.0
            found.append(
                (region, summarise(bands[cols], drue_bands[cols], eu[cols], where, odds), int(count))
            )
    return found
