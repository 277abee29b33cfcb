"""A quick likeness of the plan, for while a slider is dragged. It is never saved."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ..core.arrays import Array
from ..uncertainty.thresholds import Category, Thresholds
from .costs import fits, mode_named
from .large_regions import RegionPicker
from .planner import Planner
from .policies import certain_share, may_scan
from .ranking import Ranking
from .settings import Settings, thresholds_for

_SAMPLED_TILES = 1500
_MOST_CELLS = 256
_MOST_STEERED_PIXELS = 2**21

Source = Callable[[slice, slice], Array]  # the modes of the LI pixels in these rows and columns
Counted = Callable[[tuple[slice, slice]], Array]  # the share of these tiles' worth that counts


class RegionPreview:
    """The planner's own search, on coarser cells for a large stack."""

    def __init__(self, planner: Planner, picker: RegionPicker) -> None:
        self._planner = planner
        self._picker = picker

    def source(self, settings: Settings, allowance: float) -> Source:
        planner = self._planner
        worth = planner.steered(thresholds_for(planner.analysis, settings))
        layout, _ = planner.layout(self._picker.coarsened(np.stack(worth), _MOST_CELLS), allowance, settings)
        regions = planner.cost_model.regions(layout)
        all_rows, all_cols = (np.arange(size) for size in planner.analysis.shape)
        return lambda rows, cols: regions.at(all_rows[rows], all_cols[cols])


def preview_of(planner: Planner) -> RegionPreview | TilePreview | None:
    if isinstance(planner.chooser, RegionPicker):
        return RegionPreview(planner, planner.chooser)
    is_too_slow = planner.policy == "gain" and planner.gains.stakes.size > _MOST_STEERED_PIXELS
    return TilePreview(planner) if planner.tile_counts and not is_too_slow else None


class TilePreview:
    """Only for what is in view, at a price on cost that is estimated from a sample of the tiles."""

    def __init__(self, planner: Planner) -> None:
        current = planner.current
        scan_options = planner.cost_model.scan_options
        self._policy = planner.policy
        self._scannable = planner.scannable
        counts = min(planner.tile_counts, key=lambda each: each.grid.side)
        self._grid = counts.grid
        self._area = counts.area
        self._insisted = counts.insisted
        self._total_area = float(self._area.sum())
        firsts = (
            np.searchsorted(self._grid.row_of, range(self._grid.shape[0])),
            np.searchsorted(self._grid.col_of, range(self._grid.shape[1])),
        )
        self._planner = planner
        worths = planner.worth(None)
        used = [k for k, worth in enumerate(worths) if (worth > 0).any()]
        self._modes = [scan_options[k].mode for k in used]
        self._costs = [scan_options[k].price for k in used]
        self._least = [planner.least_gain(k) if self._policy == "gain" else 0 for k in used]
        self._worth = [  # for one pixel, on the finest of the options' grids
            scan_options[k]
            .grid.spread(worths[k] / np.maximum(planner.tile_counts[k].area, 1), *firsts)
            .astype(np.float32)
            for k in used
        ]
        # A tile has an uncertain pixel if its most doubtful one is uncertain, so one number serves any τ_AU.
        candidates = self._scannable if self._policy == "max-au" else self._scannable & current.resolvable()
        if not current.survey.thresholds.accept_flagged and self._policy != "max-au":
            candidates = candidates & ~current.analysis.flagged
        self._peak_au = self._grid.max(np.where(candidates, current.au, np.float32("nan")))
        self._lowest = [
            -self._grid.max(np.where(candidates, -score, np.float32("nan")))
            for score in (current.eu, current.drue)
        ]

    def source(self, settings: Settings, allowance: float) -> Source:
        planner = self._planner
        if settings.uniform and fits(planner.uniform_scan(settings.uniform).spent, allowance):
            mode = np.uint8(mode_named(planner.cost_model.modes, settings.uniform))
            return lambda rows, cols: self._scannable[rows, cols] * mode
        thresholds = thresholds_for(planner.analysis, settings)
        counted: Counted = partial(self._allowed, thresholds)
        if self._policy == "gain":
            shares = planner.counted(thresholds, certain_share(planner.analysis, thresholds.au))[self._grid]
            counted = np.maximum(shares, self._insisted).__getitem__
        return partial(self._modes_at, counted, self._price(counted, allowance))

    def _price(self, counted_in: Counted, allowance: float) -> float:
        step = math.ceil(math.sqrt(self._area.size / _SAMPLED_TILES))
        sample = slice(None, None, step), slice(None, None, step)
        area = self._area[sample]
        counted = counted_in(sample)
        ranking = Ranking(
            [self._counted_worth(k, sample, counted) * area for k in range(len(self._worth))],
            self._costs,
            area,
            counted > 0,
        )
        return ranking.price(allowance * float(area.sum()) / max(1.0, self._total_area))

    def _modes_at(self, counted_in: Counted, price: float, rows: slice, cols: slice) -> Array:
        tile_rows = self._grid.row_of[rows]
        tile_cols = self._grid.col_of[cols]
        if not len(tile_rows) * len(tile_cols):
            return np.zeros((len(tile_rows), len(tile_cols)), np.uint8)
        steps = (
            max(1, int((span.step or 1) / side))
            for span, side in zip((rows, cols), self._grid.side, strict=True)
        )
        down, across = (
            slice(own[0], own[-1] + 1, step) for own, step in zip((tile_rows, tile_cols), steps, strict=True)
        )
        counted = counted_in((down, across))
        best = np.zeros(counted.shape, np.float32)
        chosen = np.zeros(counted.shape, np.uint8)
        for k, (mode, cost) in enumerate(zip(self._modes, self._costs, strict=True)):
            net = self._counted_worth(k, (down, across), counted) - np.float32(price * cost)
            np.copyto(chosen, mode, where=net > best)
            np.maximum(best, net, out=best)
        chosen = chosen.take((tile_cols - across.start) // across.step, axis=1)
        return np.asarray(
            chosen.take((tile_rows - down.start) // down.step, axis=0) * self._scannable[rows, cols]
        )

    def _counted_worth(self, k: int, tiles: tuple[slice, slice], counted: Array) -> Array:
        return np.asarray((self._worth[k][tiles] + self._least[k]) * counted - self._least[k])

    def _allowed(self, thresholds: Thresholds, tiles: tuple[slice, ...]) -> Array:
        tissue = self._area[tiles] > 0
        eu, drue = (each[tiles] for each in self._lowest)
        in_doubt = thresholds.categorise(eu, self._peak_au[tiles], drue, tissue) == Category.UAR.value
        return np.asarray(may_scan(self._policy, tissue, in_doubt, in_doubt) | self._insisted[tiles])
