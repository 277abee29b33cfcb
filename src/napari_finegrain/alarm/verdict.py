"""The unfamiliar-stack alarm: how far a region's summary lies, either way, from those of familiar tissue.

Each group of statistics is scored apart, so that a fault in one is not diluted by the rest, and all are
scored together, for faults that only break the way they go together. Two scores that are only ever strange
when high are added to that: the mean EU, and the artefact classifier's log odds, which come last.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special

from ..core.arrays import Array
from ..core.windows import Window
from ..uncertainty.distances import shrunk_covariance
from .statistics import Statistic

FALSE_ALARMS = 0.02
_SOUND_ODDS = -2.0  # below this the classifier has nothing more to say
_MOST_FROM_EU = 3.0  # standard deviations; beyond that its own group speaks
_ENOUGH_UNSEEN = 5
_FOLDS = 20
_CLEAR = 3.5  # standard deviations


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
    calibration: Array  # the mean and spread of those regions' scores, and a usual count of pixels

    def distances(self, summaries: Array) -> Array:
        z = (summaries - self.centre) / self.spread
        squares = np.stack([((z @ precision) * z).sum(axis=1) for precision in self.precisions], axis=1)
        sizes = (self.precisions.diagonal(axis1=1, axis2=2) > 0).sum(axis=1)
        return np.asarray(np.log1p(np.sqrt(squares / sizes)))

    def combined(self, groups: Array, summaries: Array, meanings: Sequence[Statistic]) -> Array:
        eu = ((summaries - self.centre) / self.spread)[:, [meaning.group for meaning in meanings].index("eu")]
        odds = np.maximum(summaries[:, -1], _SOUND_ODDS)
        return np.asarray(special.logsumexp(groups, axis=1) + eu.clip(0, _MOST_FROM_EU) + odds)

    def limit(self, regions: int) -> float:
        """Set for 2% false alarms on a stack, however many regions it has."""
        # A score is a kind of maximum, so its tail is taken to be Gumbel's.
        steps = np.log(max(1, regions)) - np.log(-np.log(1 - FALSE_ALARMS)) - np.euler_gamma
        return float(self.calibration[0] + self.calibration[1] * np.sqrt(6) / np.pi * steps)

    def centred_on(self, summaries: Array) -> "Alarm":
        """For a new slide. A few cores show its centre only roughly, so the spread widens to allow for
        that."""
        odds = [np.maximum(each, _SOUND_ODDS).mean() for each in (summaries[:, -1], self.centre[-1])]
        calibration = np.add(self.calibration, [odds[0] - odds[1], 0, 0])
        spread = self.spread * np.sqrt(1 + 1 / len(summaries))
        return replace(self, centre=summaries.mean(axis=0), spread=spread, calibration=calibration)

    def judge(
        self, summaries: Array, pixels: Array, regions: Sequence[Window], meanings: Sequence[Statistic]
    ) -> Verdict:
        # A scrap of tissue has noisier statistics than a core, so it must stray further.
        trust = np.sqrt(np.minimum(1, 2 * pixels / self.calibration[2]))[:, None]
        summaries = self.centre + (summaries - self.centre) * trust
        groups = (self.distances(summaries) - self.typical) / self.scatter
        scores = self.combined(groups, summaries, meanings)
        limit = self.limit(len(pixels))
        strange = [k for k in np.argsort(-scores) if scores[k] > limit]
        reasons = _reasons((summaries[strange[0]] - self.centre) / self.spread, meanings) if strange else ()
        flagged = tuple(regions[k] for k in strange)
        return Verdict(float(scores.max()), float(groups[:, 0].max()), limit, flagged, reasons, summaries)


def _reasons(z: Array, meanings: Sequence[Statistic]) -> tuple[str, ...]:
    """What stands out in the image itself; failing that, in how the networks take it."""
    plain = np.array([meaning.group not in ("drue", "eu", "critic") for meaning in meanings])
    size = np.abs(z) * plain if (np.abs(z)[plain] >= _CLEAR).any() else np.abs(z)
    clear = [k for k in np.argsort(-size) if size[k] >= max(_CLEAR, 0.3 * size.max())]
    sentences = dict.fromkeys(meanings[k].high if z[k] > 0 else meanings[k].low for k in clear)
    return tuple(filter(None, sentences))[:3] or ("no single cause stands out",)


def fit_alarm(
    summaries: Array, pixels: Array, patients: Array, unseen: Array, meanings: Sequence[Statistic]
) -> Alarm:
    """From familiar regions. To set the limit, each is scored by a fit that left its patient out.

    The networks have seen all but the `unseen` regions, so those set it if they score higher or wider.
    """
    kept = pixels >= 0.25 * np.median(pixels)
    summaries, pixels, patients, unseen = (each[kept] for each in (summaries, pixels, patients, unseen))
    names = np.array([meaning.group for meaning in meanings])
    groups = [*(names == name for name in dict.fromkeys(names[:-1])), names != names[-1]]
    who = np.unique(patients, return_inverse=True)[1]
    fold = (who if who.max() > 0 else np.arange(len(who))) % _FOLDS
    distances = np.zeros((len(summaries), len(groups)))
    for k in np.unique(fold):
        others = summaries[fold != k] if fold.max() > 0 else summaries
        distances[fold == k] = _fitted(others, groups).distances(summaries[fold == k])
    typical, scatter = distances.mean(axis=0), np.maximum(distances.std(axis=0), 0.1)
    fit = _fitted(summaries, groups)
    scores = fit.combined((distances - typical) / scatter, summaries, meanings)
    samples = [scores, scores[unseen]] if unseen.sum() >= _ENOUGH_UNSEEN else [scores]
    spread = max(1.0, *(each.std() * (1 + 2 / len(each)) for each in samples))
    calibration = np.array([max(each.mean() for each in samples), spread, np.quantile(pixels, 0.8)])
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
