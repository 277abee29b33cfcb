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
    """This is what one way of scanning gave on each core."""

    cost: float  # as spent, in LI scans with the survey
    scores: Sequence[Score]
    full_context: Sequence[Score]
    forecasts: Sequence[float] = ()  # of the gain in accuracy
    regions: Sequence[int] = ()
    mode: str | None = None  # if all was scanned in one


def resolved_by(hi: Answers, shape: tuple[int, int]) -> Array:
    """Return which LI pixels HI makes certain.

    Oh's Eq. 3 asks whether one HI pixel is certain. Calibration draws that pixel; here it is the middle one.
    """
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
        for done, (core, review) in enumerate(zip(labelled_cores, self.reviews, strict=True)):
            progress(done / len(labelled_cores), "Scanning each core in each mode")
            categories = review.sorting.categories
            scans = {mode.name: whole_scan(core, mode, categories) for mode in self.model.modes}
            self.whole_scans.append(scans)
        self.resolved = [
            resolved_by(scans["HI"], core.analysis.shape)
            for core, scans in zip(labelled_cores, self.whole_scans, strict=True)
        ]
        self.oracles = list(map(oracle_categories, self.reviews, self.resolved, strict=True))

    @property
    def hi_cost(self) -> float:
        return pixel_cost(self.model.hi, len(self.model.hi.bands), self.model.li)

    def budget(self, cost: float) -> Budget:
        return Budget(amount=min(100, 100 * (cost - 1) / self.hi_cost), unit="%")

    def uniform(self, mode: Mode) -> ScanResult:
        """Return the result of a uniform re-scan, which pays for the survey too, and only for tissue."""
        survey = self.labelled_cores[0].analysis.survey
        tissue = self._weighted([core.analysis.tissue.mean() for core in self.labelled_cores])
        cost = 1 + tissue * pixel_cost(mode, len(survey.missing_bands(mode)), self.model.li)
        scores = []
        for core, review, scans in zip(self.labelled_cores, self.reviews, self.whole_scans, strict=True):
            answers = scans.get(mode.name) or whole_scan(core, mode, review.sorting.categories)
            scores.append(score(core, answers))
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
        """Return the result at each cost, with these changes to the settings.

        `oracle` replaces the blind categories with the true ones. Without `share`, each core gets the budget
        for itself.
        """
        outcomes = list[ScanResult]()
        previous = list[Review]()
        for done, cost in enumerate(costs):
            settings = self.settings.changed(**changes, budget=self.budget(cost))
            reviews, uniform_mode = self._planned(settings, oracle=oracle, share=share)
            if previous and all(
                review.round.asks_the_same(earlier.round)
                for review, earlier in zip(reviews, previous, strict=True)
            ):
                outcome = outcomes[-1]  # the policy has stopped buying
            else:
                rescans = [
                    SimulatedRescans.of(core.analysis, core.hi, review.round)
                    for core, review in zip(self.labelled_cores, reviews, strict=True)
                ]
                outcome = self.outcome(rescans, part(progress, done / len(costs), (done + 1) / len(costs)))
            outcomes.append(
                replace(
                    outcome,
                    cost=self._weighted([review.plan.cost for review in reviews]),
                    forecasts=[review.forecast.accuracy_gain for review in reviews],
                    regions=[len(review.plan.regions) for review in reviews],
                    mode=uniform_mode,
                )
            )
            previous = reviews
        return outcomes

    def _planned(self, settings: Settings, *, oracle: bool, share: bool) -> tuple[list[Review], str | None]:
        """Return each core's review with all its rounds, and any mode in which a uniform scan is better."""
        if oracle:
            settings = settings.changed(rounds=1)
        cases = [Case(core.name, core.analysis, settings, hi=core.hi) for core in self.labelled_cores]

        def first_round(index: int, core_settings: Settings) -> Review:
            review = self._reviewers[index].plan(replace(cases[index], settings=core_settings))
            return _with_oracle(review, self.oracles[index]) if oracle else review

        def gain_curves(settings_by_core: Sequence[Settings]) -> list[GainCurve]:
            curves = []
            for index, core_settings in enumerate(settings_by_core):
                review = first_round(index, core_settings)
                curves.append(gain_curve_in(after_settled_rounds(self._reviewers[index], review)))
            return curves

        if share:
            shares, uniform_mode = shared_settings(gain_curves, settings, len(cases))
        else:
            shares = [settings] * len(cases)
            uniform_mode = None
        reviews = []
        for index, core_settings in enumerate(shares):
            review = first_round(index, core_settings)
            reviews.append(self._reviewers[index].with_later_rounds(review))
        return reviews, uniform_mode

    def recommended(self, outcomes: Sequence[ScanResult]) -> list[ScanResult]:
        """Return what the product advises: the policy's plan, or a uniform scan if that should do better."""
        modes = {mode.name: mode for mode in self.model.offers}
        return [self.uniform(modes[outcome.mode]) if outcome.mode else outcome for outcome in outcomes]

    def outcome(self, rescans: Sequence[Rescans], progress: Progress = silent) -> ScanResult:
        """Return the scores after these re-scans of each core.

        Pixels that are not re-scanned are certain by the experiment's own thresholds.
        """
        scores = []
        full_context = []
        for done, (core, core_rescans) in enumerate(zip(self.labelled_cores, rescans, strict=True)):
            progress(done / len(rescans), "Trying the policies")
            answers = answers_of(core, core_rescans, self.reviews[done].sorting.categories)
            scores.append(score(core, answers))
            mode_names = {0: "LI"} | {key: mode.name for key, mode in core_rescans.scans.items()}
            if set(mode_names.values()) <= set(self.whole_scans[done]):
                wholes = {key: self.whole_scans[done][name] for key, name in mode_names.items()}
                full_context.append(score(core, stitched(wholes, core_rescans.modes)))
            else:  # a mix of scans has no counterpart in Oh's protocol
                full_context.append(scores[-1])
        return ScanResult(np.nan, scores, full_context)

    def _reviews(self, settings: Settings) -> list[Review]:
        cases = (Case(core.name, core.analysis, settings) for core in self.labelled_cores)
        return [reviewer.plan(case) for reviewer, case in zip(self._reviewers, cases, strict=True)]

    def _weighted(self, values: Sequence[float]) -> float:
        return float(np.average(values, weights=[core.analysis.tissue.size for core in self.labelled_cores]))


def _with_oracle(review: Review, categories: Array) -> Review:
    blind_planner = review.planner
    settings = review.case.settings
    current = CurrentState(blind_planner.analysis, replace(review.sorting, categories=categories))
    planner = Planner(
        current, blind_planner.cost_model, blind_planner.gains, settings, blind_planner.constraints
    )
    allowance = review.case.next_allowance(blind_planner.cost_model)
    plan = planner.plan(allowance, settings)
    return replace(
        review,
        planner=planner,
        plan=plan,
        round=as_round(plan, planner, review.case),
        forecast=planner.forecast(plan, allowance),
    )


def blind_against_oracle(blind: Sequence[Array], oracle: Sequence[Array]) -> float:
    """Return the mean F1 of UAR and UAI, in percent."""
    ours = np.concatenate([categories.ravel() for categories in blind])
    truth = np.concatenate([categories.ravel() for categories in oracle])
    scores = []
    for category in (Category.UAR, Category.UAI):
        total = np.count_nonzero(ours == category) + np.count_nonzero(truth == category)
        if total:
            agreed = np.count_nonzero((ours == category) & (truth == category))
            scores.append(2 * agreed / total)
    return 100 * float(np.mean(scores)) if scores else float("nan")
