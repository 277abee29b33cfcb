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

from .. import upgrades
from ..core.modes import Mode
from ..io.ome_writer import write_stack
from ..planning.regions import Regions
from ..rescan.delivered import Delivered, Patch, copied
from ..rescan.rounds import RequestedScan, Round
from ..scan.response import Response
from ..scan.stack import Stack
from .folder import read_json, write_json

ROUNDS = "rounds.safetensors"
PATCHES = "rescans.json"
FILES = (ROUNDS, PATCHES)
_RESPONSE = TypeAdapter(Response)
_MODE = TypeAdapter(Mode)
_SCAN = TypeAdapter(RequestedScan)
_PATCH_FIELDS = ("name", "digest", "round", "region", "corner_um", "verified", "fault")


def write_rounds(folder: Path, rounds: Sequence[Round]) -> None:
    """Write the rounds as safetensors, since a slide's round has hundreds of thousands of regions."""
    entries = []
    tensors = {}
    for round_ in rounds:
        entry = {name: value for name, value in vars(round_).items() if name != "regions"}
        entries.append(entry | {"scans": {key: asdict(scan) for key, scan in round_.scans.items()}})
        for name, column in vars(round_.regions).items():
            tensors[f"{round_.number}/{name}"] = np.ascontiguousarray(column)
    (folder / ROUNDS).write_bytes(save(tensors, {"rounds": json.dumps(entries)}))


def read_rounds(folder: Path, version: int, model_file: Path) -> tuple[Round, ...]:
    with safe_open(folder / ROUNDS, "numpy") as file:
        entries = upgrades.rounds(json.loads(file.metadata()["rounds"]), folder, version, model_file)
        return tuple(_round(entry, file) for entry in entries)


def _round(entry: dict[str, Any], file: Any) -> Round:
    regions = Regions.none()
    if entry["scans"]:
        prefix = f"{entry['number']}/"
        names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118 (it is no dict)
        columns = {name.removeprefix(prefix): file.get_tensor(name) for name in names}
        regions = Regions(**upgrades.region_columns(columns))
    scans = {int(key): _SCAN.validate_python(scan) for key, scan in entry["scans"].items()}
    return Round(
        entry["number"],
        entry["tag"],
        regions,
        tuple(entry["grid_um"]),
        scans,
        tuple(map(tuple, entry["landmarks"])),
        tuple(entry["directions"]) if entry["directions"] else None,
        tuple(entry["notes"]),
        **{name: entry[name] for name in ("label", "study_number") if name in entry},
    )


def write_delivered(draft: Path, folder: Path, delivered: Delivered) -> None:
    """Write the re-scans into `draft`.

    They are named by their content, so those that `folder` already holds are not written again.
    """
    for patch in delivered.patches:
        if not _patch_file(folder, patch.digest).exists():
            _patch_file(draft, patch.digest).parent.mkdir(exist_ok=True)
            write_stack(_patch_file(draft, patch.digest), patch.stack)
    if delivered.patches:
        patches = [
            {name: getattr(patch, name) for name in _PATCH_FIELDS}
            | {"response": asdict(patch.response), "mode": asdict(patch.mode) if patch.mode else None}
            for patch in delivered.patches
        ]
        write_json(
            draft / PATCHES, {"patches": patches, "drift_um": delivered.drift_um, "match": delivered.match}
        )


def read_delivered(folder: Path, version: int, model_file: Path, known: Delivered) -> Delivered:
    """Read a folder's re-scans. The pixels of those that are already `known` are not read again."""
    if not (folder / PATCHES).exists():
        return Delivered()
    content = read_json(folder / PATCHES)
    stacks = {patch.digest: patch.stack for patch in known.patches}
    patches = []
    for entry in upgrades.patches(content["patches"], version, model_file):
        stack = stacks.get(entry["digest"]) or _patch_stack(folder, entry)
        typed: dict[str, Any] = {
            "corner_um": tuple(entry["corner_um"]),
            "response": _RESPONSE.validate_python(entry["response"]),
            "mode": _MODE.validate_python(entry["mode"]) if entry["mode"] else None,
        }
        patches.append(Patch(**(entry | typed), stack=stack))
    drifts = {int(number): (down, across) for number, (down, across) in content["drift_um"].items()}
    matches = {int(number): score for number, score in content["match"].items()}
    return Delivered(tuple(patches), drifts, matches)


def _patch_stack(folder: Path, entry: dict[str, Any]) -> Stack:
    from ..io.images import read_stack

    file = read_stack(_patch_file(folder, entry["digest"]))
    return Stack(copied(file, range(file.shape[0])), file.bands, file.pixel_size_um, name=entry["name"])


def _patch_file(folder: Path, digest: str) -> Path:
    return folder / "acquired" / f"{int(digest, 16):016x}.ome.tif"
