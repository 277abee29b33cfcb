"""Every policy at every cost, with the budget pooled over the cores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..analysis.current import CurrentState
from ..core.arrays import Array
from ..core.modes import Mode
from ..core.progress import Progress, part, silent
from ..planning.costs import pixel_cost
from ..planning.planner import Planner
from ..planning.settings import Budget, Settings
from ..planning.sharing import GainCurve, shared_settings
from ..rescan.sources import Rescans, SimulatedRescans
from ..review.case import Case
from ..review.reviewer import Review, Reviewer, after_settled_rounds, as_round, gain_curve_in
from ..uncertainty.thresholds import Category
from .labelled_cores import LabelledCore
from .scoring import Answers, Score, answers_of, score, stitched, whole_scan


@dataclass(frozen=True)
class ScanResult:
    """One way of scanning, on each core."""

    cost: float  # as spent, in LI scans with the survey
    scores: Sequence[Score]
    full_context: Sequence[Score]
    forecasts: Sequence[float] = ()  # of the gain in accuracy
    regions: Sequence[int] = ()
    mode: str | None = None  # if all was scanned in one


def resolved_by(hi: Answers, shape: tuple[int, int]) -> Array:
    """Oh's Eq. 3 asks whether one HI pixel is certain. Calibration draws it; here it is the middle one."""
    scale = len(hi.certain) // shape[0]
    return hi.certain[scale // 2 :: scale, scale // 2 :: scale]


def oracle_categories(review: Review, resolved: Array) -> Array:
    analysis = review.case.analysis
    return review.sorting.thresholds.categorise(
        analysis.eu, analysis.au, analysis.drue, resolved, analysis.flagged
    )


class Experiment:
    def __init__(
        self, labelled_cores: Sequence[LabelledCore], settings: Settings, progress: Progress = silent
    ) -> None:
        self.labelled_cores = labelled_cores
        self.settings = settings
        self.model = labelled_cores[0].analysis.model
        self._reviewers = [Reviewer() for _ in labelled_cores]
        self.reviews = self._reviews(settings)
        self.whole_scans = []
        for done, (labelled, review) in enumerate(zip(labelled_cores, self.reviews, strict=True)):
            progress(done / len(labelled_cores), "Scanning each core in each mode")
            categories = review.sorting.categories
            self.whole_scans.append({m.name: whole_scan(labelled, m, categories) for m in self.model.modes})
        self.resolved = [
            resolved_by(scans["HI"], labelled.analysis.shape)
            for labelled, scans in zip(labelled_cores, self.whole_scans, strict=True)
        ]
        self.oracles = [*map(oracle_categories, self.reviews, self.resolved, strict=True)]

    @property
    def hi_cost(self) -> float:
        return pixel_cost(self.model.hi, len(self.model.hi.bands), self.model.li)

    def budget(self, cost: float) -> Budget:
        return Budget(amount=min(100, 100 * (cost - 1) / self.hi_cost), unit="%")

    def uniform(self, mode: Mode) -> ScanResult:
        """A uniform re-scan pays for the survey too, and only for tissue."""
        survey = self.labelled_cores[0].analysis.survey
        tissue = self._weighted([labelled.analysis.tissue.mean() for labelled in self.labelled_cores])
        cost = 1 + tissue * pixel_cost(mode, len(survey.missing_bands(mode)), self.model.li)
        scores = [
            score(labelled, scans.get(mode.name) or whole_scan(labelled, mode, review.sorting.categories))
            for labelled, review, scans in zip(
                self.labelled_cores, self.reviews, self.whole_scans, strict=True
            )
        ]
        return ScanResult(cost, scores, scores, mode=mode.name)

    def policy(
        self,
        costs: Sequence[float],
        progress: Progress = silent,
        *,
        oracle: bool = False,
        share: bool = True,
        **changes: object,
    ) -> list[ScanResult]:
        """With these changes to the settings. `oracle` replaces the blind categories with the true ones.

        Without `share`, each core gets the budget for itself.
        """
        outcomes = list[ScanResult]()
        previous = list[Review]()
        for done, cost in enumerate(costs):
            settings = self.settings.changed(**changes, budget=self.budget(cost))
            reviews, uniform = self._planned(settings, oracle=oracle, share=share)
            if previous and all(
                a.round.asks_the_same(b.round) for a, b in zip(reviews, previous, strict=True)
            ):
                outcome = outcomes[-1]  # the policy has stopped buying
            else:
                rescans = [
                    SimulatedRescans.of(labelled.analysis, labelled.hi, review.round)
                    for labelled, review in zip(self.labelled_cores, reviews, strict=True)
                ]
                outcome = self.outcome(rescans, part(progress, done / len(costs), (done + 1) / len(costs)))
            outcomes.append(
                replace(
                    outcome,
                    cost=self._weighted([review.plan.cost for review in reviews]),
                    forecasts=[review.forecast.accuracy_gain for review in reviews],
                    regions=[len(review.plan.regions) for review in reviews],
                    mode=uniform,
                )
            )
            previous = reviews
        return outcomes

    def _planned(self, settings: Settings, *, oracle: bool, share: bool) -> tuple[list[Review], str | None]:
        """Each core's review with all its rounds, and a mode in which a uniform scan would do better."""
        if oracle:
            settings = settings.changed(rounds=1)
        cases = [Case(each.name, each.analysis, settings, hi=each.hi) for each in self.labelled_cores]

        def first_round(k: int, own: Settings) -> Review:
            review = self._reviewers[k].plan(replace(cases[k], settings=own))
            return _with_oracle(review, self.oracles[k]) if oracle else review

        def demands(each: Sequence[Settings]) -> list[GainCurve]:
            firsts = (first_round(k, own) for k, own in enumerate(each))
            return [
                gain_curve_in(after_settled_rounds(*own)) for own in zip(self._reviewers, firsts, strict=True)
            ]

        shares, uniform = (
            shared_settings(demands, settings, len(cases)) if share else ([settings] * len(cases), None)
        )
        return [
            self._reviewers[k].with_later_rounds(first_round(k, own)) for k, own in enumerate(shares)
        ], uniform

    def recommended(self, outcomes: Sequence[ScanResult]) -> list[ScanResult]:
        """What the product advises: the policy's plan, or a uniform scan that is forecast to do better."""
        modes = {mode.name: mode for mode in self.model.offers}
        return [self.uniform(modes[each.mode]) if each.mode else each for each in outcomes]

    def outcome(self, rescans: Sequence[Rescans], progress: Progress = silent) -> ScanResult:
        """Pixels that are not re-scanned are certain by the experiment's own thresholds."""
        real = []
        full = []
        for done, (labelled, own) in enumerate(zip(self.labelled_cores, rescans, strict=True)):
            progress(done / len(rescans), "Trying the policies")
            real.append(score(labelled, answers_of(labelled, own, self.reviews[done].sorting.categories)))
            named = {0: "LI"} | {key: mode.name for key, mode in own.scans.items()}
            if set(named.values()) <= set(self.whole_scans[done]):
                wholes = {key: self.whole_scans[done][name] for key, name in named.items()}
                full.append(score(labelled, stitched(wholes, own.modes)))
            else:  # a mix of scans has no counterpart in Oh's protocol
                full.append(real[-1])
        return ScanResult(np.nan, real, full)

    def _reviews(self, settings: Settings) -> list[Review]:
        cases = (Case(labelled.name, labelled.analysis, settings) for labelled in self.labelled_cores)
        return [reviewer.plan(case) for reviewer, case in zip(self._reviewers, cases, strict=True)]

    def _weighted(self, values: Sequence[float]) -> float:
        return float(
            np.average(values, weights=[labelled.analysis.tissue.size for labelled in self.labelled_cores])
        )


def _with_oracle(review: Review, categories: Array) -> Review:
    own = review.planner
    settings = review.case.settings
    current = CurrentState(own.analysis, replace(review.sorting, categories=categories))
    planner = Planner(current, own.cost_model, own.gains, settings, own.constraints)
    allowance = review.case.next_allowance(own.cost_model)
    plan = planner.plan(allowance, settings)
    return replace(
        review,
        planner=planner,
        plan=plan,
        round=as_round(plan, planner, settings),
        forecast=planner.forecast(plan, allowance),
    )


def blind_against_oracle(blind: Sequence[Array], oracle: Sequence[Array]) -> float:
    """The mean F1 of UAR and UAI, in percent."""
    ours, truth = (np.concatenate([each.ravel() for each in maps]) for maps in (blind, oracle))
    scores = [
        2 * np.count_nonzero((ours == kind) & (truth == kind)) / total
        for kind in (Category.UAR, Category.UAI)
        if (total := np.count_nonzero(ours == kind) + np.count_nonzero(truth == kind))
    ]
    return 100 * float(np.mean(scores)) if scores else float("nan")
