"""A fused map's answers on the HI grid, and their scores against the labels."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array, enlarge, winner
from ..core.metrics import confusion, ece, macro_f1, reliability
from ..core.modes import Mode
from ..rescan.fuse import work_windows
from ..rescan.interpolate import as_blocks, to_hi_blocks
from ..rescan.predict import predict
from ..rescan.sources import Rescans, SimulatedRescans
from ..uncertainty.thresholds import Category, is_certain
from .labelled_cores import LabelledCore

METRICS = ("f1", "ece", "pac", "accuracy")


@dataclass(frozen=True, eq=False)
class Answers:
    classes: Array  # numbered as the labels are; 0 off the tissue
    confidence: Array
    certain: Array


@dataclass(frozen=True, eq=False)
class Score:
    """Counts, so that cores are pooled by adding."""

    confusion: Array
    reliability: Array
    accurate_and_certain: int

    def figures(self) -> dict[str, float]:
        """In percent."""
        pixels = max(1, int(self.confusion.sum()))
        values = (
            macro_f1(self.confusion),
            ece(self.reliability),
            self.accurate_and_certain / pixels,
            np.trace(self.confusion) / pixels,
        )
        return {name: 100 * float(value) for name, value in zip(METRICS, values, strict=True)}


def pooled(scores: Iterable[Score]) -> Score:
    counts, bins, sure = zip(
        *((s.confusion, s.reliability, s.accurate_and_certain) for s in scores), strict=True
    )
    return Score(np.sum(counts, axis=0), np.sum(bins, axis=0), sum(sure))


def score(labelled: LabelledCore, answers: Answers) -> Score:
    scored = (labelled.labels > 0) & (answers.classes > 0)
    correct = (labelled.labels == answers.classes)[scored]
    counts = confusion(labelled.labels, answers.classes, len(labelled.analysis.model.classes))
    sure = int(np.count_nonzero(correct & answers.certain[scored]))
    return Score(counts, reliability(answers.confidence[scored], correct), sure)


def answers_of(labelled: LabelledCore, rescans: Rescans, categories: Array) -> Answers:
    """Re-scanned pixels are certain by their own network's thresholds, and the rest by their category."""
    analysis = labelled.analysis
    shape = labelled.labels.shape
    fine = labelled.analysis.model.hi.scale
    answers = Answers(np.zeros(shape, np.uint8), np.zeros(shape, np.float32), np.zeros(shape, bool))
    for window in work_windows(analysis):
        for found in predict(analysis, rescans, window):
            rows, cols = np.nonzero(found.taken)
            probabilities = to_hi_blocks(found.probabilities, rows, cols, found.scale, fine)
            where = rows + found.window.top, cols + found.window.left
            as_blocks(answers.classes, fine)[where] = winner(probabilities).reshape(-1, fine, fine) + 1
            as_blocks(answers.confidence, fine)[where] = probabilities.max(axis=0).reshape(-1, fine, fine)
            if own := found.rescan:
                certain = is_certain(own.eu, own.au, own.card.tau_eu, own.card.tau_au)
                nearest = ((np.arange(fine) + 0.5) * found.scale / fine).astype(int)
                blocks = as_blocks(certain, found.scale)[rows + 1, cols + 1]
                as_blocks(answers.certain, fine)[where] = blocks[:, nearest][:, :, nearest]
            else:
                as_blocks(answers.certain, fine)[where] = (categories[where] == Category.C)[:, None, None]
    return answers


def whole_scan(labelled: LabelledCore, mode: Mode, categories: Array) -> Answers:
    return answers_of(labelled, SimulatedRescans.everywhere(labelled.analysis, labelled.hi, mode), categories)


def stitched(whole_scans: Mapping[int, Answers], modes: Array) -> Answers:
    """Oh's protocol: each pixel from a prediction made on the whole image in its mode."""
    result = Answers(*(array.copy() for array in vars(whole_scans[0]).values()))
    for mode in np.unique(modes[modes > 0]):
        where = enlarge(modes == mode, len(result.classes) // len(modes))
        for name, array in vars(result).items():
            np.copyto(array, getattr(whole_scans[mode], name), where=where)
    return result
