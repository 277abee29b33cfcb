"""From categories, gains and a budget to a plan."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..analysis.categories import Sorting
from ..analysis.maps import Analysis
from ..core.arrays import Array
from ..core.errors import FinegrainError
from ..core.progress import Progress, silent
from .costs import Offer, Tariff, fits, mode_named
from .forecast import Forecast, Rival, beats
from .frames import FramePicker, minutes_of
from .gains import ACCURACY, CERTAINTY, WORTH, Gains, covered
from .policies import INSISTED, Tally
from .ranking import Choice, Chooser, Ranking
from .regions import Regions, in_scan_order, rectangles
from .settings import Settings


@dataclass(frozen=True, eq=False)
class Plan:
    modes: Array  # LI grid: the position of each pixel's mode among the model's; 0 for no re-scan
    regions: Regions
    notes: tuple[str, ...] = ()

    @property
    def cost(self) -> float:
        """In LI scans, the survey included."""
        return 1 + float(self.regions.costs.sum())

    @property
    def minutes(self) -> float:
        return float(self.regions.minutes.sum())


@dataclass(frozen=True, eq=False)
class Constraints:
    """Masks on the LI grid that bind a plan, whatever the thresholds say."""

    scannable: Array
    always: Array | None = None
    never: Array | None = None
    acquired: Array | None = None  # the mode in which each pixel has been re-scanned


class Planner:
    """Holds the ranking for one set of thresholds and edits, and answers for any budget."""

    def __init__(
        self,
        analysis: Analysis,
        sorting: Sorting,
        tariff: Tariff,
        gains: Gains,
        settings: Settings,
        constraints: Constraints,
        progress: Progress = silent,
    ) -> None:
        self.analysis, self.tariff, self.gains, self.policy = analysis, tariff, gains, settings.policy
        self.constraints = constraints
        self.scannable, self._acquired = constraints.scannable, constraints.acquired
        self._weighted = bool(settings.class_weights)
        self._always = constraints.always
        self._never = constraints.never if tariff.timed else None
        seed = (settings.seed, int(analysis.survey.digest, 16)) if self.policy == "random" else ()
        grids = {offer.grid for offer in tariff.offers}
        tallies = {
            grid: Tally(grid, sorting, analysis.au, self.scannable, self._always, seed) for grid in grids
        }
        self.tallies = [tallies[offer.grid] for offer in tariff.offers]
        self.worth = [self._worth(k) for k in range(len(tariff.offers))]  # whatever the thresholds allow
        allowed = {grid: tally.allowed(self.policy) | tally.insisted for grid, tally in tallies.items()}
        self.chooser = self._chooser([allowed[offer.grid] for offer in tariff.offers], progress)

    def plan(self, allowance: float, uniform: str | None = None) -> Plan:
        choice, notes = self.chooser.choose(allowance), []
        if uniform is not None:
            everything = self._everything(mode_named(self.analysis.model, uniform))
            if fits(needed := self._spent(everything), allowance) >= 0:
                choice = everything
            else:
                notes.append(
                    f"Scanning all tissue in {uniform} needs a budget of {self.tariff.percent(needed):.3g}%, "
                    "so the policy chose the regions."
                )
        regions = self._regions(choice)
        modes = regions.raster(self.analysis.shape)
        if not self.tariff.offers:
            notes.append("The survey already holds every mode on offer, so there is nothing to re-scan.")
        elif self._always is not None and (self._always & self.scannable & (modes == 0)).any():
            notes.append("The budget does not cover all that is painted 'always re-scan'. Raise it.")
        elif self.tariff.timed and not len(regions) and allowance > 0 and len(self.chooser.demand()[0]):
            notes.append("The budget is too small for the set-up and one frame. Raise it.")
        return Plan(modes, regions, tuple(notes))

    def forecast(self, plan: Plan, allowance: float) -> Forecast:
        totals = self.expected(plan)
        within = [rival for rival in self.rivals if fits(rival.spent, allowance) >= 0]
        best = max(within, key=lambda rival: rival.worth, default=None)
        spent, curve = self.curve
        return Forecast(
            self.gains.accuracy,
            self.gains.certainty,
            float(totals[ACCURACY]) / self._pixels,
            float(totals[CERTAINTY]) / self._pixels,
            self.analysis.model.card.modes[self.analysis.survey.start].forecast_error,
            best
            if best and beats((best.worth, best.accuracy), totals[:2].tolist(), weighted=self._weighted)
            else None,
            100 * spent / self.tariff.full,
            curve[ACCURACY] / self._pixels,
            curve[CERTAINTY] / self._pixels,
        )

    def expected(self, plan: Plan) -> Array:
        """The plan's gain of each kind, in pixels."""
        totals = np.zeros(3)
        for k, (offer, tally) in enumerate(zip(self.tariff.offers, self.tallies, strict=True)):
            if offer.mode in plan.regions.modes:
                taken = offer.grid.max(plan.modes == offer.mode)
                totals += self._total(k, taken, tally.area[taken].sum() / max(1, tally.area.sum()))
        return totals

    @cached_property
    def curve(self) -> tuple[Array, Array]:
        return self.chooser.curve(self.gains.tiles)

    @cached_property
    def rivals(self) -> list[Rival]:
        rivals = []
        for k, offer in enumerate(self.tariff.offers):
            choice, mode = self._everything(offer.mode), self.analysis.model.modes[offer.mode]
            worth, accuracy, _ = self._total(k, choice[k], 1).tolist()
            rivals.append(
                Rival(mode.name, mode.label, self._spent(choice), worth, accuracy, accuracy / self._pixels)
            )
        return rivals

    @cached_property
    def _pixels(self) -> int:
        return max(1, int(np.count_nonzero(self.analysis.tissue)))

    def _total(self, k: int, taken: Array, coverage: float) -> Array:
        """Gains are learned for scattered tiles; the more a mode covers, the more context it adds."""
        regressor = self.analysis.model.segmenters[self.analysis.survey.start].gain
        bonus = regressor.context_bonus[self.tariff.offers[k].mode].numpy()
        context = coverage**2 * float(self.tallies[k].area[taken].sum())
        extra = context * np.array([bonus @ self.gains.weights, bonus.sum(), 0])
        return np.asarray(self.gains.tiles[k][:, taken].sum(axis=1, dtype=float) + extra)

    def _worth(self, k: int) -> Array:
        tally, offer, richest = self.tallies[k], self.tariff.offers[k], self.tariff.offers[-1]
        if self.policy == "gain":
            worth = tally.gain_worth(self.gains.tiles[k][WORTH], offer.pixel_cost / richest.pixel_cost)
        elif offer is richest:
            worth = tally.paper_worth(self.policy)
        else:
            return np.zeros(tally.grid.shape, np.float32)
        worth = worth + INSISTED * tally.area * tally.insisted if self._always is not None else worth
        return np.asarray(worth * self._open(k))

    def _open(self, k: int) -> Array:
        """The tiles that have something left to scan. A whole frame must not touch 'never re-scan'."""
        offer, tally = self.tariff.offers[k], self.tallies[k]
        left = tally.area > 0 if self._acquired is None else offer.grid.sum(self._wanted(offer)) > 0
        return left if self._never is None else left & (offer.grid.sum(self._never) == 0)

    def _wanted(self, offer: Offer) -> Array:
        if self._acquired is None:
            return self.scannable
        return np.asarray(self.scannable & ~covered(self.analysis.model)[offer.mode][self._acquired])

    def _chooser(self, allowed: Sequence[Array], progress: Progress) -> Chooser:
        offers, move = self.tariff.offers, self.tariff.move_minutes
        if move is not None or not offers:
            worth = [each * where for each, where in zip(self.worth, allowed, strict=True)]
            return FramePicker(offers, worth, move or 0, progress)
        return Ranking(self.worth, [offer.pixel_cost for offer in offers], self.tallies[0].area, allowed[0])

    def _everything(self, mode: int) -> Choice:
        offers = self.tariff.offers
        if mode not in [offer.mode for offer in offers]:
            name = self.analysis.model.modes[mode].name
            raise FinegrainError(
                f"The mode {name} is not on offer: the survey holds it, or the profile lacks it."
            )
        return tuple(
            self._open(k) if o.mode == mode else np.zeros(o.grid.shape, bool) for k, o in enumerate(offers)
        )

    def _spent(self, choice: Choice) -> float:
        if self.tariff.move_minutes is not None:
            return minutes_of(choice, self.tariff.offers, self.tariff.move_minutes)
        each = zip(self.tariff.offers, self.tallies, choice, strict=True)
        return sum(
            offer.pixel_cost * float(tally.area[taken].sum(dtype=float)) for offer, tally, taken in each
        )

    def _regions(self, choice: Choice) -> Regions:
        columns = [(np.zeros((0, 4)), np.zeros(0, np.uint8), np.zeros(0), np.zeros(0))]
        for offer, taken in zip(self.tariff.offers, choice, strict=True):
            if not taken.any():
                continue
            if self.tariff.move_minutes is None:
                boxes = in_scan_order(rectangles(offer.grid.spread(taken) & self._wanted(offer))).astype(
                    float
                )
                minutes = np.zeros(len(boxes))
            else:
                frames = in_scan_order(rectangles(taken))
                boxes = frames * (offer.grid.side * 2)
                minutes = _areas(frames) * offer.frame_minutes + self.tariff.move_minutes
                minutes[0] += offer.setup_minutes
            costs = _areas(boxes) * offer.pixel_cost / self.scannable.size
            columns.append((boxes, np.full(len(boxes), offer.mode, np.uint8), costs, minutes))
        return Regions(*(np.concatenate(column) for column in zip(*columns, strict=True)))


def _areas(boxes: Array) -> Array:
    return np.asarray((boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1]))
