"""The unfamiliar-stack alarm: how far a region's summary lies, either way, from those of familiar tissue.

Each group of statistics is scored apart, so that a fault in one is not diluted by the rest, and all are
scored together, for faults that only break the way they go together.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special

from ..arrays import Array
from ..windows import Window
from .distances import shrunk_covariance
from .summaries import Statistic

FALSE_ALARMS = 0.02
_SOFTNESS = 1.0
_FOLDS = 20


@dataclass(frozen=True, eq=False)
class Verdict:
    score: float  # the strangest region's; higher is stranger
    drue_score: float  # the same from DRUE alone
    limit: float
    regions: tuple[Window, ...] = ()  # those over the limit, strangest first
    reasons: tuple[str, ...] = ()
    summaries: Array = field(default_factory=lambda: np.zeros((0, 0)))  # of the regions with tissue

    @property
    def unfamiliar(self) -> bool:
        return self.score > self.limit


@dataclass(frozen=True, eq=False)
class Alarm:
    centre: Array  # (statistic,)
    spread: Array
    precisions: Array  # (group, statistic, statistic); the first group is DRUE's, the last holds all
    typical: Array  # (group,) log distance of familiar regions from patients left out of the fit
    scatter: Array
    calibration: Array  # the mean and spread of those regions' scores, their number, and a usual pixel count

    def distances(self, summaries: Array) -> Array:
        z = (summaries - self.centre) / self.spread
        squares = np.stack([((z @ precision) * z).sum(axis=1) for precision in self.precisions], axis=1)
        sizes = (self.precisions.diagonal(axis1=1, axis2=2) > 0).sum(axis=1)
        return np.asarray(np.log1p(np.sqrt(squares / sizes)))

    def limit(self, regions: int) -> float:
        """Set for 2% false alarms on a stack, however many regions it has."""
        mean, spread, count, _ = self.calibration
        chance = 1 - (1 - FALSE_ALARMS) ** (1 / max(1, regions))
        return float(mean + spread * np.sqrt(1 + 1 / count) * special.stdtrit(max(2, count - 1), 1 - chance))

    def centred_on(self, summaries: Array) -> "Alarm":
        """For a new slide. A few cores show its centre only roughly, so the spread widens to allow for that."""
        return replace(self, centre=summaries.mean(axis=0), spread=self.spread * np.sqrt(1 + 1 / len(summaries)))

    def judge(
        self, summaries: Array, pixels: Array, regions: Sequence[Window], meanings: Sequence[Statistic]
    ) -> Verdict:
        held = np.flatnonzero(pixels > 0)
        if not len(held):
            return Verdict(0.0, 0.0, self.limit(1))
        # A scrap of tissue has noisier statistics than a core, so it must stray further.
        trust = np.sqrt(np.minimum(1, 2 * pixels[held] / self.calibration[3]))[:, None]
        summaries = self.centre + (summaries[held] - self.centre) * trust
        groups = (self.distances(summaries) - self.typical) / self.scatter
        scores, limit = _combined(groups), self.limit(len(held))
        strange = [k for k in np.argsort(-scores) if scores[k] > limit]
        reasons = _reasons((summaries[strange[0]] - self.centre) / self.spread, meanings) if strange else ()
        flagged = tuple(regions[held[k]] for k in strange)
        return Verdict(float(scores.max()), float(groups[:, 0].max()), limit, flagged, reasons, summaries)


def _combined(groups: Array) -> Array:
    return np.asarray(special.logsumexp(groups * _SOFTNESS, axis=1) / _SOFTNESS)


def _reasons(z: Array, meanings: Sequence[Statistic]) -> tuple[str, ...]:
    clear = [k for k in np.argsort(-np.abs(z)) if abs(z[k]) >= max(3, 0.3 * np.abs(z).max())]
    clear.sort(key=lambda k: meanings[k].group in ("drue", "eu", "correlation"))  # plain causes first
    sentences = dict.fromkeys(meanings[k].high if z[k] > 0 else meanings[k].low for k in clear)
    return tuple(sentences)[:3] or ("no single cause stands out",)


def fit_alarm(summaries: Array, pixels: Array, patients: Array, meanings: Sequence[Statistic]) -> Alarm:
    """From familiar regions. Each is scored by a fit that left its patient out, to set the limit."""
    kept = pixels >= 0.25 * np.median(pixels)
    summaries, pixels, patients = summaries[kept], pixels[kept], patients[kept]
    names = np.array([meaning.group for meaning in meanings])
    groups = [*(names == name for name in dict.fromkeys(names)), np.ones(len(names), bool)]
    who = np.unique(patients, return_inverse=True)[1]
    fold = (who if who.max() > 0 else np.arange(len(who))) % _FOLDS
    distances = np.zeros((len(summaries), len(groups)))
    for k in np.unique(fold):
        others = summaries[fold != k] if fold.max() > 0 else summaries
        distances[fold == k] = _fitted(others, groups).distances(summaries[fold == k])
    typical, scatter = distances.mean(axis=0), np.maximum(distances.std(axis=0), 0.1)
    scores = _combined((distances - typical) / scatter)
    calibration = np.array([scores.mean(), max(scores.std(), 0.5), len(scores), np.median(pixels)])
    fit = _fitted(summaries, groups)
    return Alarm(fit.centre, fit.spread, fit.precisions, typical, scatter, calibration)


def _fitted(summaries: Array, groups: Sequence[Array]) -> Alarm:
    centre = summaries.mean(axis=0)
    spread = np.maximum(summaries.std(axis=0), 0.01 + 0.5 / len(summaries) ** 2)
    z = (summaries - centre) / spread
    precisions = np.zeros((len(groups), len(centre), len(centre)))
    for precision, group in zip(precisions, groups, strict=True):
        covariance = shrunk_covariance(z[:, group]) + np.eye(group.sum()) / len(z)
        precision[np.ix_(group, group)] = np.linalg.inv(covariance)
    return Alarm(centre, spread, precisions, *(np.zeros(0),) * 3)
