"""Every upgrade of stored data: what formats 1 and 2 wrote, as the JSON that today's format holds.

Nothing is written here. A folder takes today's format when it is next saved.
"""

import csv
import json
import re
from pathlib import Path
from typing import Any

from safetensors import safe_open

type Json = dict[str, Any]

_PLACEMENT = ("pixel_size_um", "origin_um", "origin_pixel", "stage_y_up", "stage_turn_degrees")


def model_card(card: Json, version: int) -> Json:
    """Format 1 scored a model of one patient on that same patient, so those scores are dropped."""
    if version > 1 or card["patients"] > 1:
        return card
    modes = [mode | {"f1": [None] * len(mode["f1"])} for mode in card["modes"]]
    return card | {"modes": modes, "held_out_cores": 0}


def core_record(folder: Path) -> Json:
    """Return the record that formats 1 and 2 kept inside summary.json."""
    old = _old_summary(folder)
    pathologist = _marks(old["pathologist"])
    unsaved = old.get("unsaved")  # Format 1 does not say what unsaved work started from.
    return {
        "format_version": old["format_version"],
        "core": old["core"],
        "patient": old["patient"],
        "settings": old["settings"],
        "model": old["model"],
        "model_file": old["model"]["file"],
        "input": old["input"],
        "hi": old["input"]["hi"],
        "marks": pathologist,
        "history": pathologist.get("history", []),
        "stain": old.get("stain"),
        "annotation": old.get("annotation"),
        "edited": old["edited"],
        "unsaved": unsaved and {"stain": "", **unsaved, "marks": _marks(unsaved["marks"])},
    }


def _marks(described: Json) -> Json:
    """Format 1 has its marks on the LI grid alone, and no disputes, added classes or record."""
    filled: Json = {"scales": {}, "added_classes": [], "record": [], "disputed": []} | described
    return filled | {"disputed": [_marks(dispute) for dispute in filled["disputed"]]}


def summary(folder: Path) -> Json:
    old = _old_summary(folder)
    no_margins = {"points": None, "why_none": "release 0.1.0 saved none"}
    margins = old.get("share_margins", no_margins)
    lacking = {
        "slide": "",
        "setup_minutes": {},
        "rounds": {"planned": 1, "earlier": 0, "left": 0, "earlier_percent_of_hi": 0},
        "current": {"after": None, **{name: old[name] for name in ("fractions", "category_areas_mm2")}},
        "unjudged": {name: old["fractions"][name] for name in ("UAI", "UE")},
        "agreement": None,
    }
    changed = {
        "core_excluded": old["pathologist"]["core_excluded"],
        "share_margins": margins | {"centre_offset": margins.get("lean")},
        "other_areas_mm2": {"flagged": 0, "missing": 0} | old["other_areas_mm2"],
        "alarm": {"advice": [""] * len(old["alarm"]["reasons"]), "findings": []} | old["alarm"],
    }
    if rescans := old["rescans"]:
        changed["rescans"] = {"corrected": [], "to_scan": _still_to_scan(folder, old["round"])} | rescans
        if not {"fused", "unverified"} & set(rescans["counts"]):
            changed["fused_from"] = None
    return lacking | old | changed


def _still_to_scan(folder: Path, first_round: int) -> list[str]:
    with (folder / "rescans.csv").open(encoding="utf-8-sig", newline="") as file:
        regions = [
            row["region"] for row in csv.DictReader(file) if row["status"] in ("outstanding", "repeat")
        ]
    numbered = [(region, re.search(r"-r(\d+)-", region)) for region in regions]
    return [region for region, number in numbered if number and int(number[1]) >= first_round]


def _old_summary(folder: Path) -> Json:
    from .io.images import read_stack

    old: Json = json.loads((folder / "summary.json").read_text("utf-8"))
    survey = read_stack(folder / "survey.ome.tif")
    assert survey.pixel_size_um is not None
    scale = round(old["input"]["pixel_um"][0] / survey.pixel_size_um[0])
    lacking = {
        "in_file_um": None,
        "shape": [side // scale for side in survey.shape[1:]],
        "placement": {name: getattr(survey, name) for name in _PLACEMENT},
    }
    return old | {"input": lacking | old["input"], "model": {"facts": None, "caveats": []} | old["model"]}


def rounds(entries: list[Json], folder: Path, version: int, model_file: Path) -> list[Json]:
    """Format 1 named a round's modes by their place in the folder's model, and stored no empty plan."""
    if version > 1:
        return entries
    old = _old_summary(folder)
    modes = _modes_of(model_file)
    common = {"grid_um": old["input"]["pixel_um"], "notes": []}
    upgraded = []
    for entry in entries:
        scans = {key: _requested_scan(modes[int(key)], bands) for key, bands in entry["bands"].items()}
        upgraded.append(entry | common | {"scans": scans})
    if not old["regions"]:
        empty: Json = {"number": old["round"], "tag": "", "scans": {}, "landmarks": [], "directions": None}
        upgraded.append(empty | common)
    return upgraded


def _requested_scan(mode: Json, bands: list[float | str]) -> Json:
    label = f"{len(mode['bands'])} bands at {mode['pixel_um']:.3g} µm"
    return {"mode_name": mode["name"], "label": label, "bands": bands, "pixel_um": mode["pixel_um"]}


def region_columns(columns: Json) -> Json:
    """Format 1 simulated no later rounds."""
    return {"rounds": 0 * columns["modes"]} | columns


def patches(entries: list[Json], version: int, model_file: Path) -> list[Json]:
    """Format 1 named a re-scan's mode by its place in the model, and corrected no response."""
    if version > 1:
        return entries
    modes = [None, *_modes_of(model_file)[1:]]
    return [{"response": {}} | entry | {"mode": modes[entry["mode"]]} for entry in entries]


def _modes_of(model_file: Path) -> list[Json]:
    with safe_open(model_file, "numpy") as file:
        card = json.loads(file.metadata()["finegrain"])["card"]
    return [entry["mode"] for entry in card["modes"]]


def study_record(old: Json, folder: Path) -> Json:
    """Formats 1 and 2 kept only the cores' names and patients, and format 1 not even how they were run.

    Each core is taken to have been asked for the scan that it holds, unless anything speaks against that.
    """
    entries = [{"missing": False, "reached": True} | entry for entry in old["cores"]]
    held = {entry["folder"]: _stored_core(folder / Path(entry["folder"]).name) for entry in entries}
    first = next(filter(None, held.values()), None)
    recipe = old.get("recipe") or {
        "model": f"model-{first['model']['digest'] if first else ''}.finegrain",
        "settings": first["settings"] if first else {},
    }
    model = recipe["model"].removeprefix("model-").removesuffix(".finegrain")
    cores = []
    for entry in entries:
        stored = held[entry["folder"]]
        work = stored["input"]["digest"] if stored else ""
        error = entry["error"]
        if stored and not error and (not entry["reached"] or stored["patient"] != entry["patient"]):
            error = (
                "Its folder may hold another scan than the table named. Run the study again, with its table."
            )
        scan = "" if error else work
        cores.append(
            {
                "row": {"name": entry["core"], "patient": entry["patient"]},
                "folder": Path(entry["folder"]).name,
                "order": {"core": entry["core"], "patient": entry["patient"], "model": model, "scan": scan},
                "work": work,
                "error": error,
                "is_missing": entry["missing"],
            }
        )
    options = {name: value for name, value in recipe.get("options", {}).items() if value is not None}
    chosen = {name: recipe[name] for name in ("settings", "share_budget", "for_question") if name in recipe}
    return {
        "format_version": old["format_version"],
        "model": model,
        "table": recipe.get("table"),
        "options": options,
        "request": chosen,
        "batch_request": chosen,
        "measures": recipe.get("measures", []),
        "slides": [{"name": "", "landmarks": recipe.get("landmarks", [])}],
        "cores": cores,
    }


def _stored_core(folder: Path) -> Json | None:
    """A core that was saved since the study was written has today's record, with the same keys."""
    try:
        name = "record.json" if (folder / "record.json").is_file() else "summary.json"
        stored: Json = json.loads((folder / name).read_text("utf-8"))
    except OSError, ValueError:
        return None
    return stored
