"""A quick likeness of the plan, for while a slider is dragged. It is worked out only for what is in view,
at a price on cost that is estimated from a sample of the tiles. It is never saved."""

import math

import numpy as np

from ..core.arrays import Array
from ..uncertainty.thresholds import Category, Thresholds
from .planner import Planner
from .policies import may_scan
from .ranking import Ranking

_SAMPLED_TILES = 1500


class PlanPreview:
    def __init__(self, planner: Planner) -> None:
        current, scan_options = planner.current, planner.cost_model.scan_options
        self._policy, self._scannable = planner.policy, planner.scannable
        counts = min(planner.tile_counts, key=lambda each: each.grid.side)
        self._grid, self._area, self._insisted = counts.grid, counts.area, counts.insisted
        self._total_area = float(self._area.sum())
        firsts = (
            np.searchsorted(self._grid.row_of, range(self._grid.shape[0])),
            np.searchsorted(self._grid.col_of, range(self._grid.shape[1])),
        )
        used = [k for k, worth in enumerate(planner.worth) if (worth > 0).any()]
        self._modes = [scan_options[k].mode for k in used]
        self._costs = [
            scan_options[k].frame_minutes / math.prod(scan_options[k].grid.side) or scan_options[k].pixel_cost
            for k in used
        ]
        self._worth = [  # for one pixel, on the finest of the options' grids
            scan_options[k]
            .grid.spread(planner.worth[k] / np.maximum(planner.tile_counts[k].area, 1), *firsts)
            .astype(np.float32)
            for k in used
        ]
        # A tile has an uncertain pixel if its most doubtful one is uncertain, so one number serves any τ_AU.
        candidates = self._scannable if self._policy == "max-au" else self._scannable & current.resolvable()
        if not current.survey.thresholds.accept_flagged and self._policy != "max-au":
            candidates = candidates & ~current.analysis.flagged
        self._flagged = 2 * self._grid.sum(self._scannable & current.analysis.flagged) > self._area
        self._peak_au = self._grid.max(np.where(candidates, current.au, np.float32("nan")))
        self._lowest, self._typical = [], []
        for score in (current.eu, current.drue):
            self._lowest.append(-self._grid.max(np.where(candidates, -score, np.float32("nan"))))
            total = self._grid.sum(np.where(self._scannable, score, np.float32(0)))
            self._typical.append(total / np.maximum(self._area, 1))

    def price(self, thresholds: Thresholds, allowance: float) -> float:
        step = math.ceil(math.sqrt(self._area.size / _SAMPLED_TILES))
        sample = (slice(None, None, step),) * 2
        area = self._area[sample]
        ranking = Ranking(
            [worth[sample] * area for worth in self._worth],
            self._costs,
            area,
            self._allowed(thresholds, sample),
        )
        return ranking.price(allowance * float(area.sum()) / max(1.0, self._total_area))

    def modes(self, thresholds: Thresholds, price: float, rows: slice, cols: slice) -> Array:
        """Of the LI pixels in these rows and columns."""
        tile_rows, tile_cols = self._grid.row_of[rows], self._grid.col_of[cols]
        if not len(tile_rows) * len(tile_cols):
            return np.zeros((len(tile_rows), len(tile_cols)), np.uint8)
        steps = (
            max(1, int((span.step or 1) / side))
            for span, side in zip((rows, cols), self._grid.side, strict=True)
        )
        down, across = (
            slice(own[0], own[-1] + 1, step) for own, step in zip((tile_rows, tile_cols), steps, strict=True)
        )
        allowed = self._allowed(thresholds, (down, across))
        best = np.zeros(allowed.shape, np.float32)
        chosen = np.zeros(allowed.shape, np.uint8)
        for mode, worth, cost in zip(self._modes, self._worth, self._costs, strict=True):
            net = worth[down, across] - np.float32(price * cost)
            np.copyto(chosen, mode, where=net > best)
            np.maximum(best, net, out=best)
        chosen *= allowed
        chosen = chosen.take((tile_cols - across.start) // across.step, axis=1)
        return np.asarray(
            chosen.take((tile_rows - down.start) // down.step, axis=0) * self._scannable[rows, cols]
        )

    def _allowed(self, thresholds: Thresholds, tiles: tuple[slice, ...]) -> Array:
        tissue = self._area[tiles] > 0
        eu, drue = (each[tiles] for each in self._lowest)
        in_doubt = thresholds.categorise(eu, self._peak_au[tiles], drue, tissue) == Category.UAR.value
        unfamiliar = thresholds.unfamiliar(*(each[tiles] for each in (*self._typical, self._flagged)))
        return np.asarray(
            may_scan(self._policy, tissue, in_doubt, in_doubt, unfamiliar) | self._insisted[tiles]
        )
