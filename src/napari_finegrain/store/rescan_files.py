"""The rounds that were handed out, and the re-scans that came back, in a folder."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter
from safetensors import safe_open
from safetensors.numpy import save

from ..core.modes import Mode
from ..io.images import read_stack
from ..io.ome_writer import write_stack
from ..model.trained import Model
from ..planning.regions import Regions
from ..rescan.patches import Delivered, Patch, copied
from ..rescan.rounds import RequestedScan, Round
from ..scan.response import Response
from ..scan.stack import Stack
from .folder import model_in, read_json, write_json
from .format1 import upgraded_rounds

ROUNDS, PATCHES = FILES = "rounds.safetensors", "rescans.json"
_RESPONSE = TypeAdapter(Response)
_MODE = TypeAdapter(Mode)
_PATCH_FIELDS = ("name", "digest", "round", "region", "corner_um", "verified", "fault")


def write_rounds(folder: Path, rounds: Sequence[Round]) -> None:
    """As safetensors, since a slide's round has hundreds of thousands of regions."""
    entries = []
    tensors = {}
    for each in rounds:
        entry = {name: value for name, value in vars(each).items() if name != "regions"}
        entries.append(entry | {"scans": {k: asdict(scan) for k, scan in each.scans.items()}})
        for name, column in vars(each.regions).items():
            tensors[f"{each.number}/{name}"] = np.ascontiguousarray(column)
    (folder / ROUNDS).write_bytes(save(tensors, {"rounds": json.dumps(entries)}))


def read_rounds(folder: Path, summary: dict[str, Any], model: Model | None) -> tuple[Round, ...]:
    with safe_open(folder / ROUNDS, "numpy") as file:
        entries = json.loads(file.metadata()["rounds"])
        if summary["format_version"] == 1:
            entries = upgraded_rounds(entries, model_in(folder, summary, model).modes, summary)
        return tuple(_round(entry, file) for entry in entries)


def _round(entry: dict[str, Any], file: Any) -> Round:
    regions = Regions.none()
    if entry["scans"]:
        prefix = f"{entry['number']}/"
        names = file.keys()
        columns = {
            name.removeprefix(prefix): file.get_tensor(name) for name in names if name.startswith(prefix)
        }
        regions = Regions(**{"rounds": np.zeros_like(columns["modes"])} | columns)  # format 1 has none
    return Round(
        entry["number"],
        entry["tag"],
        regions,
        tuple(entry["grid_um"]),
        {
            int(k): RequestedScan(**scan | {"bands": tuple(scan["bands"])})
            for k, scan in entry["scans"].items()
        },
        tuple(map(tuple, entry["landmarks"])),
        tuple(entry["directions"]) if entry["directions"] else None,
        tuple(entry["notes"]),
    )


def write_delivered(draft: Path, folder: Path, delivered: Delivered) -> None:
    """Re-scans are named by their content, so those that `folder` already holds are not written again."""
    for patch in delivered.patches:
        if not _patch_file(folder, patch.digest).exists():
            _patch_file(draft, patch.digest).parent.mkdir(exist_ok=True)
            write_stack(_patch_file(draft, patch.digest), patch.stack)
    if delivered.patches:
        patches = [
            {name: getattr(patch, name) for name in _PATCH_FIELDS}
            | {"response": asdict(patch.response), "mode": patch.mode and asdict(patch.mode)}
            for patch in delivered.patches
        ]
        write_json(
            draft / PATCHES, {"patches": patches, "drift_um": delivered.drift_um, "match": delivered.match}
        )


def read_delivered(folder: Path, summary: dict[str, Any], model: Model | None, known: Delivered) -> Delivered:
    """The pixels of those already `known` are not read again."""
    if not (folder / PATCHES).exists():
        return Delivered()
    content = read_json(folder / PATCHES)
    patches = []
    stacks = {patch.digest: patch.stack for patch in known.patches}
    for entry in content["patches"]:
        if (stack := stacks.get(entry["digest"])) is None:
            file = read_stack(_patch_file(folder, entry["digest"]))
            stack = Stack(
                copied(file, range(file.shape[0])), file.bands, file.pixel_size_um, name=entry["name"]
            )
        response = _RESPONSE.validate_python(entry.get("response", {}))  # format 1 corrected none
        if isinstance(position := entry["mode"], int):  # as format 1 names it
            mode = model_in(folder, summary, model).modes[position] if position else None
        else:
            mode = entry["mode"] and _MODE.validate_python(entry["mode"])
        own = {"corner_um": tuple(entry["corner_um"]), "response": response, "mode": mode}
        patches.append(Patch(**entry | own, stack=stack))
    drifts = {int(number): (down, across) for number, (down, across) in content["drift_um"].items()}
    matches = {int(number): score for number, score in content["match"].items()}
    return Delivered(tuple(patches), drifts, matches)


def _patch_file(folder: Path, digest: str) -> Path:
    return folder / "acquired" / f"{int(digest, 16):016x}.ome.tif"
