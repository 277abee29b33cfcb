"""From categories, gains and a budget to a plan."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..analysis.current import CurrentState
from ..core.arrays import Array
from ..core.errors import FinegrainError
from ..core.modes import Mode, scales_in
from ..core.progress import Progress, silent
from ..uncertainty.thresholds import Thresholds
from .choosing import Chooser
from .costs import CostModel, Layout, fits, mode_named
from .forecast import OPTIMISM_MARGIN, Forecast, UniformScan, beats
from .frames import FramePicker
from .gains import ACCURACY, CERTAINTY, WORTH, Gains
from .large_regions import RegionPicker
from .policies import INSISTED, TileCounts, certain_share, counted_shares
from .ranking import TilePicker
from .regions import Regions
from .settings import Settings
from .spot_checks import spot_checks, with_spot_checks
from .tiles import TileGrid

_LEAST_GAIN = 0.002  # in accuracy, for a pixel to be worth any scan
_LEAST_GAIN_FOR_HI_COST = 0.02  # more for a scan as dear as HI, and in proportion for a cheaper one


@dataclass(frozen=True, eq=False)
class Plan:
    modes: Array  # LI grid: the key of each pixel's scan, in its last round; 0 for no re-scan
    regions: Regions
    scans: Mapping[int, Mode]
    notes: tuple[str, ...] = ()

    @property
    def cost(self) -> float:
        """The cost in LI scans, the survey included."""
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
    excluded: Array | None = None


class Planner:
    """Holds each tile's worth for one set of thresholds and marks, and answers for any budget."""

    def __init__(
        self,
        current: CurrentState,
        cost_model: CostModel,
        gains: Gains,
        settings: Settings,
        constraints: Constraints,
        progress: Progress = silent,
    ) -> None:
        self.current = current
        self.analysis = current.analysis
        self.cost_model = cost_model
        self.gains = gains
        self.policy = settings.policy
        self.constraints = constraints
        self.scannable = constraints.scannable
        self._weighted = bool(settings.class_weights)
        self._options = cost_model.scan_options
        seed: tuple[int, ...] = ()
        if self.policy == "random":
            seed = (settings.seed, int(self.analysis.survey.digest, 16))
        grids = {option.grid for option in self._options}
        self._counts = {
            grid: TileCounts(grid, current, self.scannable, constraints.always, seed) for grid in grids
        }
        self.tile_counts = [self._counts[option.grid] for option in self._options]
        # These are the rows and columns of the pixels by which a tile is judged.
        self.kept = gains.sampled(TileGrid(self.analysis.shape, (1, 1))).kept
        self.chooser = self._chooser(progress)

    def plan(self, allowance: float, settings: Settings) -> Plan:
        spots, spent_on_spots = self.spot_checks(settings.spot_checks)
        if not fits(spent_on_spots, allowance):
            spots, spent_on_spots = self.spot_checks(0)
        layout, notes = self.layout(self.chooser, max(0, allowance - spent_on_spots), settings)
        regions = self.cost_model.regions(with_spot_checks(layout, spots))
        modes = regions.raster(self.analysis.shape)
        shortfall = self._shortfall(regions, modes, allowance)
        if shortfall:
            notes.append(shortfall)
        scans = {key: self.cost_model.modes[key] for key in np.unique(regions.modes).tolist()}
        return Plan(modes, regions, scans, tuple(notes))

    def _shortfall(self, regions: Regions, modes: Array, allowance: float) -> str | None:
        """Return a note on why the plan scans less than the user would expect, if it does."""
        if not self._options:
            return "The survey already holds every mode on offer, so there is nothing to re-scan."
        always = self.constraints.always
        if always is not None and (always & self.scannable & (modes == 0)).any():
            return "The budget does not cover all that is painted 'always re-scan'. Raise it."
        if self.cost_model.timed and not len(regions) and allowance > 0:
            worthwhile_prices, _ = self.chooser.demand()
            if len(worthwhile_prices):
                return "The budget is too small for the set-up and one frame. Raise it."
        return None

    def spot_checks(self, count: int) -> tuple[Layout, float]:
        """Return the spot checks, and what they spend. There are none after a re-scan, which is a check."""
        if not count or self.current.rescans is not None:
            return Layout.of({}), 0
        spots = spot_checks(
            self.analysis, self.cost_model, self.uniform_scans, self.scannable, self._avoided(), count
        )
        return spots, self.cost_model.spent(self.cost_model.regions(spots))

    def layout(self, chooser: Chooser, allowance: float, settings: Settings) -> tuple[Layout, list[str]]:
        """Return a layout, and notes for the user.

        It is the uniform scan that was asked for, if that fits. Else it is the chooser's, unless the user
        has steered nothing and a uniform scan is better.
        """
        notes = []
        if settings.uniform is not None:
            asked = self._option_named(settings.uniform)
            if fits(self.uniform_scans[asked].spent, allowance):
                return self.chooser.everywhere(asked), []
            percent = self.cost_model.percent(self.uniform_scans[asked].spent)
            notes.append(
                f"Scanning all tissue in {settings.uniform} needs a budget of {percent:.3g}%, "
                "so the policy chose the regions."
            )
        targeted = chooser.choose(allowance)
        if settings.is_steered or self.constraints.always is not None:
            return targeted, notes
        best_option = self._best_uniform(allowance)
        if best_option is None:
            return targeted, notes
        uniform_scan = self.uniform_scans[best_option]
        uniform = self.chooser.everywhere(best_option)
        penalty = self.cost_model.setup_penalty
        uniform_worth = uniform_scan.worth - penalty.of(uniform)
        targeted_worth = self.expected(self.cost_model.regions(targeted))[WORTH] - penalty.of(targeted)
        if uniform_worth < targeted_worth * (1 - OPTIMISM_MARGIN):
            return targeted, notes
        notes.append(
            f"The best plan known is to scan all tissue with {uniform_scan.label}. "
            "Moving a threshold gives the plan that the thresholds steer."
        )
        return uniform, notes

    def forecast(self, plan: Plan, allowance: float) -> Forecast:
        totals = self.expected(plan.regions, plan.scans)
        better_uniform = self._better_uniform(totals, allowance)
        spent, curve = self.curve
        if plan.regions.rounds.any():
            # The survey cannot foresee what adapting gains, so later rounds count at least as one large one.
            plan_spends = self.cost_model.spent(plan.regions)
            in_one_round = [np.interp(plan_spends, spent, gains) for gains in curve]
            totals = np.maximum(totals, in_one_round)
        return Forecast(
            accuracy=self.gains.accuracy,
            certainty=self.current.fractions["C"],
            accuracy_gain=float(totals[ACCURACY]) / self._tissue_pixels,
            certainty_gain=float(totals[CERTAINTY]) / self._tissue_pixels,
            error=self.analysis.model.card.modes[self.analysis.survey.start].forecast_error,
            better_uniform=better_uniform,
            percents=100 * spent / self.cost_model.full,
            accuracy_gains=curve[ACCURACY] / self._tissue_pixels,
            certainty_gains=curve[CERTAINTY] / self._tissue_pixels,
        )

    def _better_uniform(self, totals: Array, allowance: float) -> UniformScan | None:
        """Return the best uniform scan that fits, if it beats a plan with these gains of each kind."""
        best_option = self._best_uniform(allowance)
        if best_option is None:
            return None
        scan = self.uniform_scans[best_option]
        planned = (float(totals[WORTH]), float(totals[ACCURACY]))
        return scan if beats((scan.worth, scan.accuracy), planned, weighted=self._weighted) else None

    def expected(self, regions: Regions, scans: Mapping[int, Mode] | None = None) -> Array:
        """Return the gain of each kind, in pixels. A tile that several rounds scan counts their best."""
        height, width = self.analysis.shape
        kept_rows, kept_cols = self.kept
        rows = np.arange(height)[kept_rows]
        cols = np.arange(width)[kept_cols]
        modes = scans or self.cost_model.modes
        option_by_name = {
            self.cost_model.modes[option.mode].name: position for position, option in enumerate(self._options)
        }
        best = np.zeros((3, len(rows), len(cols)), np.float32)
        for number, in_round in enumerate(regions.by_round()):
            planned = np.where(self.scannable[self.kept], in_round.at(rows, cols), np.uint8(0))
            for key in np.unique(in_round.modes[in_round.modes > 0]).tolist():
                option = option_by_name.get(modes[key].name)
                if option is None:
                    continue
                down, across = np.nonzero(planned == key)
                gains = self._sample_gains(option, down, across)
                if number == 0:
                    best[:, down, across] = gains
                else:
                    is_better = gains[WORTH] > best[WORTH, down, across]
                    best[:, down[is_better], across[is_better]] = gains[:, is_better]
        return np.asarray(best.sum(axis=(1, 2), dtype=float))

    def _sample_gains(self, option: int, rows: Array, cols: Array) -> Array:
        """Return the (kind, pixel) gains of these kept pixels. Each has an equal share of its tile's."""
        grid = self._options[option].grid
        sampled = self.gains.sampled(grid)
        tiles = sampled.row_of[rows], sampled.col_of[cols]
        return np.asarray(self._unsteered_gains(option)[:, *tiles] / self._sample_counts[grid][tiles])

    @cached_property
    def curve(self) -> tuple[Array, Array]:
        """Rising costs, and the (kind, point) gains that they buy, in pixels."""
        return self.chooser.curve(self.gains.tiles)

    @cached_property
    def uniform_scans(self) -> list[UniformScan]:
        """The forecast for scanning all tissue in each option."""
        uniform_scans = []
        for position, option in enumerate(self._options):
            mode = self.cost_model.modes[option.mode]
            spent = self.chooser.spent_everywhere(position)
            open_gains = self._unsteered_gains(position) * self._open[position]
            worth, accuracy, _ = open_gains.sum(axis=(1, 2), dtype=float).tolist()
            accuracy_gain = accuracy / self._tissue_pixels
            uniform_scans.append(UniformScan(mode.name, mode.label, spent, worth, accuracy, accuracy_gain))
        return uniform_scans

    def uniform_scan(self, name: str) -> UniformScan:
        return self.uniform_scans[self._option_named(name)]

    def worth(self, shares: Mapping[TileGrid, Array]) -> list[Array]:
        """Return each option's worth by tile under `gain`, given the share of a tile's gain that counts."""
        worths = []
        for option, counts in enumerate(self.tile_counts):
            expected = self.gains.tiles[option][WORTH] * shares[counts.grid]
            if self.cost_model.parts == "tiles":
                expected = counts.steadied(expected)
            worths.append(self._constrained(option, expected - counts.area * self.least_gain(option)))
        return worths

    def _paper_worth(self, thresholds: Thresholds) -> list[Array]:
        """Return each option's worth by tile under one of Oh's policies, which use only the richest mode."""
        if not self._options:
            return []
        if thresholds == self.current.survey.thresholds:
            categories = self.current.categories
        else:
            categories = self.current.categorised(thresholds)
        worths = [np.zeros(option.grid.shape, np.float32) for option in self._options]
        richest = len(self._options) - 1
        worth = self.tile_counts[richest].paper_worth(self.policy, categories)
        worths[richest] = self._constrained(richest, worth)
        return worths

    def _constrained(self, option: int, worth: Array) -> Array:
        """Return the worth, raised on tiles painted 'always re-scan' and zero on those that are not open."""
        if self.constraints.always is not None:
            counts = self.tile_counts[option]
            worth = worth + INSISTED * counts.area * counts.insisted
        return np.asarray(worth * self._open[option])

    def least_gain(self, option: int) -> float:
        """Return the gain for one pixel below which a scan in this option does not help."""
        share_of_hi = self._options[option].pixel_cost / self.cost_model.hi_cost
        return _LEAST_GAIN + _LEAST_GAIN_FOR_HI_COST * share_of_hi

    def steered(self, thresholds: Thresholds) -> list[Array]:
        """Return each option's worth by tile, under the policy and these thresholds."""
        if self.policy != "gain":
            return self._paper_worth(thresholds)
        return self.worth(self.counted(thresholds, certain_share(self.analysis, thresholds.au)))

    def counted(self, thresholds: Thresholds, share: float) -> dict[TileGrid, Array]:
        """Return the share of each tile's gain that counts. `share` is that of a pixel that is not UAR."""
        shares = counted_shares(self.current, thresholds, share, *self.kept)
        return {grid: self.gains.by_tile(grid, shares) for grid in self._counts}

    def _unsteered_gains(self, option: int) -> Array:
        """Return an option's (kind, row, col) gains, whatever τ_AU is.

        Worth counts on familiar tissue only, and beyond the least gain.
        """
        gains = self.gains.tiles[option].copy()
        gains[WORTH] *= self._familiar_shares[self._options[option].grid]
        gains[WORTH] -= self.tile_counts[option].area * self.least_gain(option)
        return gains

    @cached_property
    def _familiar_shares(self) -> dict[TileGrid, Array]:
        return self.counted(self.current.survey.thresholds, 1)

    @cached_property
    def _sample_counts(self) -> dict[TileGrid, Array]:
        """How many of each tile's kept pixels may be scanned."""
        return {grid: self.gains.sampled(grid).sum(self.scannable[self.kept]) for grid in self._counts}

    @cached_property
    def _tissue_pixels(self) -> int:
        return max(1, int(np.count_nonzero(self.analysis.tissue)))

    @cached_property
    def _open(self) -> list[Array]:
        """For each option, the tiles with something left to scan. A frame must not touch 'never re-scan'."""
        is_open = {grid: counts.area > 0 for grid, counts in self._counts.items()}
        if self.cost_model.timed and self.constraints.never is not None:
            for grid in is_open:
                is_open[grid] &= grid.sum(self.constraints.never) == 0
        if self.current.rescans is None:
            return [is_open[option.grid] for option in self._options]
        # A pixel that may not be scanned counts as held at the finest scale, so it asks for nothing.
        held = np.where(self.scannable, self.current.held(), np.uint8(255))
        coarsest_held = {grid: np.stack([grid.min(band) for band in held]) for grid in self._counts}
        open_by_option = []
        for option in self._options:
            scales = np.array(scales_in(self.cost_model.modes[option.mode], self.analysis.model.hi.bands))
            adds_something = (coarsest_held[option.grid] < scales[:, None, None]).any(axis=0)
            open_by_option.append(is_open[option.grid] & adds_something)
        return open_by_option

    def _chooser(self, progress: Progress) -> Chooser:
        worth = self.steered(self.current.survey.thresholds)
        # Only the picker of frames can do without any options.
        if self.cost_model.parts == "frames" or not self._options:
            return FramePicker(self.cost_model, worth, self._open, progress)
        if self.cost_model.parts == "tiles":
            return TilePicker(self._options, worth, self.scannable, self.tile_counts[0].area, self._open)
        return RegionPicker.over(self.cost_model, np.stack(worth), self.scannable, self._avoided())

    def _avoided(self) -> Array | None:
        """Return a mask of what a person ruled out, or None if there is nothing.

        It is widened to whole cells, except where they also insisted on some of the cell.
        """
        masks = [mask for mask in (self.constraints.never, self.constraints.excluded) if mask is not None]
        if not masks:
            return None
        counts = self.tile_counts[0]
        ruled_out = np.logical_or.reduce(masks)
        avoided_cells = (counts.grid.sum(ruled_out) > 0) & ~counts.insisted
        return np.asarray(ruled_out | counts.grid.spread(avoided_cells))

    def _best_uniform(self, allowance: float) -> int | None:
        """Return the option of the uniform scan of most worth that fits, if any gains."""
        scans = self.uniform_scans
        fitting = [
            option for option, scan in enumerate(scans) if fits(scan.spent, allowance) and scan.worth > 0
        ]
        return max(fitting, key=lambda option: scans[option].worth, default=None)

    def _option_named(self, name: str) -> int:
        mode = mode_named(self.cost_model.modes, name)
        offered = [option.mode for option in self._options]
        if mode not in offered:
            raise FinegrainError(
                f"The mode {self.cost_model.modes[mode].name} is not on offer: the survey holds it, or the "
                "profile lacks it."
            )
        return offered.index(mode)
