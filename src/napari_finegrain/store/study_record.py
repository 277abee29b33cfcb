"""A study's record: its slides, cores, patients, model, measures and rounds. It needs no outside table."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

from .. import upgrades
from ..core.classes import TissueClass
from ..core.digests import digest_of
from ..core.errors import FinegrainError
from ..io.cores_table import Core
from ..io.files import relative_path
from ..planning.settings import Settings
from ..review.facts import Facts
from ..review.record import Order
from ..scan.stage import Landmark
from .folder import FORMAT_VERSION, read_versioned, reading_folder
from .names import STUDY_RECORD, is_study, shared_model_name


class Request(Facts):
    """How the study's re-scans are to be planned."""

    settings: Settings = Settings()
    share_budget: bool = False
    for_question: bool = False


class StudyOptions(Facts):
    """How the cores are read, computed and exported."""

    # These two are the keywords of `read_stack`, for files that lack them.
    details: dict[str, Any] = Field(default_factory=dict)
    hi_details: dict[str, Any] = Field(default_factory=dict)
    precision: str = "auto"
    geojson: bool = False


class StudyRound(Facts):
    """One time at the instrument. A plan of which nothing comes back gives its number to the next."""

    number: int
    request: Request
    is_asked_for: bool  # Else it only came with the analysis.


class Slide(Facts):
    name: str  # empty in a study whose table has no slide column
    landmarks: tuple[Landmark, ...] = ()  # from stage positions at the survey to today's


class StudyCore(Facts):
    row: Core  # Its paths start from the study's folder.
    folder: str
    order: Order
    work: str = ""  # the digest of the survey whose marks, rounds and re-scans this core goes on from
    added_by: str = ""  # the table in `added/` that brought it, if the study's own did not
    error: str = ""
    is_missing: bool = False  # on the microarray's map, and not on its slide

    @property
    def title(self) -> str:
        return self.row.title

    def ordering(self, **changes: object) -> StudyCore:
        """Return the core with these changes to its order."""
        return self.model_copy(update={"order": self.order.model_copy(update=changes)})

    def planned(self, settings: Settings, number: int, *, is_asked_for: bool) -> StudyCore:
        """Return the core with an order for a plan under these settings."""
        order = self.order
        # Asking always plans anew, since marks and re-scans may have come since the same settings were used.
        occasion = (number, order.plan) if is_asked_for else ()
        plan = digest_of(settings.model_dump_json(), order.model, order.scan, order.hi, self.title, occasion)
        return self.ordering(settings=settings, plan=plan, round=number, is_asked_for=is_asked_for)


class StudyRecord(Facts):
    format_version: int = FORMAT_VERSION
    model: str  # its digest
    table: str | None  # where the cores last came from, from the study's folder
    classes: tuple[TissueClass, ...] | None = None  # the table's
    options: StudyOptions = StudyOptions()
    request: Request  # the latest
    batch_request: Request  # that of the last batch, which a later round may have followed
    measures: tuple[str, ...] = ()  # as they were typed
    slides: tuple[Slide, ...]
    cores: tuple[StudyCore, ...]
    rounds: tuple[StudyRound, ...] = ()
    retired: tuple[str, ...] = ()  # the folders of cores that the study no longer has

    def model_file(self, study: Path) -> Path:
        return study / Path(shared_model_name(self.model)).name

    def with_round(self, new: StudyRound) -> StudyRecord:
        earlier = [study_round for study_round in self.rounds if study_round.number < new.number]
        return self.model_copy(update={"request": new.request, "rounds": (*earlier, new)})

    def slide_named(self, name: str | None) -> Slide:
        """Return the slide. A study of one slide needs no name."""
        matches = [slide for slide in self.slides if name is None or slide.name.casefold() == name.casefold()]
        if len(matches) != 1:
            names = ", ".join(repr(slide.name) for slide in self.slides)
            raise FinegrainError(f"The study's slides are {names}. Say which one with --slide.")
        return matches[0]


def read_study(study: Path) -> StudyRecord:
    if not is_study(study):
        raise FinegrainError(f"{study} is not a study. Give the folder that `batch` wrote.")
    with reading_folder(study, "study"):
        content = read_versioned(study / STUDY_RECORD)
        if content["format_version"] < FORMAT_VERSION:
            content = upgrades.study_record(content, study) | {"format_version": FORMAT_VERSION}
        record = StudyRecord.model_validate(content)
        if any(Path(name).name != name or name in ("", "..") for name in _folder_names(record)):
            raise ValueError("it names a folder outside itself")
        return record


def _folder_names(record: StudyRecord) -> list[str]:
    return [*record.retired, *(core.folder for core in record.cores)]


def write_study(draft: Path, record: StudyRecord) -> None:
    (draft / STUDY_RECORD).write_text(record.model_dump_json(indent=1), "utf-8")


def row_from_study(row: Core, study: Path) -> Core:
    """Return the row with paths that start from the study's folder, so that the two can move together."""
    paths: dict[str, Any] = {name: Path(relative_path(path, study)) for name, path in _paths_in(row).items()}
    return replace(row, scans=(), row=0, **paths)


def row_in_study(row: Core, study: Path) -> Core:
    """Return a stored row with whole paths."""
    paths: dict[str, Any] = {name: whole_path(path, study) for name, path in _paths_in(row).items()}
    return replace(row, **paths)


def whole_path(path: str | Path, study: Path) -> Path:
    """A study that was written on Windows has backslashes."""
    return Path(os.path.normpath(study.resolve() / str(path).replace("\\", "/")))


def _paths_in(row: Core) -> dict[str, Path]:
    return {name: value for name, value in vars(row).items() if isinstance(value, Path)}
