"""Taking in a delivery of re-scans: place them, find the drift, and check each one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..alarm.band_fit import Misfit
from ..analysis.inputs import li_bands
from ..analysis.maps import Analysis
from ..analysis.rescanned import mode_bands, segment_rescan
from ..core.arrays import Array, block_mean, has_data, pooled
from ..core.bands import Band, band_name
from ..core.errors import FinegrainError, MissingDetailError
from ..core.modes import Mode
from ..core.progress import Progress, part, silent
from ..core.windows import Window
from ..model.trained import Model
from ..scan.regrid import described
from ..scan.response import Response
from ..scan.stack import Stack
from .files import as_requested
from .orientation import check_orientation
from .patches import Delivered, Patch, PlacedRescans, place
from .registration import FILE_MATCHES, MATCHES, Matcher, Samples
from .rounds import Round
from .usable import usable_mode

_OFF_BASELINE = "its baseline or gain differs from the survey's"
_MIXED_UP = "its bands do not fit the survey or each other; check their order"
_BEYOND_DOUBT = 0.97  # a match at which no other orientation is tried
_FAR = 25  # standard deviations
_CHECKED_SIDE = 1024  # of a larger file, the middle is checked


def receive(
    analysis: Analysis,
    rounds: Sequence[Round],
    before: Delivered,
    stacks: Sequence[Stack],
    progress: Progress = silent,
) -> Delivered:
    """All or nothing: a file that cannot be placed, or is of other tissue, refuses the delivery."""
    stacks = [as_requested(stack, rounds) for stack in stacks]
    try:
        delivered = _received(analysis, rounds, before, stacks, progress)
    except MissingDetailError:
        raise
    except FinegrainError:
        check_orientation(analysis, rounds, stacks)
        raise
    scores = [
        delivered.match[patch.round] for patch in delivered.patches if patch.digest not in before.digests
    ]
    if any(score is not None and score < _BEYOND_DOUBT for score in scores):
        check_orientation(analysis, rounds, stacks)
    return delivered


def _received(
    analysis: Analysis,
    rounds: Sequence[Round],
    before: Delivered,
    stacks: Sequence[Stack],
    progress: Progress,
) -> Delivered:
    new = {}
    for done, stack in enumerate(sorted(stacks, key=lambda stack: stack.name)):
        progress(0.3 * done / len(stacks), "Placing the re-scans")
        patch = place(stack, analysis, rounds)
        if patch.digest not in before.digests:
            new[patch.digest] = patch
    return _checked(analysis, before, new, part(progress, 0.3, 1), may_refuse=True)


def receive_again(
    analysis: Analysis, rounds: Sequence[Round], patches: Iterable[Patch], progress: Progress = silent
) -> Delivered:
    """Re-scans that were accepted before: under another model, or from two windows. None is refused."""
    requests = {
        name: each.scans[mode]
        for each in rounds
        for name, mode in zip(each.identifiers(), each.regions.modes.tolist(), strict=True)
    }
    new = {}
    for patch in patches:
        mode = usable_mode(analysis, *described(patch.stack), requests.get(patch.region))
        new[patch.digest] = replace(patch, mode=mode, fault=None)
    return _checked(analysis, Delivered(), new, progress, may_refuse=False) if new else Delivered()


def _checked(
    analysis: Analysis, before: Delivered, new: Mapping[str, Patch], progress: Progress, *, may_refuse: bool
) -> Delivered:
    matcher = Matcher(analysis)
    patches = {**{patch.digest: patch for patch in before.patches}, **new}
    drifts = dict(before.drift_um)
    matches = dict(before.match)
    for number in {patch.round for patch in new.values()}:
        progress(0, "Matching the re-scans to the survey")
        samples = {
            key: matcher.sample(patch)
            for key, patch in patches.items()
            if patch.round == number and not patch.fault
        }
        drifts[number], matches[number] = matcher.register(list(samples.values()))
        drift = np.divide(drifts[number], analysis.survey.grid.pixel_um)
        if may_refuse:
            _refuse_other_tissue(matcher, samples, new, drift, matches[number])
        for key, each in samples.items():
            verified = matches[number] is not None and bool(each.values.size)
            patches[key] = replace(patches[key], verified=verified)
        # Files that arrive together share a session. One that clearly differs gets a response of its own.
        fresh = [key for key in samples if key in new]
        shared = matcher.response([samples[key] for key in fresh], drift, Response())
        for key in fresh:
            patches[key] = replace(patches[key], response=matcher.response([samples[key]], drift, shared))

    delivered = Delivered(tuple(patches.values()), drifts, matches)
    checked = []
    checking = part(progress, 0.15, 1, "Checking the re-scans")
    for done, patch in enumerate(delivered.patches):
        checking(done / len(patches), "")
        moved = patch.digest in new or drifts[patch.round] != before.drift_um[patch.round]
        checked.append(replace(patch, fault=_fault(analysis, delivered, patch)) if moved else patch)
    if 2 * sum(patch.fault == _OFF_BASELINE for patch in checked if patch.digest in new) > len(new):
        checked = [  # those too small to tell come from the same session
            replace(patch, fault=_OFF_BASELINE)
            if patch.digest in new and not (patch.fault or patch.verified)
            else patch
            for patch in checked
        ]
    return replace(delivered, patches=tuple(checked))


def _refuse_other_tissue(
    matcher: Matcher,
    samples: Mapping[str, Samples],
    new: Mapping[str, Patch],
    drift: Array,
    match: float | None,
) -> None:
    """`samples` are of all of one round's files, and `match` is their score together."""
    fresh = [key for key in samples if key in new]
    alone = matcher.register([samples[key] for key in fresh])[1] if len(fresh) < len(samples) else None
    if any(score is not None and score < MATCHES for score in (match, alone)):
        raise _other_tissue([new[key] for key in fresh])
    least = FILE_MATCHES * (match or 0)
    strangers = [
        new[key] for key in fresh if max(matcher.correlations(samples[key], drift), default=1) < least
    ]
    if strangers:
        raise _other_tissue(strangers)


def _other_tissue(patches: Sequence[Patch]) -> FinegrainError:
    more = f" and {len(patches) - 1} more do" if len(patches) > 1 else " does"
    return FinegrainError(
        f"{patches[0].name}{more} not match the survey's tissue, so nothing was added. Check that the files "
        "are of this core and, if the slide was remounted, give the landmarks. "
        "Transmittance that is not marked as such needs --signal."
    )


def _fault(analysis: Analysis, delivered: Delivered, patch: Patch) -> str | None:
    if (mode := patch.mode) is None:
        return "this model has no mode that it can stand for; the model that planned it has"
    model = analysis.model
    survey = analysis.survey
    alone = PlacedRescans(analysis, delivered, [patch])
    top, left, bottom, right = alone.windows[0]
    row = (top + bottom) // 2
    col = (left + right) // 2
    reach = _CHECKED_SIDE // model.rescan_networks.answer_scale(mode) // 2
    window = Window(row, col, row, col).grown(reach, analysis.shape).overlap(alone.windows[0])
    if not min(window.shape):
        return "it lies outside the survey"
    raw = mode_bands(model, survey, mode, alone.pieces(window, mode), window)
    held = block_mean(has_data(raw), mode.scale) >= 0.5
    if not has_data(raw).any():
        return "it holds no data"
    for band, values in zip(mode.bands, raw, strict=True):
        if band in model.li.bands and held.sum() > 1 and np.nanmax(values) == np.nanmin(values):
            surveyed = survey.read([band], window, 1, model.card.sampling)[0, held]
            if np.mean(surveyed != np.nanmax(values)) > 0.25:
                return f"band {band_name(band)} is flat"
    levelled = survey.levelled(raw, mode.bands, window)
    if (far := _far_band(model, mode, levelled[:, has_data(raw)])) is not None:
        return f"band {band_name(far)} is far outside its usual range; check the units"
    # Where the survey was already unfamiliar, a high EU is no fault of the re-scan.
    judged = held & (analysis.eu[window.slices()] < model.card.modes[survey.start].tau_eu)
    limits = model.rescan_networks.limits(mode)
    surveyed = li_bands(model, survey, window).numpy()[:, judged]
    means = block_mean(levelled, mode.scale)[:, judged]
    if limits.baseline_weights:
        new = [k for k, band in enumerate(mode.bands) if band not in model.li.bands]
        if limits.is_off_baseline(means[new].mean(axis=0), surveyed):
            return _OFF_BASELINE
    found, _ = segment_rescan(model, survey, mode, alone.pieces, window, analysis.runtime)
    eu = pooled(found.eu(model.rescan_segmenter(mode).eu_distance), window.shape)
    fit = model.rescan_networks.band_fit
    misfit = fit.misfit(mode.bands, means, surveyed) if fit else None
    if misfit is Misfit.BASELINE:
        return _OFF_BASELINE
    return limits.fault(raw, mode.bands, eu[judged]) or (_MIXED_UP if misfit else None)


def _far_band(model: Model, mode: Mode, pixels: Array) -> Band | None:
    """Of the mode's (band, pixel) values."""
    bands = model.hi.bands
    known = [k for k, band in enumerate(mode.bands) if band in model.hi.bands]
    medians = np.full(len(bands), np.nan, np.float32)
    medians[[bands.index(mode.bands[k]) for k in known]] = np.median(pixels[known], axis=1)
    steps = model.card.modes[-1].preprocessing
    levels = np.abs(steps.apply_to_some(medians[:, None], ~np.isnan(medians[:, None])))
    return bands[int(levels.argmax())] if levels.max() > _FAR else None
