"""What reading any stored folder needs: its format, its JSON, and one kind of error."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from ..core.errors import FinegrainError

FORMAT_VERSION = 3


@contextmanager
def reading_folder(folder: Path, kind: str = "review folder") -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError, IndexError, AttributeError, SafetensorError) as error:
        cause = " ".join(str(error).split())[:200]
        raise FinegrainError(
            f"The {kind} {folder} is damaged or incomplete ({cause}). Copy it again, whole."
        ) from error


def read_versioned(path: Path) -> dict[str, Any]:
    content: dict[str, Any] = read_json(path)
    if content["format_version"] > FORMAT_VERSION:
        raise FinegrainError(
            f"{path.parent} was saved by a newer release. Update napari-finegrain to open it."
        )
    return content


def read_json(path: Path) -> Any:
    return json.loads(path.read_text("utf-8"))


def write_json(path: Path, content: Any) -> None:
    path.write_text(json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n", "utf-8")
