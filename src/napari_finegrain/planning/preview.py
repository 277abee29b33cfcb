"""A quick, rough plan, for while a slider is dragged. It is never saved."""

from dataclasses import dataclass

import numpy as np

from ..core.sources import Source
from .planner import Planner
from .settings import Settings, thresholds_for

_MOST_PIXELS = 2**20  # that are sorted again at each move of a slider


@dataclass(frozen=True, eq=False)
class PlanPreview:
    """The planner's own steps, with the quick form of its chooser."""

    planner: Planner

    def source(self, settings: Settings, allowance: float) -> Source:
        """Return the planned mode of each LI pixel, under these thresholds and this allowance."""
        planner = self.planner
        worth = planner.steered(thresholds_for(planner.analysis, settings))
        layout, _ = planner.layout(planner.chooser.quick_form(worth), allowance, settings)
        regions = planner.cost_model.regions(layout)
        height, width = planner.analysis.shape
        all_rows = np.arange(height)
        all_cols = np.arange(width)
        return lambda rows, cols: regions.at(all_rows[rows], all_cols[cols])


def preview_of(planner: Planner) -> PlanPreview | None:
    """Return None if there is nothing to plan, or if the stack is too large to follow a slider."""
    if not planner.cost_model.scan_options or not planner.chooser.has_quick_form:
        return None
    # The policy `gain` judges large tiles by a sample of their pixels. The papers' policies count them all.
    judged = planner.gains.stakes if planner.policy == "gain" else planner.scannable
    return PlanPreview(planner) if judged.size <= _MOST_PIXELS else None
