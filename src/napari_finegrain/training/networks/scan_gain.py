"""Learning what any further scan would gain, by trying random ones.

A scan's gain is how much better its answer is than the one before, as judged by the probabilities after it.
That needs no labels, and is far steadier than counting the pixels that it set right.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...core.arrays import Array, pooled, winner
from ...core.modes import Mode, scales_in
from ...core.progress import Progress
from ...networks.expected_gain.by_band import Doubts, ScanGain
from ...networks.inference import Segmented, on_finer_grid, pooled_features
from ...networks.optimise import optimise
from ...networks.unet import AttentionUNet
from ...planning.forecast import LEAST_SCALE
from ..calibration.calibrate import ModeTrial, Samples, as_fused
from ..data.fields import Field
from ..data.mixes import in_tiles, random_scans
from .mode_gain import typical_error
from .rescan_network import MixedRuns, surveyed

_SCANS = 5  # tried from each starting point
_REPEATS = 4  # of a held-out field
_TRIED_PIXELS = 110_000  # LI pixels
_TILE_SIDE = 9  # LI pixels
_BATCH = 512
_FINER_PENALTY = 0.005  # fine scans are dear and seldom tried, so they must prove their use
_CORRECTION_RANGE = (0.5, 2.0)


class TriedScans(NamedTuple):
    """This holds what random scans gained. The first axis of every tensor is the LI pixel."""

    features: Tensor
    probabilities: Tensor
    au: Tensor
    held: Tensor  # (pixel, band)
    right: Tensor  # the share that was right before
    labelled: Tensor
    scans: Tensor  # (pixel, scan, band)
    gains: Tensor  # (pixel, scan, class)
    certainty: Tensor  # (pixel, scan)

    def doubts(self, gain: ScanGain, pixels: Tensor) -> Doubts:
        inputs = (self.features, self.probabilities, self.au, self.held)
        doubts: Doubts = gain(*(column[pixels].float() for column in inputs))
        return doubts


def try_scans(
    survey: AttentionUNet,
    runs: MixedRuns,
    samples: Samples,
    survey_tau_au: float,
    tau_au: float,
    steps: int,
    progress: Progress,
) -> tuple[TriedScans, TriedScans]:
    """Return what random scans gain on top of the survey, and on top of a random re-scan.

    The survey's network is seldom sure and wrong on the patients that it has seen, so most tries on top of it
    are on the others.
    """
    context = runs.context
    bands = len(context.modes[-1].bands)
    pixels = min(_TRIED_PIXELS, steps * _BATCH // 2)
    after_survey = _first_fields([*samples.unseen] * _REPEATS, pixels) + _first_fields(
        samples.seen, pixels // 3
    )
    after_rescan = _first_fields([*samples.unseen, *samples.seen] * 2, 2 * pixels)

    def pattern(field: Field) -> Array:
        kinds = random_scans((64,), bands, runs.scales, context.rng)
        return in_tiles(kinds, field.tissue.shape, _TILE_SIDE, context.rng)

    def tried(field: Field, before: Segmented, held: Array, tau_au_before: float) -> list[Array]:
        shape = field.tissue.shape
        cells = runs.network.inputs.cells
        on_cells = shape[0] * cells.scale, shape[1] * cells.scale
        shown = before if held.any() else as_fused(before)
        answer = winner(on_finer_grid(shown.probabilities, on_cells))
        au = before.au.cpu().numpy()
        scans = [pattern(field) for _ in range(_SCANS)]
        gains = []
        certainty = []
        for scan in scans:
            after = runs(field, np.maximum(held, scan), centres_only=True)
            gains.append(pooled(_gain(answer, after.probabilities.cpu().numpy()), shape))
            certain_after = pooled(after.au.cpu().numpy() < tau_au, shape)
            certainty.append(certain_after - pooled(au < tau_au_before, shape))
        middle = cells.side // 2
        labels = field.targets[middle :: cells.side, middle :: cells.side]
        # These are in the order of the fields of TriedScans.
        maps = (
            pooled_features(before.features, shape).permute(2, 0, 1).cpu().numpy(),
            pooled(before.probabilities.cpu().numpy(), shape),
            pooled(au, shape),
            np.broadcast_to(runs.with_survey(held), (bands, *shape)),
            pooled(labels == answer + 1, shape),
            pooled(labels > 0, shape),
            np.stack(scans),
            np.stack(gains),
            np.stack(certainty),
        )
        return [np.moveaxis(values[..., field.tissue], -1, 0) for values in maps]

    surveys = []
    rescans = []
    for done, field in enumerate([*after_survey, *after_rescan]):
        progress(done / (len(after_survey) + len(after_rescan)), "Learning the gains")
        if done < len(after_survey):
            nothing = np.zeros((bands, 1, 1), np.uint8)
            surveys.append(tried(field, context.segment(survey, field, 0), nothing, survey_tau_au))
        else:
            held = pattern(field)
            rescans.append(tried(field, runs(field, held, centres_only=True), held, tau_au))
    return _joined(surveys), _joined(rescans)


def _first_fields(fields: Sequence[Field], pixels: int) -> list[Field]:
    """Return the first fields, as many as make up that many LI pixels."""
    sizes = np.cumsum([field.tissue.size for field in fields])
    return list(fields[: 1 + int(np.searchsorted(sizes, pixels))])


def _joined(fields: Sequence[Sequence[Array]]) -> TriedScans:
    columns = (np.concatenate(column) for column in zip(*fields, strict=True))
    return TriedScans(*(torch.from_numpy(np.ascontiguousarray(column)) for column in columns))


def _gain(before: Array, after: Array) -> Array:
    """Return the (class, row, col) gain. Half goes to the new answer's class, and half to the old one's."""
    of_old_answer = np.take_along_axis(after, before[None].astype(np.intp), axis=0)[0]
    gain = after.max(axis=0) - of_old_answer
    classes = np.arange(len(after), dtype=np.uint8)[:, None, None]
    return np.asarray(gain / 2 * ((winner(after) == classes) | (before == classes)))


def fit_scan_gain(tried: TriedScans, scales: Sequence[int], steps: int, progress: Progress) -> ScanGain:
    gain = ScanGain(tried.held.shape[1], scales, tried.probabilities.shape[1])
    spread = tried.features.std(dim=0, correction=0)
    gain.centre = tried.features.mean(dim=0)
    gain.spread = spread + 0.1 * spread.mean() + 1e-6

    # The few pixels with much to gain decide a plan. They are drawn more often, and weighted back.
    odds = tried.gains.sum(dim=2).mean(dim=1) + 1e-9
    odds = (odds / odds.mean() + 1) / 2

    def losses() -> Iterator[Tensor]:
        for batch in torch.multinomial(odds, steps * _BATCH, replacement=True).view(steps, -1):
            doubts = tried.doubts(gain, batch)
            settled = gain.settled(doubts, tried.scans[batch]).mT
            expected = settled @ doubts.stakes + 1e-5
            certainty = (settled * doubts.certainty[:, None]).sum(dim=2)
            right = tried.right[batch]
            labelled = tried.labelled[batch]
            finer = doubts.evidence.unflatten(2, (-1, len(scales)))[..., 1:].sum(dim=(2, 3))
            gain_loss = (expected - tried.gains[batch] * expected.log()).sum(dim=2).mean(dim=1)  # Poisson
            certainty_loss = (certainty - tried.certainty[batch]).square().mean(dim=1)
            right_loss = labelled * functional.softplus(doubts.right) - right * doubts.right
            finer_loss = (doubts.stakes.sum(dim=2).detach() * finer.log1p()).sum(dim=1)
            errors = gain_loss + 0.1 * certainty_loss + 0.1 * right_loss + _FINER_PENALTY * finer_loss
            yield (errors / odds[batch]).mean()

    optimise(gain.parameters(), losses(), steps, progress, rate=1e-2, decay=0.05)
    return gain.requires_grad_(False).eval()


def correct_gains(
    gains: Sequence[ScanGain], modes: Sequence[Mode], trials: Sequence[ModeTrial], labelled: Array
) -> list[float]:
    """Scale the survey's and the re-scans' gains to what whole scans really gained on held-out patients.

    Return the forecast's relative error on a core, for a survey in each mode.
    """
    hi = modes[-1]
    cores = np.unique(trials[0].cores[labelled > 0])
    # A product with this (core, pixel) matrix gives each core's mean over its labelled tissue.
    in_core = (trials[0].cores == cores[:, None]).astype(np.float32)
    in_core /= (in_core @ labelled)[:, None]
    scans = torch.tensor([scales_in(mode, hi.bands) for mode in modes])
    accuracies = np.stack([in_core @ trial.hits.sum(axis=0) for trial in trials], axis=1)
    forecasts = []
    measured = []
    for start, trial in enumerate(trials):
        gain = gains[min(start, 1)]
        richer = [
            mode for mode in range(start + 1, len(modes)) if start == 0 or modes[mode].covers(modes[start])
        ]
        held = torch.maximum(scans[start], torch.from_numpy(surveyed(modes)).ravel())
        inputs = (torch.tensor(values.T) for values in (trial.features, trial.probabilities, trial.au))
        doubts = gain(*inputs, held.expand(len(labelled), -1))
        expected = (gain.settled(doubts, scans[richer]) * doubts.stakes.sum(dim=2)[..., None]).sum(dim=1)
        forecasts.append((in_core * labelled) @ expected.numpy())
        measured.append(accuracies[:, richer] - accuracies[:, [start]])

    # The first gain is for the survey, and the second for all other modes.
    for gain, starts in zip(gains, (slice(1), slice(1, None)), strict=True):
        real_total = sum(real.sum() for real in measured[starts])
        expected_total = sum(forecast.sum() for forecast in forecasts[starts])
        factor = float(np.clip(real_total / expected_total, *_CORRECTION_RANGE)) if expected_total else 1
        gain.correction[0] = factor
        for forecast in forecasts[starts]:
            forecast *= factor

    typical_errors = []
    for forecast, real in zip(forecasts, measured, strict=True):
        errors = (forecast - real) / np.maximum(forecast, LEAST_SCALE)
        typical_errors.append(typical_error(errors.ravel().tolist() if len(cores) >= 4 else []))
    return typical_errors
