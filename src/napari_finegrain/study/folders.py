"""Putting each core's work in that core's folder. Work follows its scan, and never passes to another.

Each step is one rename, and the record says where all must end, so a killed run is simply done again.
"""

import shutil
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from ..core.errors import FinegrainError
from ..io.atomic import patiently, writing
from ..io.files import visible_files
from ..store.names import REPLACED, is_review
from ..store.record_files import StoredRecord, read_stored_record
from ..store.study_record import StudyRecord


def record_in(folder: Path) -> StoredRecord | None:
    """Return None for a folder that holds no review, or a damaged one."""
    try:
        return read_stored_record(folder) if is_review(folder) else None
    except FinegrainError:
        return None


def shelved(study: Path) -> Iterator[Path]:
    """Yield the folders that were set aside, the latest first."""
    numbered = [folder for folder in (study / REPLACED).glob("*/") if folder.name.isdecimal()]
    yield from sorted(numbered, key=lambda folder: -int(folder.name))


def settle_folders(study: Path, record: StudyRecord) -> dict[str, str]:
    """Set aside the work that is in the wrong folder, and fetch each core's own. Return a note for each."""
    set_aside: dict[Path, StoredRecord] = {}
    wanted = {core.folder: {core.work, core.order.scan} for core in record.cores}
    for name in (*wanted, *record.retired):
        stored = record_in(study / name)
        if stored and stored.input.digest not in wanted.get(name, ()):
            set_aside[_shelve(study, study / name)] = stored
    lacking = [core for core in record.cores if core.work and not is_review(study / core.folder)]
    on_shelf = {folder: record_in(folder) for folder in shelved(study)} if lacking else {}
    notes = {}
    for core in lacking:
        matches = (
            folder for folder, stored in on_shelf.items() if stored and stored.input.digest == core.work
        )
        if source := next(matches, None):
            _move(study, source, study / core.folder)
            earlier = on_shelf.pop(source)
            set_aside.pop(source, None)
            if earlier and earlier.edited and earlier.core != core.row.name:
                notes[core.title] = f"Its scan was {earlier.core}'s, whose marks and re-scans came with it."
    for folder, stored in set_aside.items():
        if stored.edited:
            notes[stored.core] = (
                f"No core has its earlier scan now. The work on that scan is kept in {folder}."
            )
    return notes


def _shelve(study: Path, folder: Path) -> Path:
    places = (study / REPLACED / str(number) for number in count(1))
    place = next(place for place in places if not place.exists())
    with writing(folder):
        place.parent.mkdir(exist_ok=True)
        return patiently(folder.rename, place)


def _move(study: Path, source: Path, target: Path) -> None:
    with writing(target):
        if target.exists() and visible_files(target):
            _shelve(study, target)
        elif target.exists():
            shutil.rmtree(target)
        patiently(source.rename, target)
