"""One plan for the whole slide, in the order in which the operator scans it."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..report.measures import Summary
from ..rescan.rounds import parse_identifier

_TEXT_COLUMNS = ("region", "bands", "mode")


class PlannedCore(NamedTuple):
    name: str
    folder: Path
    summary: Summary
    place: tuple[int, int]  # on the array


def slide_plan(cores: Sequence[PlannedCore]) -> list[dict[str, Any]]:
    """Grouped by round and mode, and there and back along the array's rows. A mode is set up once a round.

    Beside the columns of plan.csv, each region has `later` and `is_back`.
    """

    def along_the_rows(core: PlannedCore) -> tuple[int, int]:
        row, col = core.place
        return row, -col if row % 2 else col

    regions = [region for core in sorted(cores, key=along_the_rows) for region in _regions(core)]
    regions.sort(key=lambda region: (region["later"], -region["pixel_um"], region["mode"]))
    setups = {mode: own for core in cores for mode, own in _setups(core).items()}
    waiting = {(region["later"], region["mode"]) for region in regions}
    for region in sorted(regions, key=lambda region: region["is_back"]):
        if "minutes" in region and (run := (region["later"], region["mode"])) in waiting:
            region["minutes"] += setups.get(region["mode"], 0)
            waiting.remove(run)
    return regions


def _setups(core: PlannedCore) -> dict[str, float]:
    return dict(core.summary.get("setup_minutes", {}))  # format 1 did not keep them


def _regions(core: PlannedCore) -> list[dict[str, Any]]:
    """With no time for set-up."""
    regions = []
    runs = set()
    paid = {} if core.summary["settings"].get("shares_setup") else _setups(core)
    returned = _rows(core.folder / "rescans.csv") if core.summary["rescans"] else []
    to_do = {row["region"] for row in returned if row["status"] in ("outstanding", "repeat")}
    for row in _rows(core.folder / "plan.csv"):
        region: dict[str, Any] = {"core": core.name}
        region |= {name: text if name in _TEXT_COLUMNS else float(text) for name, text in row.items()}
        identifier = parse_identifier(row["region"])  # format 1 has no round column
        region["round"] = identifier[1] if identifier else 1
        region["later"] = region["round"] - core.summary["round"]
        region["is_back"] = bool(returned) and row["region"] not in to_do
        if "minutes" in region and (run := (region["round"], region["mode"])) not in runs:
            region["minutes"] -= paid.get(region["mode"], 0)
            runs.add(run)
        regions.append(region)
    return regions


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
