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
    """A score holds counts, so that cores are pooled by adding."""

    confusion: Array
    reliability: Array
    accurate_and_certain: int

    def figures(self) -> dict[str, float]:
        """Return each of `METRICS`, in percent."""
        pixels = max(1, int(self.confusion.sum()))
        values = (
            macro_f1(self.confusion),
            ece(self.reliability),
            self.accurate_and_certain / pixels,
            np.trace(self.confusion) / pixels,
        )
        return {name: 100 * float(value) for name, value in zip(METRICS, values, strict=True)}


def pooled(scores: Iterable[Score]) -> Score:
    scores = list(scores)
    return Score(
        np.sum([core.confusion for core in scores], axis=0),
        np.sum([core.reliability for core in scores], axis=0),
        sum(core.accurate_and_certain for core in scores),
    )


def score(core: LabelledCore, answers: Answers) -> Score:
    scored = (core.labels > 0) & (answers.classes > 0)
    correct = (core.labels == answers.classes)[scored]
    counts = confusion(core.labels, answers.classes, len(core.analysis.model.classes))
    sure = int(np.count_nonzero(correct & answers.certain[scored]))
    return Score(counts, reliability(answers.confidence[scored], correct), sure)


def answers_of(core: LabelledCore, rescans: Rescans, categories: Array) -> Answers:
    """Return the core's answers on the HI grid, after these re-scans.

    Re-scanned pixels are certain by their own network's thresholds, and the rest by their category.
    """
    analysis = core.analysis
    shape = core.labels.shape
    fine = core.analysis.model.hi.scale
    answers = Answers(np.zeros(shape, np.uint8), np.zeros(shape, np.float32), np.zeros(shape, bool))
    for window in work_windows(analysis):
        for prediction in predict(analysis, rescans, window):
            rows, cols = np.nonzero(prediction.taken)
            probabilities = to_hi_blocks(prediction.probabilities, rows, cols, prediction.scale, fine)
            where = rows + prediction.window.top, cols + prediction.window.left
            as_blocks(answers.classes, fine)[where] = winner(probabilities).reshape(-1, fine, fine) + 1
            as_blocks(answers.confidence, fine)[where] = probabilities.max(axis=0).reshape(-1, fine, fine)
            if rescan := prediction.rescan:
                certain = is_certain(rescan.eu, rescan.au, rescan.card.tau_eu, rescan.card.tau_au)
                nearest = ((np.arange(fine) + 0.5) * prediction.scale / fine).astype(int)
                blocks = as_blocks(certain, prediction.scale)[rows + 1, cols + 1]
                as_blocks(answers.certain, fine)[where] = blocks[:, nearest][:, :, nearest]
            else:
                as_blocks(answers.certain, fine)[where] = (categories[where] == Category.C)[:, None, None]
    return answers


def whole_scan(core: LabelledCore, mode: Mode, categories: Array) -> Answers:
    return answers_of(core, SimulatedRescans.everywhere(core.analysis, core.hi, mode), categories)


def stitched(whole_scans: Mapping[int, Answers], modes: Array) -> Answers:
    """Return the answers by Oh's protocol: each pixel's is from a scan of the whole image in its mode."""
    survey = whole_scans[0]
    result = Answers(survey.classes.copy(), survey.confidence.copy(), survey.certain.copy())
    for mode in np.unique(modes[modes > 0]):
        where = enlarge(modes == mode, len(result.classes) // len(modes))
        scan = whole_scans[mode]
        np.copyto(result.classes, scan.classes, where=where)
        np.copyto(result.confidence, scan.confidence, where=where)
        np.copyto(result.certain, scan.certain, where=where)
    return result
