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

_LEAST_GAIN = 0.002
_LEAST_GAIN_FOR_HI_COST = 0.02


@dataclass(frozen=True, eq=False)
class Plan:
    modes: Array  # LI grid: the key of each pixel's scan, in its last round; 0 for no re-scan
    regions: Regions
    scans: Mapping[int, Mode]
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
        seed = (settings.seed, int(self.analysis.survey.digest, 16)) if self.policy == "random" else ()
        self._counts = {
            grid: TileCounts(grid, current, self.scannable, constraints.always, seed)
            for grid in {option.grid for option in self._options}
        }
        self.tile_counts = [self._counts[option.grid] for option in self._options]
        self.kept = gains.sampled(TileGrid(self.analysis.shape, (1, 1))).kept  # the pixels that judge a tile
        self.chooser = self._chooser(progress)

    def plan(self, allowance: float, settings: Settings) -> Plan:
        spots, for_spots = self.spot_checks(settings.spot_checks)
        if not fits(for_spots, allowance):
            spots, for_spots = self.spot_checks(0)
        layout, notes = self.layout(self.chooser, max(0, allowance - for_spots), settings)
        regions = self.cost_model.regions(with_spot_checks(layout, spots))
        modes = regions.raster(self.analysis.shape)
        always = self.constraints.always
        if not self._options:
            notes.append("The survey already holds every mode on offer, so there is nothing to re-scan.")
        elif always is not None and (always & self.scannable & (modes == 0)).any():
            notes.append("The budget does not cover all that is painted 'always re-scan'. Raise it.")
        elif self.cost_model.timed and not len(regions) and allowance > 0 and len(self.chooser.demand()[0]):
            notes.append("The budget is too small for the set-up and one frame. Raise it.")
        scans = {key: self.cost_model.modes[key] for key in np.unique(regions.modes).tolist()}
        return Plan(modes, regions, scans, tuple(notes))

    def spot_checks(self, count: int) -> tuple[Layout, float]:
        """And what they spend. Once anything has been re-scanned, that is the check."""
        if not count or self.current.rescans is not None:
            return Layout.of({}), 0
        spots = spot_checks(
            self.analysis, self.cost_model, self.uniform_scans, self.scannable, self._avoided(), count
        )
        return spots, self.cost_model.spent(self.cost_model.regions(spots))

    def layout(self, chooser: Chooser, allowance: float, settings: Settings) -> tuple[Layout, list[str]]:
        """The uniform scan that was asked for; else the chooser's, unless a uniform one is better."""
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
        layout = chooser.choose(allowance)
        best = self._best_uniform(allowance)
        if best is None or settings.is_steered or self.constraints.always is not None:
            return layout, notes
        uniform = self.chooser.everywhere(best)
        setup_penalty = self.cost_model.setup_penalty
        targeted = self.expected(self.cost_model.regions(layout))[WORTH] - setup_penalty.of(layout)
        if self.uniform_scans[best].worth - setup_penalty.of(uniform) < targeted * (1 - OPTIMISM_MARGIN):
            return layout, notes
        return uniform, [
            *notes,
            f"The best plan known is to scan all tissue with {self.uniform_scans[best].label}. "
            "Moving a threshold gives the plan that the thresholds steer.",
        ]

    def forecast(self, plan: Plan, allowance: float) -> Forecast:
        totals = self.expected(plan.regions, plan.scans)
        best = self._best_uniform(allowance)
        uniform = None if best is None else self.uniform_scans[best]
        if uniform and not beats(
            (uniform.worth, uniform.accuracy), totals[:2].tolist(), weighted=self._weighted
        ):
            uniform = None
        spent, curve = self.curve
        if plan.regions.rounds.any():  # the survey cannot foresee what adapting gains
            in_one_round = [np.interp(self.cost_model.spent(plan.regions), spent, own) for own in curve]
            totals = np.maximum(totals, in_one_round)
        return Forecast(
            self.gains.accuracy,
            self.current.fractions["C"],
            float(totals[ACCURACY]) / self._pixels,
            float(totals[CERTAINTY]) / self._pixels,
            self.analysis.model.card.modes[self.analysis.survey.start].forecast_error,
            uniform,
            100 * spent / self.cost_model.full,
            curve[ACCURACY] / self._pixels,
            curve[CERTAINTY] / self._pixels,
        )

    def expected(self, regions: Regions, scans: Mapping[int, Mode] | None = None) -> Array:
        """The gain of each kind, in pixels. A tile that several rounds scan counts the best of them."""
        rows, cols = (np.arange(size)[own] for size, own in zip(self.analysis.shape, self.kept, strict=True))
        names = {self.cost_model.modes[option.mode].name: k for k, option in enumerate(self._options)}
        best = np.zeros((3, len(rows), len(cols)), np.float32)
        for own in regions.by_round():
            planned = np.where(self.scannable[self.kept], own.at(rows, cols), np.uint8(0))
            for key in np.unique(own.modes[own.modes > 0]).tolist():
                mode = (scans or self.cost_model.modes)[key]
                if (k := names.get(mode.name)) is None:
                    continue
                grid = self.gains.sampled(self._options[k].grid)
                (down, across) = np.nonzero(planned == key)
                tiles = grid.row_of[down], grid.col_of[across]
                found = self._gains(k)[:, *tiles] / self._samples[self._options[k].grid][tiles]
                better = found[WORTH] > best[WORTH, down, across] if own.rounds[0] else slice(None)
                best[:, down[better], across[better]] = found[:, better]
        return np.asarray(best.sum(axis=(1, 2), dtype=float))

    @cached_property
    def curve(self) -> tuple[Array, Array]:
        return self.chooser.curve(self.gains.tiles)

    @cached_property
    def uniform_scans(self) -> list[UniformScan]:
        uniform_scans = []
        for k, option in enumerate(self._options):
            mode = self.cost_model.modes[option.mode]
            spent = self.chooser.spent_everywhere(k)
            worth, accuracy, _ = (self._gains(k) * self._open[k]).sum(axis=(1, 2), dtype=float).tolist()
            uniform_scans.append(
                UniformScan(mode.name, mode.label, spent, worth, accuracy, accuracy / self._pixels)
            )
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
        """For one pixel. Below it, more scanning does not help."""
        share_of_hi = self._options[option].pixel_cost / self.cost_model.hi_cost
        return _LEAST_GAIN + _LEAST_GAIN_FOR_HI_COST * share_of_hi

    def steered(self, thresholds: Thresholds) -> list[Array]:
        if self.policy != "gain":
            return self._paper_worth(thresholds)
        return self.worth(self.counted(thresholds, certain_share(self.analysis, thresholds.au)))

    def counted(self, thresholds: Thresholds, share: float) -> dict[TileGrid, Array]:
        """The share of each tile's gain that counts."""
        shares = counted_shares(self.current, thresholds, share, *self.kept)
        return {grid: self.gains.by_tile(grid, shares) for grid in self._counts}

    def _gains(self, k: int) -> Array:
        """Whatever τ_AU is. Worth counts on familiar tissue only, and beyond the least gain."""
        gains = self.gains.tiles[k].copy()
        gains[WORTH] *= self._familiar[self._options[k].grid]
        gains[WORTH] -= self.tile_counts[k].area * self.least_gain(k)
        return gains

    @cached_property
    def _familiar(self) -> dict[TileGrid, Array]:
        return self.counted(self.current.survey.thresholds, 1)

    @cached_property
    def _samples(self) -> dict[TileGrid, Array]:
        return {grid: self.gains.sampled(grid).sum(self.scannable[self.kept]) for grid in self._counts}

    @cached_property
    def _pixels(self) -> int:
        return max(1, int(np.count_nonzero(self.analysis.tissue)))

    @cached_property
    def _open(self) -> list[Array]:
        """For each option, the tiles with something left to scan. A frame must not touch 'never re-scan'."""
        never = self.constraints.never if self.cost_model.timed else None
        is_open = {grid: counts.area > 0 for grid, counts in self._counts.items()}
        if never is not None:
            is_open = {grid: own & (grid.sum(never) == 0) for grid, own in is_open.items()}
        if self.current.rescans is None:
            return [is_open[option.grid] for option in self._options]
        held = np.where(self.scannable, self.current.held(), np.uint8(255))
        coarsest = {grid: np.stack([255 - grid.max(255 - band) for band in held]) for grid in self._counts}
        scales = (
            scales_in(self.cost_model.modes[o.mode], self.analysis.model.hi.bands) for o in self._options
        )
        return [
            is_open[option.grid] & (coarsest[option.grid] < np.array(own)[:, None, None]).any(axis=0)
            for option, own in zip(self._options, scales, strict=True)
        ]

    def _chooser(self, progress: Progress) -> Chooser:
        worth = self.steered(self.current.survey.thresholds)
        if self.cost_model.parts == "regions" and self._options:
            return RegionPicker.over(self.cost_model, np.stack(worth), self.scannable, self._avoided())
        if self.cost_model.parts == "tiles" and self._options:
            return TilePicker(self._options, worth, self.scannable, self.tile_counts[0].area, self._open)
        return FramePicker(self.cost_model, worth, self._open, progress)

    def _avoided(self) -> Array | None:
        """Whole cells around what a person ruled out, unless they also insisted on some of that cell."""
        marked_pixels = [
            each for each in (self.constraints.never, self.constraints.excluded) if each is not None
        ]
        if not marked_pixels:
            return None
        counts = self.tile_counts[0]
        ruled_out = np.logical_or.reduce(marked_pixels)
        return np.asarray(ruled_out | counts.grid.spread((counts.grid.sum(ruled_out) > 0) & ~counts.insisted))

    def _best_uniform(self, allowance: float) -> int | None:
        scans = self.uniform_scans
        within = [k for k, scan in enumerate(scans) if fits(scan.spent, allowance) and scan.worth > 0]
        return max(within, key=lambda k: scans[k].worth, default=None)

    def _option_named(self, name: str) -> int:
        mode = mode_named(self.cost_model.modes, name)
        offered = [option.mode for option in self._options]
        if mode not in offered:
            raise FinegrainError(
                f"The mode {self.cost_model.modes[mode].name} is not on offer: the survey holds it, or the "
                "profile lacks it."
            )
        return offered.index(mode)
