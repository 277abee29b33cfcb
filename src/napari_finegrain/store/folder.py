"""What a review folder keeps so that it can be opened again: the survey, rounds, re-scans and edits."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ..core.errors import FinegrainError
from ..io.atomic_folder import finish_saving
from ..io.images import read_stack
from ..io.ome_writer import read_map, write_map, write_stack
from ..planning.regions import Regions
from ..rescan.patches import Delivered, Patch, copied
from ..rescan.rounds import Round
from ..review.edits import MAPS, Edits
from ..scan.stack import Stack
from ..scan.survey import Grid

FORMAT_VERSION = 1
SUMMARY = "summary.json"
SURVEY = "survey.ome.tif"
MODEL = "model.finegrain"
ROUNDS = "rounds.safetensors"
PATCHES = "rescans.json"
EDIT_FILES = {name: f"pathologist-{name}.ome.tif" for name in MAPS}
_PATCH_FIELDS = ("name", "digest", "round", "region", "mode", "corner_um", "verified", "fault")


def shared_model_name(digest: str) -> str:
    """After its content, so that a batch run with another model leaves edited reviews theirs."""
    return f"model-{digest}.finegrain"


def is_review(folder: Path) -> bool:
    finish_saving(folder)
    return (folder / SUMMARY).is_file() and (folder / SURVEY).is_file()


@contextmanager
def reading_review(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError, IndexError, AttributeError, SafetensorError) as error:
        raise FinegrainError(
            f"The review folder {folder} is damaged or incomplete ({error}). Copy it again, whole."
        ) from error


def read_summary(folder: Path) -> dict[str, Any]:
    if not is_review(folder):
        raise FinegrainError(f"{folder} is not a review folder: it lacks {SUMMARY} or {SURVEY}.")
    with reading_review(folder):
        summary: dict[str, Any] = read_json(folder / SUMMARY)
        if summary["format_version"] > FORMAT_VERSION:
            raise FinegrainError(
                f"{folder} was saved by a newer release. Update napari-finegrain to open it."
            )
    return summary


def read_json(path: Path) -> Any:
    return json.loads(path.read_text("utf-8"))


def write_json(path: Path, content: Any) -> None:
    path.write_text(json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n", "utf-8")


def write_rounds(folder: Path, rounds: tuple[Round, ...]) -> None:
    """As safetensors, since a slide's round has hundreds of thousands of regions."""
    entries = [{name: value for name, value in vars(each).items() if name != "regions"} for each in rounds]
    tensors = {
        f"{each.number}/{name}": np.ascontiguousarray(column)
        for each in rounds
        for name, column in vars(each.regions).items()
    }
    (folder / ROUNDS).write_bytes(save(tensors, {"rounds": json.dumps(entries)}))


def read_rounds(folder: Path) -> tuple[Round, ...]:
    with safe_open(folder / ROUNDS, "numpy") as file:
        return tuple(
            Round(
                entry["number"],
                entry["tag"],
                entry["key"],
                Regions(*(file.get_tensor(f"{entry['number']}/{field.name}") for field in fields(Regions))),
                {int(mode): tuple(bands) for mode, bands in entry["bands"].items()},
                tuple(map(tuple, entry["landmarks"])),
                tuple(entry["directions"]) if entry["directions"] else None,
            )
            for entry in json.loads(file.metadata()["rounds"])
        )


def _patch_file(folder: Path, digest: str) -> Path:
    return folder / "acquired" / f"{int(digest, 16):016x}.ome.tif"


def write_delivered(draft: Path, folder: Path, delivered: Delivered) -> None:
    """Re-scans are named by their content, so those that `folder` already holds are not written again."""
    for patch in delivered.patches:
        if not _patch_file(folder, patch.digest).exists():
            _patch_file(draft, patch.digest).parent.mkdir(exist_ok=True)
            write_stack(_patch_file(draft, patch.digest), patch.stack)
    if delivered.patches:
        patches = [{name: getattr(patch, name) for name in _PATCH_FIELDS} for patch in delivered.patches]
        write_json(
            draft / PATCHES, {"patches": patches, "drift_um": delivered.drift_um, "match": delivered.match}
        )


def delivered_digests(folder: Path) -> set[str]:
    return (
        {entry["digest"] for entry in read_json(folder / PATCHES)["patches"]}
        if (folder / PATCHES).exists()
        else set()
    )


def read_delivered(folder: Path) -> Delivered:
    if not (folder / PATCHES).exists():
        return Delivered()
    content, patches = read_json(folder / PATCHES), []
    for entry in content["patches"]:
        file = read_stack(_patch_file(folder, entry["digest"]))
        stack = Stack(copied(file, range(file.shape[0])), file.bands, file.pixel_size_um, name=entry["name"])
        patches.append(Patch(**entry | {"corner_um": tuple(entry["corner_um"])}, stack=stack))
    drifts = {int(number): (down, across) for number, (down, across) in content["drift_um"].items()}
    return Delivered(
        tuple(patches), drifts, {int(number): score for number, score in content["match"].items()}
    )


def write_edits(folder: Path, edits: Edits, grid: Grid) -> None:
    for name, marks in edits.maps.items():
        stored = marks.astype(np.uint8) if marks.dtype == bool else marks
        write_map(folder / EDIT_FILES[name], stored, grid.pixel_um, name=f"pathologist: {name}")


def read_edits(folder: Path, summary: dict[str, Any]) -> Edits:
    own = summary["pathologist"]
    maps = {name: read_map(folder / EDIT_FILES[name]) for name in own["maps"]}
    maps |= {"tissue": maps["tissue"] > 0} if "tissue" in maps else {}
    return Edits(**maps, reasons=tuple(own["exclusion_reasons"]), core_excluded=own["core_excluded"])
