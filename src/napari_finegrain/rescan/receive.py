"""Taking in a delivery of re-scans: place them, find the drift, and check each one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..alarm.rescan_checks import (
    OFF_BASELINE,
    CheckedRescan,
    RescanChecks,
    checked_window,
    is_session_off_baseline,
)
from ..analysis.inputs import li_bands
from ..analysis.maps import Analysis
from ..analysis.rescanned import mode_bands, segment_rescan
from ..core.arrays import Array, pooled
from ..core.errors import FinegrainError, MissingDetailError
from ..core.progress import Progress, part, silent
from ..scan.regrid import described
from ..scan.response import Response
from ..scan.stack import Stack
from .delivered import Delivered, Patch
from .files import as_requested
from .orientation import check_orientation
from .patches import PlacedRescans, place
from .registration import FILE_MATCHES, MATCHES, Matcher, Samples
from .rounds import Round
from .usable import usable_mode

_BEYOND_DOUBT = 0.97  # a match at which no other orientation is tried


def receive(
    analysis: Analysis,
    rounds: Sequence[Round],
    before: Delivered,
    stacks: Sequence[Stack],
    progress: Progress = silent,
) -> Delivered:
    """Return the delivery with these files added.

    A file that cannot be placed, or is of other tissue, refuses them all.
    """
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
    """Check re-scans that were accepted before, under another model or in two windows. None is refused."""
    requests = {}
    for handed_out in rounds:
        for name, key in zip(handed_out.identifiers(), handed_out.regions.modes.tolist(), strict=True):
            requests[name] = handed_out.scans[key]
    new = {}
    for patch in patches:
        mode = usable_mode(analysis, *described(patch.stack), requests.get(patch.region))
        new[patch.digest] = replace(patch, mode=mode, fault=None)
    return _checked(analysis, Delivered(), new, progress, may_refuse=False) if new else Delivered()


def _checked(
    analysis: Analysis, before: Delivered, new: Mapping[str, Patch], progress: Progress, *, may_refuse: bool
) -> Delivered:
    matcher = Matcher(analysis)
    patches = {patch.digest: patch for patch in before.patches}
    patches.update(new)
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
        for key, file_samples in samples.items():
            verified = matches[number] is not None and bool(file_samples.values.size)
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
    if is_session_off_baseline([patch.fault for patch in checked if patch.digest in new]):
        for position, patch in enumerate(checked):
            if patch.digest in new and not patch.fault and not patch.verified:
                checked[position] = replace(patch, fault=OFF_BASELINE)
    return replace(delivered, patches=tuple(checked))


def _refuse_other_tissue(
    matcher: Matcher,
    samples: Mapping[str, Samples],
    new: Mapping[str, Patch],
    drift: Array,
    match: float | None,
) -> None:
    """Raise if the new files are of other tissue, together or singly.

    `samples` are of all of one round's files, and `match` is their score together.
    """
    fresh = [key for key in samples if key in new]
    fresh_match = None
    if len(fresh) < len(samples):
        _, fresh_match = matcher.register([samples[key] for key in fresh])
    if any(score is not None and score < MATCHES for score in (match, fresh_match)):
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
    """Return why a delivered file cannot be used, or None if the alarm finds it sound."""
    mode = patch.mode
    if mode is None:
        return "this model has no mode that it can stand for; the model that planned it has"
    model = analysis.model
    survey = analysis.survey
    networks = model.rescan_networks
    alone = PlacedRescans(analysis, delivered, [patch])
    window = checked_window(alone.windows[0], networks.answer_scale(mode), analysis.shape)
    if not min(window.shape):
        return "it lies outside the survey"

    def compute_eu() -> Array:
        segmented, _ = segment_rescan(model, survey, mode, alone.pieces, window, analysis.runtime)
        return pooled(segmented.eu(model.rescan_segmenter(mode).eu_distance), window.shape)

    raw = mode_bands(model, survey, mode, alone.pieces(window, mode), window)
    rescan = CheckedRescan(
        mode,
        raw,
        levelled=survey.levelled(raw, mode.bands, window),
        survey_raw=survey.read(model.li.bands, window, 1, model.card.sampling),
        survey_levelled=li_bands(model, survey, window).numpy(),
        was_familiar=analysis.eu[window.slices()] < model.card.modes[survey.start].tau_eu,
        compute_eu=compute_eu,
    )
    hi_preprocessing = model.card.modes[-1].preprocessing
    checks = RescanChecks(
        model.li.bands, model.hi.bands, hi_preprocessing, networks.limits(mode), networks.band_fit
    )
    return checks.fault(rescan)
