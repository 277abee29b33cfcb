"""Running the alarm's checks on a survey. Each gives a score, which is 1 at its limit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np
import torch
from scipy import ndimage, special

from ..alarm.causes import Cause
from ..alarm.damage import likeliest_cause
from ..alarm.measurements import measure
from ..alarm.pieces import LEAST_PIXELS, Piece, pieces_of
from ..alarm.verdict import CERTAIN, FLAGGED, MISSING, Finding, Verdict
from ..core.arrays import Array
from ..core.bands import band_name
from ..core.progress import Progress, part
from ..core.windows import Window
from ..model.trained import Model
from ..networks.parallel import in_parallel
from ..networks.runtime import Runtime
from ..scan.survey import Survey
from .inputs import STRIP_PIXELS, li_bands, survey_input

_CLIPPED_SHARE = 0.1
_BATCH = 16  # pieces
_BESIDE_MISSING = 3  # LI pixels, in which the network still sees the gap


@dataclass(frozen=True, eq=False)
class Checks:
    model: Model
    survey: Survey
    runtime: Runtime
    tissue: Array
    eu: Array  # in the LI mode, whichever mode the analysis starts from
    drue: Array

    def verdict(self, missing: Sequence[Window], progress: Progress) -> Verdict:
        pieces = sorted(pieces_of(self.tissue), key=lambda piece: piece.window.shape)
        size = self.runtime.batch_size(_BATCH)
        batches = [pieces[start : start + size] for start in range(0, len(pieces), size)]
        check = partial(self._checked, len(pieces))
        own_progress = part(progress, 0, 1, "Checking the scan")
        results = list(in_parallel(check, batches, self.runtime, own_progress))
        tried = [own for findings, _ in results for own in findings]
        measurements = np.concatenate([own for _, own in results] or [np.zeros((0, 0))])
        self._spare_sparse_bands(tried)
        where = np.zeros(self.tissue.shape, np.uint8)
        findings = [Finding(Cause.MISSING, window, CERTAIN) for window in missing]
        findings += self._lost_tissue(where)
        scraps = self.tissue.copy()
        for piece, own in zip(pieces, tried, strict=True):
            scraps[piece.window.slices()] &= ~piece.tissue
            if failed := [finding for finding in own if finding.score > 1]:
                findings.append(failed[0])  # the plainest: one fault upsets the later checks too
                where[piece.window.slices()][piece.tissue] = FLAGGED
        if 2 * np.count_nonzero(where[self.tissue]) > np.count_nonzero(self.tissue):
            where[scraps] = FLAGGED  # too small to check, and of the same scan
        for window in missing:
            around = window.grown(_BESIDE_MISSING, self.tissue.shape).slices()
            where[around][self.tissue[around]] = FLAGGED
            where[window.slices()] = MISSING
        scored = [*findings, *(finding for own in tried for finding in own)]
        return Verdict(
            where,
            sorted(findings, key=lambda finding: -finding.score),
            max((finding.score for finding in scored), default=0.0),
            max((finding.score for finding in scored if finding.cause == Cause.DRUE), default=0.0),
            len(pieces),
            measurements,
        )

    def _checked(self, count: int, pieces: Sequence[Piece]) -> tuple[list[list[Finding]], Array]:
        """Some of the scan's `count` pieces: the findings on each, plainest first, and their measurements."""
        measurements = self._measured(pieces)
        learned = list(self._by_learning(pieces, measurements, count))
        return [
            [*self._by_rule(piece), *learned[k : k + 1], *self._by_unfamiliarity(piece)]
            for k, piece in enumerate(pieces)
        ], measurements

    def _by_rule(self, piece: Piece) -> Iterator[Finding]:
        card = self.model.card
        window = piece.window
        raw = self.survey.read(self.model.li.bands, window, 1, card.sampling)
        raw = raw.reshape(len(raw), -1).compress(piece.tissue.ravel(), axis=1)
        at_highest = np.count_nonzero(raw == raw.max(axis=1, keepdims=True), axis=1) / raw.shape[1]
        for band, share in zip(self.model.li.bands, at_highest.tolist(), strict=True):
            if share == 1:
                yield Finding(Cause.FLAT, window, CERTAIN, band_name(band))
            elif share > _CLIPPED_SHARE:
                yield Finding(Cause.CLIPPED, window, share / _CLIPPED_SHARE, band_name(band))

    def _by_unfamiliarity(self, piece: Piece) -> Iterator[Finding]:
        card = self.model.card
        window = piece.window
        for cause, values, limit in (
            (Cause.EU, self.eu, card.alarm_eu * card.modes[0].tau_eu),
            (Cause.DRUE, self.drue, card.alarm_drue * card.tau_drue),
        ):
            yield Finding(cause, window, _median(values[window.slices()][piece.tissue]) / limit)

    def _spare_sparse_bands(self, tried: Sequence[list[Finding]]) -> None:
        """Counts can be zero throughout a piece of sound tissue, so they must be flat in every piece."""
        for band, is_counts in zip(
            self.model.li.bands, self.model.card.modes[0].preprocessing.rooted, strict=True
        ):
            flat = [
                (own, each)
                for own in tried
                for each in own
                if each.reason == Cause.FLAT.reason(band_name(band))
            ]
            if is_counts and len(flat) < len(tried):
                for own, finding in flat:
                    own.remove(finding)

    def _measured(self, pieces: Sequence[Piece]) -> Array:
        if self.model.damage is None:
            return np.zeros((0, 0))
        found = []
        # A piece is padded to the largest of its sixteen, on any device, since that moves its measurements.
        groups = [pieces[start : start + _BATCH] for start in range(0, len(pieces), _BATCH)]
        for shape, alike in groupby(groups, _largest_shape):
            own = [piece for group in alike for piece in group]
            bands = torch.zeros((len(own), len(self.model.li.bands), *shape), device=self.runtime.device)
            tissue = np.zeros((len(own), *shape), bool)
            for k, piece in enumerate(own):
                height, width = piece.window.shape
                bands[k, :, :height, :width] = survey_input(
                    self.model, self.survey, piece.window, self.runtime
                )
                tissue[k, :height, :width] = piece.tissue
            found.append(measure(bands, tissue))
        return np.concatenate(found)

    def _by_learning(self, pieces: Sequence[Piece], measurements: Array, count: int) -> Iterator[Finding]:
        if self.model.damage is None:
            return
        # The more pieces, the more chances of a false alarm.
        limit = float(self.model.damage.limit[0] + np.log(count))
        odds = self.model.damage.log_odds(measurements)
        scores = np.logaddexp(0, special.logsumexp(odds, axis=1)) / np.logaddexp(0, limit)
        for piece, log_odds, score in zip(pieces, odds, scores, strict=True):
            cause, band = likeliest_cause(log_odds)
            yield Finding(cause, piece.window, float(score), band_name(self.model.li.bands[band]))

    def _lost_tissue(self, where: Array) -> list[Finding]:
        """A dead Amide I band hides tissue from the mask. Marks that as missing in `where`."""
        model = self.model
        survey = self.survey
        steps = self.model.card.modes[0].preprocessing
        if steps.amide is None or not (level := model.card.tissue_level):
            return []
        hidden = np.zeros(self.tissue.shape, bool)
        for strip in Window.whole(hidden.shape).strips(STRIP_PIXELS) if len(steps.bands) > 1 else ():
            bands = steps.without_baseline(li_bands(model, survey, strip, self.runtime))
            absorbing = (bands > 1.5 * level).sum(dim=0, dtype=torch.int16)
            lost = (bands[steps.amide] < level) & (2 * absorbing >= len(bands))
            hidden[strip.slices()] = lost.cpu().numpy()
        findings = []
        name = band_name(steps.bands[steps.amide])
        labels, _ = ndimage.label(hidden & ~self.tissue)
        for label, (rows, cols) in enumerate(ndimage.find_objects(labels), 1):
            if np.count_nonzero(own := labels[rows, cols] == label) >= LEAST_PIXELS:
                where[rows, cols][own] = MISSING
                window = Window(rows.start, cols.start, rows.stop, cols.stop)
                findings.append(Finding(Cause.NO_AMIDE, window, CERTAIN, name))
        if not findings and not self.tissue.any() and survey.measured.any():
            findings.append(Finding(Cause.NO_TISSUE, Window.whole(hidden.shape), CERTAIN))
        return findings


def _median(values: Array) -> float:
    """Several times as fast as NumPy's, whose partition at two places is not vectorised."""
    ordered = np.sort(values)
    return float(ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2


def _largest_shape(pieces: Sequence[Piece]) -> tuple[int, int]:
    heights, widths = zip(*(piece.window.shape for piece in pieces), strict=True)
    return max(heights), max(widths)
