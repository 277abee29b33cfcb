"""Running a re-scan network on what has been acquired: one mode's scans, or any mix of them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from ..core.arrays import Array, has_data
from ..core.bands import Band
from ..core.modes import Mode
from ..core.windows import Window
from ..model.rescan_networks.interface import LevelledScan
from ..model.trained import Model
from ..networks.inference import Segmented, segment, with_context
from ..networks.runtime import Runtime
from ..scan.survey import Survey
from .inputs import survey_input


class ScanPiece(NamedTuple):
    """A re-scan, or the part of it that was asked for."""

    mode: Mode
    window: Window
    values: Array  # the mode's bands that the survey lacks, on its grid; NaN where they were not acquired


# Gives the pieces within a window, the poorest first: all of them, or those of one mode.
ReadPieces = Callable[[Window, Mode | None], Iterable[ScanPiece]]


def no_pieces(window: Window, mode: Mode | None) -> Iterable[ScanPiece]:
    return ()


def segment_rescan(
    model: Model,
    survey: Survey,
    mode: Mode,
    read: ReadPieces,
    window: Window,
    runtime: Runtime,
    *,
    brief: bool = False,
) -> tuple[Segmented, Array]:
    """Return the answer of the network that serves this mode, and the scale at which it saw each HI band.

    The scales are (band, row, col) on the LI grid.
    """
    networks = model.rescan_networks
    network = model.rescan_segmenter(mode).network
    scale = networks.input_scale(mode)
    outer = with_context(window, survey.grid.shape, network, scale)
    image, scales = networks.network_input(_Acquired(model, survey, read, outer, runtime), mode, runtime)
    inner = window.inside(outer)
    is_brief = brief and not model.card.added_classes
    segmented = segment(network, image, runtime, inner.slices(scale), brief=is_brief)
    if model.card.added_classes:
        added = segment_survey(model, survey, window, runtime).probabilities[model.card.trained_classes :]
        segmented = segmented.with_classes_of(added)
    return segmented, scales[:, *inner.slices()]


def segment_survey(model: Model, survey: Survey, window: Window, runtime: Runtime) -> Segmented:
    network = model.segmenters[0].network
    outer = with_context(window, survey.grid.shape, network, 1)
    return segment(
        network, survey_input(model, survey, outer, runtime), runtime, window.inside(outer).slices()
    )


def mode_bands(
    model: Model, survey: Survey, mode: Mode, pieces: Iterable[ScanPiece], window: Window
) -> Array:
    """Return all of a mode's bands: those of its pieces, and those that the survey holds."""
    new = survey.missing_bands(mode)
    scale = mode.scale
    values = np.full((len(new), window.shape[0] * scale, window.shape[1] * scale), np.nan, np.float32)
    for piece in pieces:
        place = piece.window.inside(window).slices(scale)
        np.copyto(values[:, *place], piece.values, where=has_data(piece.values))
    if held := [band for band in mode.bands if band not in new]:
        values = np.concatenate([values, survey.read(held, window, scale, model.card.sampling)])
        stacked_bands = [*new, *held]
        return values[[stacked_bands.index(band) for band in mode.bands]]
    return values


def surveyed_scales(model: Model, survey: Survey) -> Array:
    """Return the scale at which the survey holds each HI band, or 0, as (band, 1, 1)."""
    scales = [survey.scale if band in survey.bands else 0 for band in model.hi.bands]
    return np.array(scales, np.uint8)[:, None, None]


@dataclass(frozen=True, eq=False)
class _Acquired:
    """Reads the scans within a window, in whichever form a re-scan network asks for them."""

    model: Model
    survey: Survey
    read: ReadPieces
    window: Window
    runtime: Runtime

    def survey_input(self) -> torch.Tensor:
        return survey_input(self.model, self.survey, self.window, self.runtime)

    def in_mode(self, mode: Mode) -> tuple[torch.Tensor, Array]:
        raw = mode_bands(self.model, self.survey, mode, self.read(self.window, mode), self.window)
        return self.survey.levelled(self.runtime.tensor(raw), mode.bands, self.window), has_data(raw)

    def scans(self) -> Iterator[LevelledScan]:
        survey = self.survey
        surveyed = [band for band in self.model.hi.bands if band in survey.bands]
        if surveyed:
            raw = survey.read(surveyed, self.window, survey.scale, self.model.card.sampling)
            yield self._levelled(surveyed, survey.scale, self.window, raw)
        for mode, place, raw in self.read(self.window, None):
            yield self._levelled(list(survey.missing_bands(mode)), mode.scale, place, raw)

    def _levelled(self, bands: list[Band], scale: int, place: Window, raw: Array) -> LevelledScan:
        values = self.survey.levelled(self.runtime.tensor(raw), bands, place)
        return LevelledScan(bands, scale, place.inside(self.window), values)
