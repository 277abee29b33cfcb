"""Every policy at every cost, with the budget pooled over the cores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..analysis.current import CurrentState
from ..core.arrays import Array, block_mean
from ..core.progress import Progress, part, silent
from ..planning.costs import pixel_cost
from ..planning.planner import Plan, Planner
from ..planning.settings import Budget, Settings
from ..planning.sharing import better_uniform, demand_of, shared_budgets
from ..review.case import Case
from ..review.reviewer import Review, Reviewer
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
    mode: str | None = None  # if all was scanned in one


def oracle_categories(review: Review, hi: Answers) -> Array:
    """Oh's Eq. 3. An LI pixel is certain at HI if most of it is."""
    analysis = review.case.analysis
    resolved = block_mean(hi.certain, analysis.model.hi.scale) >= 0.5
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
            modes = range(len(self.model.modes))
            self.whole_scans.append({k: whole_scan(labelled, k, review.sorting.categories) for k in modes})
        last = len(self.model.modes) - 1
        self.oracles = [
            oracle_categories(r, scans[last]) for r, scans in zip(self.reviews, self.whole_scans, strict=True)
        ]

    @property
    def hi_cost(self) -> float:
        return pixel_cost(self.model.hi, len(self.model.hi.bands), self.model.li)

    def budget(self, cost: float) -> Budget:
        return Budget(amount=min(100, 100 * (cost - 1) / self.hi_cost), unit="%")

    def uniform(self, mode: int) -> ScanResult:
        """A uniform re-scan pays for the survey too, and only for tissue, as the policies do."""
        own, survey = self.model.modes[mode], self.labelled_cores[0].analysis.survey
        tissue = self._weighted([labelled.analysis.tissue.mean() for labelled in self.labelled_cores])
        cost = 1 + tissue * pixel_cost(own, len(survey.missing_bands(own)), self.model.li)
        scores = [
            score(s, scans[mode]) for s, scans in zip(self.labelled_cores, self.whole_scans, strict=True)
        ]
        return ScanResult(cost, scores, scores, mode=own.name)

    def policy(
        self, costs: Sequence[float], progress: Progress = silent, *, oracle: bool = False, **changes: object
    ) -> list[ScanResult]:
        """With these changes to the settings. `oracle` replaces the blind categories with the true ones."""
        settings = self.settings.changed(**changes)
        planners = [review.planner for review in self._reviews(settings)]
        if oracle:
            planners = [
                self._with_oracle(r, own, settings) for r, own in zip(self.reviews, self.oracles, strict=True)
            ]
        demands = [demand_of(planner) for planner in planners]
        outcomes = list[ScanResult]()
        previous: list[Plan] = []
        for done, cost in enumerate(costs):
            pooled = settings.changed(budget=self.budget(cost))
            budgets = shared_budgets(demands, pooled)
            plans = [
                p.plan(p.cost_model.allowance(budget)) for p, budget in zip(planners, budgets, strict=True)
            ]
            if previous and all(
                np.array_equal(a.modes, b.modes) for a, b in zip(plans, previous, strict=True)
            ):
                outcome = outcomes[-1]  # the policy has stopped buying
            else:
                outcome = self.outcome(
                    [plan.modes for plan in plans], part(progress, done / len(costs), (done + 1) / len(costs))
                )
            forecasts = [
                planner.forecast(plan, 0).accuracy_gain for planner, plan in zip(planners, plans, strict=True)
            ]
            spent = self._weighted([plan.cost for plan in plans])
            outcomes.append(
                replace(outcome, cost=spent, forecasts=forecasts, mode=better_uniform(demands, pooled))
            )
            previous = plans
        return outcomes

    def recommended(self, outcomes: Sequence[ScanResult]) -> list[ScanResult]:
        """What the product advises: the policy's plan, or a uniform scan that is forecast to do better."""
        names = [mode.name for mode in self.model.modes]
        return [self.uniform(names.index(each.mode)) if each.mode else each for each in outcomes]

    def outcome(self, plans: Sequence[Array], progress: Progress = silent) -> ScanResult:
        """Of given plans. Pixels that are not re-scanned are certain by the experiment's own thresholds."""
        real, full = [], []
        for done, (labelled, modes) in enumerate(zip(self.labelled_cores, plans, strict=True)):
            progress(done / len(plans), "Trying the policies")
            real.append(score(labelled, answers_of(labelled, modes, self.reviews[done].sorting.categories)))
            full.append(score(labelled, stitched(self.whole_scans[done], modes)))
        return ScanResult(np.nan, real, full)

    def _reviews(self, settings: Settings) -> list[Review]:
        cases = (Case(labelled.name, labelled.analysis, settings) for labelled in self.labelled_cores)
        return [reviewer.plan(case) for reviewer, case in zip(self._reviewers, cases, strict=True)]

    def _weighted(self, values: Sequence[float]) -> float:
        return float(
            np.average(values, weights=[labelled.analysis.tissue.size for labelled in self.labelled_cores])
        )

    @staticmethod
    def _with_oracle(review: Review, categories: Array, settings: Settings) -> Planner:
        sorting, own = replace(review.sorting, categories=categories), review.planner
        return Planner(
            CurrentState(own.analysis, sorting), own.cost_model, own.gains, settings, own.constraints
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
