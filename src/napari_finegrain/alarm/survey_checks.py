"""The alarm's checks on a survey. Each gives a score, which is 1 at its limit."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np
import torch
from scipy import special
from torch import Tensor

from ..core.arrays import Array
from ..core.bands import Band, band_name
from ..core.progress import Progress, part
from ..core.windows import Window
from ..networks.parallel import in_parallel
from ..networks.runtime import Runtime
from .causes import Cause
from .damage import DamageCheck, likeliest_cause
from .lost_tissue import LostTissue
from .measurements import measure
from .pieces import Piece, pieces_of
from .unfamiliarity import UnfamiliarityCheck
from .verdict import CERTAIN, FLAGGED, MISSING, Finding, Verdict

_CLIPPED_SHARE = 0.1  # of a piece's pixels may be at a band's highest value
_BATCH = 16  # pieces
_BESIDE_MISSING = 3  # LI pixels, in which the network still sees the gap


@dataclass(frozen=True, eq=False)
class SurveyChecks:
    bands: Sequence[Band]  # of the LI mode
    is_counts: Sequence[bool]  # for each band
    tissue: Array
    read_raw: Callable[[Window], Array]  # (band, row, col), as they were scanned
    read_input: Callable[[Window], Tensor]  # the same, as the LI network takes them
    damage: DamageCheck | None  # None for a model of format 1
    unfamiliarity: Sequence[UnfamiliarityCheck]
    runtime: Runtime

    def verdict(self, missing: Sequence[Window], lost: LostTissue, progress: Progress) -> Verdict:
        pieces = sorted(pieces_of(self.tissue), key=lambda piece: piece.window.shape)
        by_piece, measurements = self._check_all(pieces, progress)
        self._spare_sparse_bands(by_piece)

        where = lost.where * np.uint8(MISSING)
        findings = [Finding(Cause.MISSING, window, CERTAIN) for window in missing]
        findings += lost.findings
        scraps = self.tissue.copy()
        for piece, piece_findings in zip(pieces, by_piece, strict=True):
            scraps[piece.window.slices()] &= ~piece.tissue
            if failed := [finding for finding in piece_findings if finding.score > 1]:
                # Only the plainest is reported, since one fault upsets the later checks too.
                findings.append(failed[0])
                where[piece.window.slices()][piece.tissue] = FLAGGED
        if 2 * np.count_nonzero(where[self.tissue]) > np.count_nonzero(self.tissue):
            # Scraps are too small to check, but they come from the same scan.
            where[scraps] = FLAGGED
        for window in missing:
            around = window.grown(_BESIDE_MISSING, self.tissue.shape).slices()
            where[around][self.tissue[around]] = FLAGGED
            where[window.slices()] = MISSING

        scored = findings + [finding for piece_findings in by_piece for finding in piece_findings]
        drue_scores = [finding.score for finding in scored if finding.cause == Cause.DRUE]
        return Verdict(
            where,
            findings=sorted(findings, key=lambda finding: -finding.score),
            score=max((finding.score for finding in scored), default=0.0),
            drue_score=max(drue_scores, default=0.0),
            pieces=len(pieces),
            measurements=measurements,
        )

    def _check_all(self, pieces: Sequence[Piece], progress: Progress) -> tuple[list[list[Finding]], Array]:
        """Return each piece's findings, the plainest first, and the (piece, measurement) array."""
        check = partial(self._check_batch, len(pieces))
        batches = _in_groups(pieces, self.runtime.batch_size(_BATCH))
        checking = part(progress, 0, 1, "Checking the scan")
        by_piece = []
        measured = []
        for findings, measurements in in_parallel(check, batches, self.runtime, checking):
            by_piece += findings
            measured.append(measurements)
        return by_piece, np.concatenate(measured) if measured else np.zeros((0, 0))

    def _check_batch(self, piece_count: int, batch: Sequence[Piece]) -> tuple[list[list[Finding]], Array]:
        """Return the same for one batch of a scan that has `piece_count` pieces in all."""
        by_piece = [list(self._flat_or_clipped(piece)) for piece in batch]
        measurements = np.zeros((0, 0))
        if self.damage is not None:
            measurements = self._measure(batch)
            learned = self._by_learning(self.damage, batch, measurements, piece_count)
            for findings, finding in zip(by_piece, learned, strict=True):
                findings.append(finding)
        for findings, piece in zip(by_piece, batch, strict=True):
            findings.extend(check.finding(piece) for check in self.unfamiliarity)
        return by_piece, measurements

    def _flat_or_clipped(self, piece: Piece) -> Iterator[Finding]:
        raw = self.read_raw(piece.window)
        raw = raw.reshape(len(raw), -1).compress(piece.tissue.ravel(), axis=1)
        at_highest = np.count_nonzero(raw == raw.max(axis=1, keepdims=True), axis=1) / raw.shape[1]
        for band, share in zip(self.bands, at_highest.tolist(), strict=True):
            if share == 1:
                yield Finding(Cause.FLAT, piece.window, CERTAIN, band_name(band))
            elif share > _CLIPPED_SHARE:
                yield Finding(Cause.CLIPPED, piece.window, share / _CLIPPED_SHARE, band_name(band))

    def _spare_sparse_bands(self, by_piece: Sequence[list[Finding]]) -> None:
        """Drop the findings that a band of counts is flat, unless it is flat in every piece.

        Counts can be zero throughout a piece of sound tissue.
        """
        for band, is_counts in zip(self.bands, self.is_counts, strict=True):
            reason = Cause.FLAT.reason(band_name(band))
            flat_pieces = sum(finding.reason == reason for findings in by_piece for finding in findings)
            if is_counts and flat_pieces < len(by_piece):
                for findings in by_piece:
                    findings[:] = [finding for finding in findings if finding.reason != reason]

    def _measure(self, pieces: Sequence[Piece]) -> Array:
        measurements = []
        # A piece is padded to the largest of its sixteen, on any device, since that moves its measurements.
        for shape, groups in groupby(_in_groups(pieces, _BATCH), _largest_shape):
            alike = [piece for group in groups for piece in group]
            bands = torch.zeros((len(alike), len(self.bands), *shape), device=self.runtime.device)
            tissue = np.zeros((len(alike), *shape), bool)
            for position, piece in enumerate(alike):
                height, width = piece.window.shape
                bands[position, :, :height, :width] = self.read_input(piece.window)
                tissue[position, :height, :width] = piece.tissue
            measurements.append(measure(bands, tissue))
        return np.concatenate(measurements)

    def _by_learning(
        self, damage: DamageCheck, pieces: Sequence[Piece], measurements: Array, piece_count: int
    ) -> Iterator[Finding]:
        # More pieces give more chances of a false alarm, so the limit rises with their number.
        limit = float(damage.limit[0] + np.log(piece_count))
        odds = damage.log_odds(measurements)
        scores = np.logaddexp(0, special.logsumexp(odds, axis=1)) / np.logaddexp(0, limit)
        for piece, log_odds, score in zip(pieces, odds, scores, strict=True):
            cause, band = likeliest_cause(log_odds)
            yield Finding(cause, piece.window, float(score), band_name(self.bands[band]))


def _in_groups(pieces: Sequence[Piece], size: int) -> list[Sequence[Piece]]:
    return [pieces[start : start + size] for start in range(0, len(pieces), size)]


def _largest_shape(pieces: Sequence[Piece]) -> tuple[int, int]:
    heights, widths = zip(*(piece.window.shape for piece in pieces), strict=True)
    return max(heights), max(widths)
