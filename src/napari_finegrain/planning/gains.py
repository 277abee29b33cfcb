"""What each mode is expected to gain on each tile, from what is known now."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from ..analysis.current import CurrentState
from ..analysis.overturned import is_sure, surveyed_classes
from ..analysis.rescanned import surveyed_scales
from ..core.arrays import Array, winner
from ..core.errors import FinegrainError
from ..core.modes import Mode, scales_in
from ..core.progress import Progress, part, silent
from ..core.windows import Window
from ..model.trained import Model
from ..networks.expected_gain.by_band import ScanGain
from ..networks.expected_gain.by_mode import GainRegressor
from ..networks.parallel import in_parallel
from .costs import CostModel
from .tiles import TileGrid

WORTH, ACCURACY, CERTAINTY = range(3)
_SAMPLES_ALONG_A_TILE = 4
_STRIP_PIXELS = 2**13
_RELEASE_PIXELS = 2**20


@dataclass(frozen=True, eq=False)
class Gains:
    """Gains are counted in pixels. WORTH is accuracy weighted by class, and is what `gain` buys."""

    tiles: tuple[Array, ...]  # for each scan option: (kind, tile row, tile col)
    step: int  # large tiles are judged by every so many rows and columns
    stakes: Array  # at those: the most that any mode would be worth
    accuracy: float  # expected now, as a share of the tissue
    weights: Array

    def sampled(self, grid: TileGrid) -> TileGrid:
        return replace(grid, step=self.step)

    def by_tile(self, grid: TileGrid, shares: Array) -> Array:
        """Return the share of each tile's gain that counts, from that of each sampled pixel's."""
        sampled = self.sampled(grid)
        return np.asarray(sampled.sum(self.stakes * shares) / np.maximum(sampled.sum(self.stakes), 1e-9))


def class_weights(model: Model, chosen: Mapping[str, float]) -> Array:
    """Return the user's weights, on top of ones that make every class count alike, as macro F1 does."""
    names = [entry.name.casefold() for entry in model.classes]
    prevalence = np.array(model.card.prevalence)
    weights = 1 / np.maximum(prevalence, 0.01)
    for name, weight in chosen.items():
        if name.casefold() not in names:
            known = ", ".join(entry.name for entry in model.classes)
            raise FinegrainError(f"There is no class {name!r} to weight. The model has {known}.")
        weights[names.index(name.casefold())] *= weight
    return np.asarray(weights / max(weights @ prevalence, 1e-9), np.float32)


@torch.inference_mode()
def pixel_gains(
    current: CurrentState, rows: slice, cols: slice, modes: Sequence[Mode], weights: Array
) -> tuple[Tensor, Tensor]:
    """Return the (kind, mode, pixel) gains of the tissue here, and each pixel's chance of being right."""
    analysis = current.analysis
    answers = current.rescans
    hi = analysis.model.hi
    tissue = analysis.tissue[rows, cols]
    window = Window(rows.start, cols.start, rows.stop, cols.stop)
    probabilities = analysis.li_probabilities(window, rows.step or 1)[:, tissue]
    features = analysis.features_at(rows, cols, tissue)
    au = analysis.au[rows, cols][tissue]
    runtime = analysis.runtime
    on_device = runtime.tensor
    gain = runtime.exactly(analysis.model.segmenter(analysis.survey.start).gain)
    # No re-scan changes a class that was taught to the survey alone.
    trained = analysis.model.card.trained_classes
    at_stake = on_device(1 - probabilities[trained:].sum(axis=0))
    weights = weights[:trained]
    probabilities = probabilities[:trained]
    if isinstance(gain, GainRegressor):
        gains, right = _by_mode(current, gain, features, probabilities, au, rows, cols, modes, weights)
        return gains.mul_(at_stake), right
    scans = on_device(np.array([scales_in(mode, analysis.model.hi.bands) for mode in modes]))
    held = on_device(np.ascontiguousarray(current.held(rows, cols)[:, tissue].T))
    gains, right = _by_band(gain, features, probabilities, au, held, scans, weights)
    if current.surprises.any():
        suspicion = on_device(_suspicion(current, rows, cols)[tissue])
        gains[:CERTAINTY] += _like_the_check(current, gain, scans)[:, None] * suspicion
    if answers is None:
        return gains.mul_(at_stake), right
    where = answers.modes[rows, cols] > 0
    if where.any():
        later = runtime.exactly(analysis.model.rescan_segmenter(hi).gain)
        assert answers.features is not None
        assert isinstance(later, ScanGain)
        is_rescanned = on_device(where[tissue])
        gains[..., is_rescanned], right[is_rescanned] = _by_band(
            later,
            answers.features.at(rows, cols, where).float(),
            answers.probabilities[:trained, rows, cols][:, where].astype(np.float32),
            answers.unstretched(answers.au[rows, cols][where], analysis.model.rescan_card(hi)),
            held[is_rescanned],
            scans,
            weights,
        )
    return gains.mul_(at_stake), right


def _suspicion(current: CurrentState, rows: slice, cols: slice) -> Array:
    """Return the chance that a sure pixel is wrong, from how its class has fared in the re-scans."""
    by_class = current.surprises.sum(axis=1).astype(np.float32)
    classes = surveyed_classes(current.analysis, rows, cols)
    return np.asarray(by_class[classes] * is_sure(current.analysis, rows, cols))


def _like_the_check(current: CurrentState, gain: ScanGain, scans: Tensor) -> Tensor:
    """Return each scan's share of what the commonest re-scan added, since that showed the mistake."""
    model = current.analysis.model
    on_device = current.analysis.runtime.tensor
    surveyed = on_device(surveyed_scales(model, current.analysis.survey)).ravel()
    checked = on_device(np.array(scales_in(current.commonest_scan, model.hi.bands)))
    added = gain.steps(checked) * (1 - gain.steps(surveyed))
    return gain.steps(scans) @ added / added.sum().clamp(min=1)


def _by_band(
    gain: ScanGain,
    features: Tensor,
    probabilities: Array,
    au: Array,
    held: Tensor,
    scans: Tensor,
    weights: Array,
) -> tuple[Tensor, Tensor]:
    on_device = partial(torch.as_tensor, device=features.device)
    doubts = gain(features, on_device(probabilities).T, on_device(au), held)
    stakes = [doubts.stakes @ on_device(weights), doubts.stakes.sum(dim=2), doubts.certainty]
    gains = torch.stack(stakes, dim=1) @ gain.settled(doubts, scans)
    return gains.permute(1, 2, 0), doubts.right.sigmoid()


def _by_mode(
    current: CurrentState,
    gain: GainRegressor,
    features: Tensor,
    probabilities: Array,
    au: Array,
    rows: slice,
    cols: slice,
    modes: Sequence[Mode],
    weights: Array,
) -> tuple[Tensor, Tensor]:
    """Forecast each mode's gain from the survey alone, less what has been acquired since."""
    analysis = current.analysis
    answers = current.rescans
    chosen = winner(probabilities)
    on_device = analysis.runtime.tensor
    known = analysis.model.modes
    start = analysis.survey.start
    tissue = analysis.tissue[rows, cols]
    one_hot = (chosen == np.arange(len(weights), dtype=np.uint8)[:, None]).astype(np.float32)
    right, certain = gain.expect(features, on_device(probabilities), on_device(one_hot), on_device(au))
    # A mistake matters both for the class that was missed and for the class that was wrongly called.
    by_truth, accuracy = (on_device(np.stack([weights, np.ones_like(weights)])) @ right).unbind(dim=1)
    worth = (by_truth + accuracy * on_device(weights[chosen])) / 2
    expected = torch.stack([worth, accuracy, certain])
    now = expected[:, start, None]
    if answers:
        positions = np.full(256, start)
        positions[list(answers.scans)] = [known.index(mode) for mode in answers.scans.values()]
        present_modes = on_device(positions[answers.modes[rows, cols][tissue]])
        now = expected.take_along_dim(present_modes[None, None], 1)
    gains = expected[:, [known.index(mode) for mode in modes]] - now
    if answers:
        gains *= on_device(np.stack([~current.holds(mode, rows, cols)[tissue] for mode in modes]))
    return gains, now[ACCURACY, 0]


def expected_gains(
    current: CurrentState,
    cost_model: CostModel,
    weights: Array,
    scannable: Array,
    progress: Progress = silent,
) -> Gains:
    analysis = current.analysis
    options = cost_model.scan_options
    modes = [cost_model.modes[option.mode] for option in options] or [analysis.model.hi]
    finest = min((min(option.grid.side) for option in options), default=1)
    step = max(1, int(finest / _SAMPLES_ALONG_A_TILE))
    # Neighbouring options that share a grid are summed together.
    runs = []
    for grid, numbered in groupby(enumerate(options), lambda pair: pair[1].grid):
        positions = [position for position, _ in numbered]
        runs.append((replace(grid, step=step), positions))
    kept_rows, cols = TileGrid(analysis.shape, (1, 1), step).kept
    totals = [np.zeros((3, len(positions), *grid.shape), np.float32) for grid, positions in runs]
    sampled = scannable[kept_rows, cols]
    stakes = np.zeros(sampled.shape, np.float32)
    right = 0.0
    counted = 0

    def gains_in(strip: Window) -> tuple[Array, Array] | None:
        """Return the (row, col, kind, mode) gains, and each tissue pixel's chance of being right."""
        first = kept_rows.start + strip.top * step
        rows = slice(first, first + (strip.shape[0] - 1) * step + 1, step)
        tissue = analysis.tissue[rows, cols]
        if not tissue.any():
            return None
        by_pixel, chance_right = pixel_gains(current, rows, cols, modes, weights)
        gains = np.zeros((*tissue.shape, 3, len(modes)), np.float32)
        gains[tissue] = by_pixel.permute(2, 0, 1).cpu().numpy()
        gains[~sampled[strip.slices()]] = 0
        stakes[strip.slices()] = gains[:, :, WORTH].max(axis=2).clip(min=0)
        if strip.bottom * step * analysis.shape[1] % _RELEASE_PIXELS < _STRIP_PIXELS * step**2:
            analysis.release()
            if current.rescans:
                current.rescans.release()
        return gains, chance_right.cpu().numpy()

    strips = list(Window.whole(stakes.shape).strips(_STRIP_PIXELS))
    results = in_parallel(gains_in, strips, analysis.runtime, part(progress, 0, 1, "Planning"))
    for strip, result in zip(strips, results, strict=True):
        if result is None:
            continue
        strip_gains, strip_right = result
        right += float(strip_right.sum())
        counted += len(strip_right)
        for (grid, positions), total in zip(runs, totals, strict=True):
            of_run = strip_gains[..., positions[0] : positions[-1] + 1]
            grid.add(total, of_run.transpose(2, 3, 0, 1), strip.top)
    if step > 1:
        # The sampled pixels stand for all the scannable ones of their tile.
        for (grid, _), total in zip(runs, totals, strict=True):
            total *= replace(grid, step=1).sum(scannable) / np.maximum(grid.sum(sampled), 1)
    tiles = tuple(total[:, option] for total in totals for option in range(total.shape[1]))
    return Gains(tiles, step, stakes, right / max(1, counted), weights)
