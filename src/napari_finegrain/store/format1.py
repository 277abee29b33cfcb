"""Review folders of format version 1, read as today's. Nothing is written until the review is saved."""

from collections.abc import Sequence
from typing import Any

from ..core.modes import Mode


def upgraded_summary(summary: dict[str, Any]) -> dict[str, Any]:
    """It keeps its `format_version`, by which the rounds are upgraded in turn."""
    current = {name: summary[name] for name in ("fractions", "category_areas_mm2")}
    pathologist = summary["pathologist"] | {"disputed": [], "history": []}
    rounds = {"planned": 1, "earlier": 0, "left": 0, "earlier_percent_of_hi": 0}
    margins = {"points": None, "why_none": "release 0.1.0 saved none"}
    added = {"current": current | {"after": None}, "pathologist": pathologist, "rounds": rounds}
    return (
        summary
        | added
        | {"share_margins": margins, "unjudged": {name: summary["fractions"][name] for name in ("UAI", "UE")}}
    )


def upgraded_rounds(
    entries: list[dict[str, Any]], modes: Sequence[Mode], summary: dict[str, Any]
) -> list[dict[str, Any]]:
    """Version 1 named a round's modes by their place in the folder's model, and stored no empty plan."""
    upgraded = []
    common = {"grid_um": summary["input"]["pixel_um"], "notes": []}
    for entry in entries:
        scans = {}
        for k, bands in entry["bands"].items():
            mode = modes[int(k)]
            scans[k] = {
                "mode_name": mode.name,
                "label": mode.label,
                "bands": bands,
                "pixel_um": mode.pixel_um,
            }
        upgraded.append(entry | common | {"scans": scans})
    if not summary["regions"]:
        empty: dict[str, Any] = {
            "number": summary["round"],
            "tag": "",
            "scans": {},
            "landmarks": [],
            "directions": None,
        }
        upgraded.append(empty | common)
    return upgraded
