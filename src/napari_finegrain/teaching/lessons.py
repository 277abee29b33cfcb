"""A core's labels as examples for each of a model's networks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..analysis.maps import Analysis
from ..analysis.rescanned import no_pieces, segment_rescan, segment_survey
from ..core.arrays import Array, block_mean, pooled
from ..core.classes import TissueClass
from ..core.modes import Mode
from ..core.sparse_map import SparseMap
from ..core.windows import Window
from ..networks.inference import Segmented, pooled_features
from ..rescan.patches import PlacedRescans
from ..rescan.sources import Rescans, SimulatedRescans
from ..review.case import Case
from .thinning import thinned

_MOST_TILES = 300  # of one core


@dataclass(frozen=True, eq=False)
class Lesson:
    case: Case
    labels: SparseMap  # HI grid
    classes: Sequence[TissueClass]  # whose values those are


@dataclass(frozen=True, eq=False)
class Examples:
    """LI pixels, as one network sees them."""

    features: Array
    shares: Array  # (pixel, class): of the pixel, so that a row adds up to how much of it is labelled
    eu: Array

    @classmethod
    def joined(cls, parts: Sequence[Examples]) -> Examples:
        return cls(
            np.concatenate([part.features for part in parts]),
            np.concatenate([part.shares for part in parts]),
            np.concatenate([part.eu for part in parts]),
        )


def examples_of(lesson: Lesson, classes: Sequence[TissueClass]) -> Iterator[tuple[int, Examples]]:
    """Yield examples, each with its segmenter's position.

    A re-scan network gets some only where there is data for it.
    """
    analysis = lesson.case.analysis
    model = analysis.model
    survey = analysis.survey
    runtime = analysis.runtime
    values = {entry.name.casefold(): entry.value for entry in lesson.classes}
    wanted = np.array([values.get(entry.name.casefold(), -1) for entry in classes])[:, None, None]
    scans = list(_scans(lesson.case))
    for window in _windows(lesson.labels):
        shares = block_mean(lesson.labels[window.slices(lesson.labels.scale)] == wanted, lesson.labels.scale)
        labelled = (shares.sum(axis=0) > 0) & analysis.tissue[window.slices()]
        yield 0, _examples(analysis, 0, segment_survey(model, survey, window, runtime), shares, labelled)
        for mode, rescans in scans:
            where = labelled if rescans is None else labelled & (rescans.modes[window.slices()] > 0)
            if where.any():
                read = rescans.pieces if rescans else no_pieces
                segmented, held = segment_rescan(model, survey, mode, read, window, runtime)
                network = model.rescan_networks.position(mode)
                yield network, _examples(analysis, network, segmented, shares, where & held.any(axis=0))


def _windows(labels: SparseMap) -> list[Window]:
    keys = sorted(labels.tiles)
    return [labels.window_of(key) for key in thinned(keys, _MOST_TILES)]


def _scans(case: Case) -> Iterator[tuple[Mode, Rescans | None]]:
    """Yield every way in which a re-scan network can be shown this tissue."""
    analysis = case.analysis
    model = case.analysis.model
    if analysis.survey.start:
        yield model.modes[analysis.survey.start], None
    if case.hi is not None:
        for mode in filter(analysis.survey.missing_bands, model.modes[1:]):
            yield mode, SimulatedRescans.everywhere(analysis, case.hi, mode)
        return
    delivered = PlacedRescans(analysis, case.delivered)
    if delivered.scans:
        for run in model.rescan_networks.runs(delivered.scans):
            yield run.mode, delivered


def _examples(
    analysis: Analysis, network: int, segmented: Segmented, shares: Array, where: Array
) -> Examples:
    features = pooled_features(segmented.features, where.shape).cpu().numpy()
    eu = pooled(segmented.eu(analysis.model.segmenters[network].eu_distance), where.shape)
    return Examples(features[where], shares[:, where].T, eu[where])
