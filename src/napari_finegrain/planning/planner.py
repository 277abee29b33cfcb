"""From categories, gains and a budget to a plan."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..analysis.current import CurrentState
from ..core.arrays import Array
from ..core.errors import FinegrainError
from ..core.progress import Progress, silent
from .costs import CostModel, ScanOption, fits, mode_named
from .forecast import Forecast, UniformScan, beats
from .frames import FramePicker, minutes_of
from .gains import ACCURACY, CERTAINTY, WORTH, Gains, covered
from .policies import INSISTED, TileCounts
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
        current: CurrentState,
        cost_model: CostModel,
        gains: Gains,
        settings: Settings,
        constraints: Constraints,
        progress: Progress = silent,
    ) -> None:
        self.current, self.analysis = current, current.analysis
        self.cost_model, self.gains, self.policy = cost_model, gains, settings.policy
        self.constraints = constraints
        self.scannable, self._acquired = constraints.scannable, constraints.acquired
        self._weighted = bool(settings.class_weights)
        self._always = constraints.always
        self._never = constraints.never if cost_model.timed else None
        seed = (settings.seed, int(self.analysis.survey.digest, 16)) if self.policy == "random" else ()
        grids = {option.grid for option in cost_model.scan_options}
        tile_counts = {grid: TileCounts(grid, current, self.scannable, self._always, seed) for grid in grids}
        self.tile_counts = [tile_counts[option.grid] for option in cost_model.scan_options]
        # Whatever the thresholds allow.
        self.worth = [self._worth(k) for k in range(len(cost_model.scan_options))]
        allowed = {
            grid: counts.allowed(self.policy) | counts.insisted for grid, counts in tile_counts.items()
        }
        self.chooser = self._chooser([allowed[option.grid] for option in cost_model.scan_options], progress)

    def plan(self, allowance: float, uniform: str | None = None) -> Plan:
        choice, notes = self.chooser.choose(allowance), []
        if uniform is not None:
            everything = self._everything(mode_named(self.analysis.model, uniform))
            if self.uniform_mode(uniform, allowance):
                choice = everything
            else:
                percent = self.cost_model.percent(self._spent(everything))
                notes.append(
                    f"Scanning all tissue in {uniform} needs a budget of {percent:.3g}%, "
                    "so the policy chose the regions."
                )
        regions = self._regions(choice)
        modes = regions.raster(self.analysis.shape)
        if not self.cost_model.scan_options:
            notes.append("The survey already holds every mode on offer, so there is nothing to re-scan.")
        elif self._always is not None and (self._always & self.scannable & (modes == 0)).any():
            notes.append("The budget does not cover all that is painted 'always re-scan'. Raise it.")
        elif self.cost_model.timed and not len(regions) and allowance > 0 and len(self.chooser.demand()[0]):
            notes.append("The budget is too small for the set-up and one frame. Raise it.")
        return Plan(modes, regions, tuple(notes))

    def uniform_mode(self, name: str | None, allowance: float) -> int:
        """The mode of the uniform scan that was asked for, if it fits the allowance; else 0."""
        for option, scan in zip(self.cost_model.scan_options, self.uniform_scans, strict=True):
            if name and scan.mode.casefold() == name.casefold() and fits(scan.spent, allowance) >= 0:
                return option.mode
        return 0

    def forecast(self, plan: Plan, allowance: float) -> Forecast:
        totals = self.expected(plan)
        within = [
            uniform_scan for uniform_scan in self.uniform_scans if fits(uniform_scan.spent, allowance) >= 0
        ]
        best = max(within, key=lambda uniform_scan: uniform_scan.worth, default=None)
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
            100 * spent / self.cost_model.full,
            curve[ACCURACY] / self._pixels,
            curve[CERTAINTY] / self._pixels,
        )

    def expected(self, plan: Plan) -> Array:
        """The plan's gain of each kind, in pixels."""
        totals = np.zeros(3)
        for k, (option, counts) in enumerate(
            zip(self.cost_model.scan_options, self.tile_counts, strict=True)
        ):
            if option.mode in plan.regions.modes:
                taken = option.grid.max(plan.modes == option.mode)
                totals += self._total(k, taken, counts.area[taken].sum() / max(1, counts.area.sum()))
        return totals

    @cached_property
    def curve(self) -> tuple[Array, Array]:
        return self.chooser.curve(self.gains.tiles)

    @cached_property
    def uniform_scans(self) -> list[UniformScan]:
        uniform_scans = []
        for k, option in enumerate(self.cost_model.scan_options):
            choice = self._everything(option.mode)
            mode = self.analysis.model.modes[option.mode]
            worth, accuracy, _ = self._total(k, choice[k], 1).tolist()
            uniform_scans.append(
                UniformScan(
                    mode.name, mode.label, self._spent(choice), worth, accuracy, accuracy / self._pixels
                )
            )
        return uniform_scans

    @cached_property
    def _pixels(self) -> int:
        return max(1, int(np.count_nonzero(self.analysis.tissue)))

    def _total(self, k: int, taken: Array, coverage: float) -> Array:
        """Gains are learned for scattered tiles; the more a mode covers, the more context it adds."""
        regressor = self.analysis.model.segmenters[self.analysis.survey.start].gain
        bonus = regressor.context_bonus[self.cost_model.scan_options[k].mode].numpy()
        context = coverage**2 * float(self.tile_counts[k].area[taken].sum())
        extra = context * np.array([bonus @ self.gains.weights, bonus.sum(), 0])
        return np.asarray(self.gains.tiles[k][:, taken].sum(axis=1, dtype=float) + extra)

    def _worth(self, k: int) -> Array:
        counts = self.tile_counts[k]
        option = self.cost_model.scan_options[k]
        richest = self.cost_model.scan_options[-1]
        if self.policy == "gain":
            worth = counts.gain_worth(self.gains.tiles[k][WORTH], option.pixel_cost / richest.pixel_cost)
        elif option is richest:
            worth = counts.paper_worth(self.policy)
        else:
            return np.zeros(counts.grid.shape, np.float32)
        worth = worth + INSISTED * counts.area * counts.insisted if self._always is not None else worth
        return np.asarray(worth * self._open(k))

    def _open(self, k: int) -> Array:
        """The tiles that have something left to scan. A whole frame must not touch 'never re-scan'."""
        option, counts = self.cost_model.scan_options[k], self.tile_counts[k]
        left = counts.area > 0 if self._acquired is None else option.grid.sum(self._wanted(option)) > 0
        return left if self._never is None else left & (option.grid.sum(self._never) == 0)

    def _wanted(self, option: ScanOption) -> Array:
        if self._acquired is None:
            return self.scannable
        return np.asarray(self.scannable & ~covered(self.analysis.model)[option.mode][self._acquired])

    def _chooser(self, allowed: Sequence[Array], progress: Progress) -> Chooser:
        scan_options, move = self.cost_model.scan_options, self.cost_model.move_minutes
        if move is not None or not scan_options:
            worth = [each * where for each, where in zip(self.worth, allowed, strict=True)]
            return FramePicker(scan_options, worth, move or 0, progress)
        return Ranking(
            self.worth, [option.pixel_cost for option in scan_options], self.tile_counts[0].area, allowed[0]
        )

    def _everything(self, mode: int) -> Choice:
        scan_options = self.cost_model.scan_options
        if mode not in [option.mode for option in scan_options]:
            name = self.analysis.model.modes[mode].name
            raise FinegrainError(
                f"The mode {name} is not on offer: the survey holds it, or the profile lacks it."
            )
        return tuple(
            self._open(k) if o.mode == mode else np.zeros(o.grid.shape, bool)
            for k, o in enumerate(scan_options)
        )

    def _spent(self, choice: Choice) -> float:
        if self.cost_model.move_minutes is not None:
            return minutes_of(choice, self.cost_model.scan_options, self.cost_model.move_minutes)
        each = zip(self.cost_model.scan_options, self.tile_counts, choice, strict=True)
        return sum(
            option.pixel_cost * float(counts.area[taken].sum(dtype=float)) for option, counts, taken in each
        )

    def _regions(self, choice: Choice) -> Regions:
        columns = [(np.zeros((0, 4)), np.zeros(0, np.uint8), np.zeros(0), np.zeros(0))]
        for option, taken in zip(self.cost_model.scan_options, choice, strict=True):
            if not taken.any():
                continue
            if self.cost_model.move_minutes is None:
                boxes = in_scan_order(rectangles(option.grid.spread(taken) & self._wanted(option))).astype(
                    float
                )
                minutes = np.zeros(len(boxes))
            else:
                frames = in_scan_order(rectangles(taken))
                boxes = frames * np.tile(option.grid.side, 2)
                minutes = _areas(frames) * option.frame_minutes + self.cost_model.move_minutes
                minutes[0] += option.setup_minutes
            costs = _areas(boxes) * option.pixel_cost / self.scannable.size
            columns.append((boxes, np.full(len(boxes), option.mode, np.uint8), costs, minutes))
        return Regions(*(np.concatenate(column) for column in zip(*columns, strict=True)))


def _areas(boxes: Array) -> Array:
    return np.asarray((boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1]))
