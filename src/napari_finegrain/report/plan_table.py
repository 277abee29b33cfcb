"""A round as the rows of plan.csv."""

from pathlib import Path
from typing import Any

from ..core.arrays import Array
from ..core.bands import band_names
from ..io.sheets import write_table
from ..rescan.rounds import Round
from ..scan.stack import Stack

type PlanColumns = dict[str, list[Any]]
type PlanRow = dict[str, Any]


def plan_columns(planned: Round, survey: Stack) -> PlanColumns:
    corners = planned.boxes_um[:, :2]
    sizes = planned.boxes_um[:, 2:] - corners
    stage = planned.stage(survey)
    keys = planned.regions.modes.tolist()
    bands = {key: band_names(scan.bands, ";") for key, scan in planned.scans.items()}
    columns = {
        "region": planned.identifiers(),
        **_x_and_y("{}_um", corners + survey.corner_um),
        "width_um": sizes[:, 1].round(6).tolist(),
        "height_um": sizes[:, 0].round(6).tolist(),
        "pixel_um": [planned.scans[key].pixel_um for key in keys],
        "bands": [bands[key] for key in keys],
        "mode": [planned.scans[key].mode_name for key in keys],
        "cost": planned.regions.costs.tolist(),
    }
    if planned.directions:  # Only a plan for an instrument has them, and minutes.
        columns["minutes"] = planned.regions.minutes.tolist()
    columns |= _x_and_y("stage_{}_um", stage.to_stage(corners))
    columns |= _x_and_y("stage_centre_{}_um", stage.to_stage(corners + sizes / 2))
    return columns | {"round": planned.sheet_numbers}


def _x_and_y(heading: str, points: Array) -> PlanColumns:
    y, x = (points.round(6) + 0.0).T.tolist()  # Adding zero turns -0.0 into 0.0.
    return {heading.format("x"): x, heading.format("y"): y}


def rows_of(columns: PlanColumns) -> list[PlanRow]:
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def write_plan_csv(path: Path, columns: PlanColumns) -> None:
    write_table(path, list(columns), zip(*columns.values(), strict=True))
