"""What makes a folder a review: its summary, its survey and its model."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from ..core.errors import FinegrainError
from ..model.file import load_model, model_digest
from ..model.trained import Model
from .format1 import upgraded_summary
from .names import MODEL, SUMMARY, SURVEY, is_review, shared_model_name

FORMAT_VERSION = 2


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
        return upgraded_summary(summary) if summary["format_version"] == 1 else summary


def read_json(path: Path) -> Any:
    return json.loads(path.read_text("utf-8"))


def write_json(path: Path, content: Any) -> None:
    path.write_text(json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n", "utf-8")


def model_in(folder: Path, summary: dict[str, Any], given: Model | None = None) -> Model:
    """The folder's model. `given` stands in if it is the same one."""
    if given is not None and model_digest(given) == summary["model"]["digest"]:
        return given
    name = Path(shared_model_name(summary["model"]["digest"])).name
    if summary["model"]["file"] == MODEL:
        places = [folder / MODEL]
    else:  # beside the core's folder, of which this may be a replaced review
        places = [parent / name for parent in folder.absolute().parents[:3]]
    for path in places:
        if path.is_file():
            return load_model(path)
    raise FinegrainError(
        f"{folder} lacks its model, {places[0].name}. A batch keeps one copy beside "
        "its cores' folders: put that beside this folder, or choose the same model."
    )
