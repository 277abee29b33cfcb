"""Taking in a delivery of re-scans: place them, find the drift, and check each one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..analysis.maps import Analysis, eu_of, segment_rescan
from ..core.arrays import block_mean, has_data
from ..core.bands import band_name
from ..core.errors import FinegrainError
from ..core.progress import Progress, part, silent
from ..core.windows import Window
from ..scan.stack import Stack
from .patches import Delivered, Patch, PlacedRescans, place
from .registration import FILE_MATCHES, MATCHES, Matcher
from .rounds import Round
from .sources import mode_bands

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
    known = {patch.digest: patch for patch in before.patches}
    new = {}
    for done, stack in enumerate(sorted(stacks, key=lambda stack: stack.name)):
        progress(0.3 * done / len(stacks), "Placing the re-scans")
        patch = place(stack, analysis, rounds)
        if patch.digest not in known:
            new[patch.digest] = patch
    matcher, patches = Matcher(analysis), {**known, **new}
    drifts, matches = dict(before.drift_um), dict(before.match)
    for number in {patch.round for patch in new.values()}:
        progress(0.3, "Matching the re-scans to the survey")
        samples = {
            key: matcher.sample(patch)
            for key, patch in patches.items()
            if patch.round == number and not patch.fault
        }
        fresh = [key for key in samples if key in new]
        drifts[number], matches[number] = matcher.register(list(samples.values()))
        alone = matcher.register([samples[key] for key in fresh])[1] if len(fresh) < len(samples) else None
        drift = np.divide(drifts[number], analysis.survey.grid.pixel_um)
        own = {key: max(matcher.correlations(each, drift), default=None) for key, each in samples.items()}
        if any(score is not None and score < MATCHES for score in (matches[number], alone)):
            raise _other_tissue([new[key] for key in fresh])
        if strangers := [
            new[key]
            for key in fresh
            if (score := own[key]) is not None and score < FILE_MATCHES * (matches[number] or 0)
        ]:
            raise _other_tissue(strangers)
        for key, each in samples.items():
            patches[key] = replace(
                patches[key], verified=matches[number] is not None and bool(each.values.size)
            )
    delivered = Delivered(tuple(patches.values()), drifts, matches)
    checked, checking = [], part(progress, 0.4, 1, "Checking the re-scans")
    for done, patch in enumerate(delivered.patches):
        checking(done / len(patches), "")
        moved = patch.digest in new or drifts[patch.round] != before.drift_um[patch.round]
        checked.append(replace(patch, fault=_fault(analysis, delivered, patch)) if moved else patch)
    return replace(delivered, patches=tuple(checked))


def _other_tissue(patches: Sequence[Patch]) -> FinegrainError:
    more = f" and {len(patches) - 1} more do" if len(patches) > 1 else " does"
    return FinegrainError(
        f"{patches[0].name}{more} not match the survey's tissue, so nothing was added. Check that the files "
        "are of this core and, if the slide was remounted, give the landmarks. "
        "Transmittance that is not marked as such needs --signal."
    )


def _fault(analysis: Analysis, delivered: Delivered, patch: Patch) -> str | None:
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
    levels = np.abs(np.nanmedian(card.preprocessing.apply(raw)[:, has_data(raw)], axis=1))
    if levels.max() > _FAR:
        return (
            f"band {band_name(card.mode.bands[int(levels.argmax())])} "
            "is far outside its usual range; check the units"
        )
    found = segment_rescan(model, analysis.survey, patch.mode, read, window, analysis.runtime)
    # Where the survey was already unfamiliar, a high EU is no fault of the re-scan.
    familiar = analysis.eu[window.slices()] < model.card.modes[analysis.survey.start].tau_eu
    eu = block_mean(eu_of(model, patch.mode, found), scale)[held & familiar]
    return card.limits.fault(raw, card.mode.bands, eu)
