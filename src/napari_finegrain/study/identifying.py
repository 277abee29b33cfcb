"""Which scan each row of a table names, and which of the study's earlier work is on that scan."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..core.classes import TissueClass
from ..core.digests import digest_of
from ..core.errors import FinegrainError
from ..core.progress import Progress
from ..io.cores_table import Core
from ..io.full_scan import read_hi
from ..io.images import read_stack
from ..review.facts import Placement
from ..review.record import Order
from ..scan.mosaic import under
from ..scan.stamps import file_stamp, stamp_of
from ..scan.survey import is_same_scan, load_survey
from ..store.names import SURVEY, is_review
from ..store.opening import read_work
from ..store.record_files import StoredRecord
from ..store.study_record import StudyOptions
from .core_jobs import read_survey, shared_model


class Identity(NamedTuple):
    """The digests of an order that say which files a core has."""

    scan: str
    place: str
    hi: str
    attachments: str
    note: str = ""


@dataclass(frozen=True)
class Candidate:
    """A row of the table, as plain values that can be sent to another machine."""

    row: Core  # with whole paths
    model_file: Path
    options: StudyOptions
    classes: tuple[TissueClass, ...] | None
    earlier: tuple[Core, Order, Path] | None  # the row, order and folder of the core that had the same source


def identify(candidate: Candidate, _: Progress) -> Identity:
    """Read the row's files. For those that have gone, the study goes on with what it took from them."""
    row = candidate.row
    model = shared_model(candidate.model_file)
    earlier_row, order, folder = candidate.earlier or (None, None, None)
    if order and folder and is_review(folder) and not (row.li and row.li.exists()):
        survey = read_work(folder).survey(model)
        note = f"{row.li.name} is not there, so the study's own copy of the survey is used." if row.li else ""
        return Identity(survey.digest, order.place, order.hi, order.attachments, note)
    stack = read_survey(row, candidate.options)
    survey = load_survey(stack, model.modes, model.card.sampling)
    place = digest_of(stack.path and stack.path.name, Placement.of(survey.stack), stack.in_file_um)
    if row.hi is None:
        hi = ""
    elif (
        order
        and earlier_row
        and earlier_row.hi
        and earlier_row.hi.name == row.hi.name
        and not row.hi.exists()
    ):
        hi = order.hi
    else:
        hi = stamp_of(under(stack, read_hi(row.hi, candidate.options.hi_details)))
    return Identity(survey.digest, place, hi, _attachments_digest(row, candidate.classes))


def _attachments_digest(row: Core, classes: Sequence[TissueClass] | None) -> str:
    """A stain may be gigabytes, so these files are known by their size and time."""
    if not (row.stain or row.labels):
        return ""
    stamps = [file_stamp(path) for path in (row.stain, row.alignment, row.labels)]
    return digest_of(stamps, row.labels_on, row.labels_scale, row.stain_pixel_um, classes)


def is_same_source(row: Core, earlier: Core) -> bool:
    """Return whether a row names the file and rectangle that an earlier one did, or has moved with it."""
    if earlier.li is None:  # A study of format 1 or 2 kept only the names.
        return (row.name, row.patient) == (earlier.name, earlier.patient)
    if row.li is None or row.box_um != earlier.box_um:
        return False
    is_moved = (row.li.name, row.title, row.patient) == (earlier.li.name, earlier.title, earlier.patient)
    return row.li == earlier.li or is_moved


def work_for(
    candidates: Sequence[Candidate],
    scans: Sequence[str],
    own_folders: Sequence[Path],
    works: Mapping[Path, StoredRecord],
) -> list[Path | None]:
    """Return the folder whose work each core goes on from. `scans` is empty for a core that was not read.

    The very same pixels come first. Then comes the same tissue in the same place, as when a survey is
    exported again or another model reads other bands of it.
    """
    chosen: list[Path | None] = [None] * len(candidates)
    unclaimed = dict(works)

    def claim(position: int, folders: Sequence[Path], is_its_work: Callable[[int, Path], bool]) -> None:
        if chosen[position] is None:
            matches = (folder for folder in folders if folder in unclaimed and is_its_work(position, folder))
            if folder := next(matches, None):
                chosen[position] = folder
                del unclaimed[folder]

    def has_same_pixels(position: int, folder: Path) -> bool:
        return works[folder].input.digest == scans[position]

    def has_same_tissue(position: int, folder: Path) -> bool:
        candidate = candidates[position]
        if candidate.earlier and not (candidate.row.li and candidate.row.li.exists()):
            return folder == candidate.earlier[2]
        with suppress(FinegrainError):
            return is_same_scan(read_survey(candidate.row, candidate.options), read_stack(folder / SURVEY))
        return False

    by_digest: dict[str, list[Path]] = {}
    for folder, stored in works.items():
        by_digest.setdefault(stored.input.digest, []).append(folder)
    read = [position for position, scan in enumerate(scans) if scan]
    for position in read:
        claim(position, [own_folders[position]], has_same_pixels)
    for position in read:
        claim(position, by_digest.get(scans[position], []), has_same_pixels)
    for position in read:
        claim(position, [own_folders[position]], has_same_tissue)
    for position in read:
        claim(position, [folder for folder, stored in unclaimed.items() if stored.edited], has_same_tissue)
    # A core whose files cannot be read today leaves its folder as it is.
    for position in set(range(len(candidates))) - set(read):
        claim(position, [own_folders[position]], lambda *_: True)
    return chosen
