"""Running a re-scan network on what has been acquired: one mode's scans, or any mix of them."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import torch

from ..core.arrays import Array, block_mean, has_data
from ..core.modes import Mode, scales_in
from ..core.windows import Window
from ..model.trained import Model
from ..networks.inference import Segmented, rescan_input, segment, with_context
from ..networks.rescan_network.network import Held, MixedInput
from ..networks.runtime import Runtime
from ..scan.survey import Survey
from ..scan.tensors import block_sums, enlarged, has_gaps
from .inputs import survey_input


class ScanPiece(NamedTuple):
    """A re-scan, or the part of it that was asked for."""

    mode: Mode
    window: Window
    values: Array  # the mode's bands that the survey lacks, on its grid; NaN where they were not acquired


# Those within a window, the poorest first: all of them, or those of one mode.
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
    """With the network of this mode, or else with the one for any mix, which takes every piece.

    Also returns the scale at which the network saw each HI band, as (band, row, col) on the LI grid.
    """
    if model.card.mixed:
        network = model.segmenters[1].network
        scale = model.card.mixed.inputs.cells.scale
        outer = with_context(window, survey.grid.shape, network, scale)
        held = _held(model, model.card.mixed.inputs, survey, read(outer, None), outer, runtime)
        image = model.card.mixed.inputs(
            survey_input(model, survey, outer, runtime)[None], held, runtime.dtype
        )[0]
        scales = held.scales[0].cpu().numpy()
    else:
        index = model.modes.index(mode)
        scale = mode.scale
        network = model.segmenters[index].network
        outer = with_context(window, survey.grid.shape, network, scale)
        raw = mode_bands(model, survey, mode, read(outer, mode), outer)
        levelled = survey.levelled(runtime.tensor(raw), mode.bands, outer)
        acquired = model.card.modes[index].preprocessing.apply(levelled)
        image = rescan_input(survey_input(model, survey, outer, runtime), acquired)
        own = np.array(scales_in(mode, model.hi.bands), np.uint8)[:, None, None]
        scales = own * (block_mean(has_data(raw), scale) >= 0.5)
    inner = window.inside(outer)
    found = segment(
        network, image, runtime, inner.slices(scale), brief=brief and not model.card.added_classes
    )
    if model.card.added_classes:
        added = segment_survey(model, survey, window, runtime).probabilities[model.card.trained_classes :]
        found = found.with_classes_of(added)
    return found, scales[:, *inner.slices()]


def segment_survey(model: Model, survey: Survey, window: Window, runtime: Runtime) -> Segmented:
    network = model.segmenters[0].network
    outer = with_context(window, survey.grid.shape, network, 1)
    return segment(
        network, survey_input(model, survey, outer, runtime), runtime, window.inside(outer).slices()
    )


def mode_bands(
    model: Model, survey: Survey, mode: Mode, pieces: Iterable[ScanPiece], window: Window
) -> Array:
    """All of a mode's bands: those of its pieces, and those that the survey holds."""
    new = survey.missing_bands(mode)
    scale = mode.scale
    values = np.full((len(new), window.shape[0] * scale, window.shape[1] * scale), np.nan, np.float32)
    for piece in pieces:
        place = piece.window.inside(window).slices(scale)
        np.copyto(values[:, *place], piece.values, where=has_data(piece.values))
    if held := [band for band in mode.bands if band not in new]:
        values = np.concatenate([values, survey.read(held, window, scale, model.card.sampling)])
        return values[[[*new, *held].index(band) for band in mode.bands]]
    return values


def surveyed_scales(model: Model, survey: Survey) -> Array:
    """(band, 1, 1): the scale at which the survey holds each HI band, or 0."""
    return np.array([survey.scale * (band in survey.bands) for band in model.hi.bands], np.uint8)[
        :, None, None
    ]


def _held(
    model: Model,
    inputs: MixedInput,
    survey: Survey,
    pieces: Iterable[ScanPiece],
    window: Window,
    runtime: Runtime,
) -> Held:
    """The finest of each band at each place. Of two that are as fine, the later."""
    hi_bands = model.hi.bands
    cells = inputs.cells
    on_cells = (window.shape[0] * cells.scale, window.shape[1] * cells.scale)
    scales = torch.zeros((len(hi_bands), *window.shape), dtype=torch.uint8, device=runtime.device)
    means = torch.zeros((len(hi_bands), *on_cells), device=runtime.device)
    details = None
    surveyed = [band for band in hi_bands if band in survey.bands]
    scans = (
        [(surveyed, survey.scale, window, survey.read(surveyed, window, survey.scale, model.card.sampling))]
        if surveyed
        else []
    )
    scans += [([*survey.missing_bands(mode)], mode.scale, place, values) for mode, place, values in pieces]
    for bands, scale, place, raw in scans:
        positions = [hi_bands.index(band) for band in bands]
        box = place.inside(window)
        scan = survey.levelled(runtime.tensor(raw), bands, place)
        fine_box = box.slices(cells.scale)
        own_means, own_details = inputs.describe(scan, scale, positions)
        finest = scales[positions, *box.slices()] <= scale
        if has_gaps(scan):
            finest &= block_sums(scan.isnan().float(), scale) <= scale**2 / 2
        if details is None and own_details is not None:
            details = means.new_zeros((len(hi_bands), cells.details, *on_cells))
        for k, (position, where) in enumerate(zip(positions, enlarged(finest, cells.scale), strict=True)):
            scales[position, *box.slices()].masked_fill_(finest[k], scale)
            _put(means[position, *fine_box], own_means[k], where)
            if details is not None and own_details is not None:
                _put(details[position, :, *fine_box], own_details[k], where)
    return Held(scales[None], means[None], None if details is None else details[None])


def _put(target: torch.Tensor, values: torch.Tensor, where: torch.Tensor) -> None:
    torch.where(where, values, target, out=target)
