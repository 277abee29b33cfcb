"""Taking in a delivery of re-scans: place them, find the drift, and check each one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..analysis.inputs import li_bands
from ..analysis.maps import Analysis, eu_of, segment_rescan
from ..core.arrays import Array, block_mean, has_data
from ..core.bands import band_name
from ..core.errors import FinegrainError, MissingDetailError
from ..core.progress import Progress, part, silent
from ..core.windows import Window
from ..scan.regrid import described
from ..scan.response import Response
from ..scan.stack import Stack
from .files import as_requested
from .orientation import check_orientation
from .patches import Delivered, Patch, PlacedRescans, place
from .registration import FILE_MATCHES, MATCHES, Matcher, Samples
from .rounds import Round, usable_mode
from .sources import mode_bands

_OFF_BASELINE = "its baseline or gain differs from the survey's"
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
    drifts, matches = dict(before.drift_um), dict(before.match)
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
    checked, checking = [], part(progress, 0.15, 1, "Checking the re-scans")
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
    if not patch.mode:
        return "this model has no mode that it can stand for; the model that planned it has"
    model, alone = analysis.model, PlacedRescans(analysis, delivered, [patch])
    card, (top, left, bottom, right) = model.card.modes[patch.mode], alone.windows[0]
    scale, row, col = card.mode.scale, (top + bottom) // 2, (left + right) // 2
    window = (
        Window(row, col, row, col)
        .grown(_CHECKED_SIDE // scale // 2, analysis.shape)
        .overlap(alone.windows[0])
    )
    if not min(window.shape):
        return "it lies outside the survey"
    read = partial(mode_bands, analysis, alone, patch.mode)
    raw = read(window)
    held = block_mean(has_data(raw), scale) >= 0.5
    if not has_data(raw).any():
        return "it holds no data"
    for band, values in zip(card.mode.bands, raw, strict=True):
        if band in model.li.bands and held.sum() > 1 and np.nanmax(values) == np.nanmin(values):
            surveyed = analysis.survey.read([band], window, 1, model.card.sampling)[0, held]
            if np.mean(surveyed != np.nanmax(values)) > 0.25:
                return f"band {band_name(band)} is flat"
    levelled = analysis.survey.levelled(raw, card.mode.bands, window)
    levels = np.abs(np.nanmedian(card.preprocessing.apply(levelled)[:, has_data(raw)], axis=1))
    if levels.max() > _FAR:
        return (
            f"band {band_name(card.mode.bands[int(levels.argmax())])} "
            "is far outside its usual range; check the units"
        )
    found = segment_rescan(model, analysis.survey, patch.mode, read, window, analysis.runtime)
    # Where the survey was already unfamiliar, a high EU is no fault of the re-scan.
    familiar = analysis.eu[window.slices()] < model.card.modes[analysis.survey.start].tau_eu
    if card.limits.baseline_weights:
        new = [k for k, band in enumerate(card.mode.bands) if band not in model.li.bands]
        surveyed, level = (
            li_bands(model, analysis.survey, window),
            block_mean(levelled[new].mean(axis=0), scale),
        )
        if card.limits.is_off_baseline(level[held & familiar], surveyed[:, held & familiar]):
            return _OFF_BASELINE
    eu = block_mean(eu_of(model, patch.mode, found), scale)[held & familiar]
    return card.limits.fault(raw, card.mode.bands, eu)
