"""What the dock keeps between runs: the last model, profile, table and folder, and the user's name."""

import contextlib
import getpass
import json
import os
from pathlib import Path

from platformdirs import user_data_path

from ..core.errors import FinegrainError
from ..io.atomic import atomic_file

_MAX_RECENT_STUDIES = 8


def home() -> Path:
    return Path(os.environ.get("FINEGRAIN_HOME") or user_data_path("napari-finegrain", appauthor=False))


def _remembered() -> dict[str, str]:
    with contextlib.suppress(OSError, ValueError, TypeError):
        return dict(json.loads((home() / "dock.json").read_text("utf-8")))
    return {}


def recall(name: str) -> Path | None:
    path = _remembered().get(name)
    return Path(path) if path and Path(path).exists() else None


def remember(name: str, path: Path | None) -> None:
    _store(name, str(path.absolute()) if path else "")


def recent_studies() -> list[Path]:
    """Return the folders of recent studies that still exist, the latest first."""
    folders = [Path(line) for line in _remembered().get("studies", "").splitlines()]
    return [folder for folder in folders if folder.is_dir()]


def remember_study(folder: Path) -> None:
    distinct = list(dict.fromkeys([folder.absolute(), *recent_studies()]))
    _store("studies", "\n".join(map(str, distinct[:_MAX_RECENT_STUDIES])))


def author() -> str:
    """Return the name that marks are signed with: the one that was typed, or else the account's."""
    with contextlib.suppress(OSError, KeyError):
        return _remembered().get("author") or getpass.getuser()
    return "unknown"


def remember_author(name: str) -> None:
    _store("author", name.strip())


def _store(name: str, text: str) -> None:
    with contextlib.suppress(FinegrainError), atomic_file(home() / "dock.json") as draft:
        draft.write_text(json.dumps(_remembered() | {name: text}), "utf-8")
