"""The cores table: one row for each core, with its patient, scans and labels."""

import math
import os
import re
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

from ..core.classes import TissueClass
from ..core.errors import FinegrainError
from .atomic import patiently
from .classes_table import find_classes, read_classes, write_classes
from .files import reading, relative_path
from .sheets import Sheet, read_sheet, report_problems, write_table
from .stain_names import is_stain_name

__all__ = ["Core", "CoresTable", "read_cores", "write_cores", "write_table"]

FILE_COLUMNS = ("li", "hi", "labels")
_STAIN_COLUMNS = ("stain", "stain_pixel_um", "alignment", "labels_on")
_BOX_COLUMNS = ("x_um", "y_um", "width_um", "height_um")
COLUMNS = ("core", "patient", "slide", *FILE_COLUMNS, "labels_scale", *_STAIN_COLUMNS, *_BOX_COLUMNS)

# "scan_5um" holds files. "scanner" and "scan date" are notes.
_SCAN_COLUMN = re.compile(r"scan(?!ner|ned|ning|_?(date|time|id|operator|notes?|by)$)")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!)")


@dataclass(frozen=True)
class Core:
    name: str
    patient: str = ""
    slide: str = ""
    li: Path | None = None
    hi: Path | None = None
    labels: Path | None = None
    labels_scale: float | None = None  # stack pixels per annotation pixel
    scans: tuple[Path, ...] = ()  # real scans of the modes between LI and HI
    row: int = 0  # as a spreadsheet numbers it
    stain: Path | None = None
    stain_pixel_um: float | None = None
    alignment: Path | None = None  # of the stain, as `finegrain align` or a review wrote it
    labels_on: str = ""  # "scan" or "stain": in whose pixels the labels were drawn
    box_um: tuple[float, float, float, float] | None = None  # x, y, width and height, in a mosaic
    data: tuple[tuple[str, str], ...] = ()  # the lab's own columns, each with its heading

    @property
    def title(self) -> str:
        """Return the core's name with its slide's, since two slides may have cores of one name."""
        return f"{self.slide} {self.name}".strip()


@dataclass(frozen=True)
class CoresTable:
    path: Path
    cores: tuple[Core, ...]
    classes: tuple[TissueClass, ...] | None  # None if there is no classes.csv beside the table
    missing: tuple[Core, ...] = ()  # on a microarray's map, and not on its slide


def read_cores(path: str | Path, need: Collection[str] = (), *, check_files: bool = True) -> CoresTable:
    """Read a .csv or .xlsx table, or raise one error with all its problems and those of `classes.csv`.

    Parameters
    ----------
    need : collection of str
        Columns that must be filled in every row and whose files, with `check_files`, must exist.

    Returns
    -------
    CoresTable
        `cores` has a row each, with `name`, `patient` and the paths `li`, `hi` and `labels`.

    Examples
    --------
    >>> import napari_finegrain as fg
    >>> table = fg.read_cores(fg.write_cohort("cohort", [1, 2], side=16), need=["hi", "labels"])
    >>> [core.name for core in table.cores]
    ['simulated1', 'simulated2']
    """
    path = Path(path)
    sheet = read_sheet(path, ("core",), COLUMNS)
    required = [column for column in COLUMNS if column == "core" or column in need]
    problems = list(sheet.problems)
    problems += [(0, f"there is no {name!r} column; add it") for name in required if name not in sheet.header]
    scan_columns = [column for column in sheet.header if _SCAN_COLUMN.match(column)]
    problems += [
        (0, f"there are two {name!r} columns; give each its own header")
        for name in sorted(set(scan_columns))
        if scan_columns.count(name) > 1
    ]
    if not sheet.rows and not sheet.problems:
        problems.append((0, "there are no cores; add a row for each"))
    first_rows: dict[tuple[str, str], int] = {}
    cores = list[Core]()
    missing = list[Core]()
    with reading(path):
        listed = [_core(path.parent, row, cells, scan_columns) for row, cells in sheet.rows]
        listed = [
            replace(core, data=_lab_data(sheet, cells, scan_columns))
            for core, (_, cells) in zip(listed, sheet.rows, strict=True)
        ]
        mosaics = {file for core in listed if core.box_um for file in _images(core)}
        for core, (row, cells) in zip(listed, sheet.rows, strict=True):
            # A row with no rectangle is never the whole of a file that other rows cut up.
            files = _images(core)
            is_missing = mosaics and not core.box_um and (files & mosaics or not files)
            needed = ["core"] if is_missing else required
            problems += [(row, text) for text in _row_problems(core, cells, needed, check_files)]
            if core.name:
                first_row = first_rows.setdefault((core.slide.casefold(), core.name.casefold()), row)
                if first_row != row:
                    problems.append(
                        (row, f"core {core.name!r} is also in row {first_row}; give each its own name")
                    )
            if is_missing:
                missing.append(core)
            else:
                cores.append(core)
        classes_path = find_classes(path)
    classes = None
    class_problems = []
    try:
        classes = read_classes(classes_path) if classes_path else None
    except FinegrainError as error:
        class_problems.append(str(error))
    report_problems(path, problems, class_problems)
    return CoresTable(path, tuple(cores), classes, tuple(missing))


def write_cores(path: str | Path, cores: Sequence[Core], classes: Sequence[TissueClass] | None) -> None:
    """Write the table and `classes.csv` beside it. A failure leaves the previous files as they were."""
    path = Path(path)
    folder = path.absolute().parent
    scan_count = max((len(core.scans) for core in cores), default=0)
    header = [*COLUMNS, *(f"scan{number}" for number in range(1, scan_count + 1))]
    rows = []
    for core in cores:
        files = [_relative(file, folder) for file in (core.li, core.hi, core.labels)]
        scans = [_relative(file, folder) for file in core.scans] + [""] * (scan_count - len(core.scans))
        stain, alignment = (_relative(file, folder) for file in (core.stain, core.alignment))
        staining = [stain, core.stain_pixel_um or "", alignment, core.labels_on]
        box = [f"{value:.10g}" for value in core.box_um] if core.box_um else [""] * 4
        naming = [core.name, core.patient, core.slide]
        rows.append([*naming, *files, core.labels_scale or "", *staining, *box, *scans])
    used = [
        index
        for index, name in enumerate(header)
        if name in ("core", "patient") or any(row[index] for row in rows)
    ]
    used_header = [header[index] for index in used]
    used_rows = [[row[index] for index in used] for row in rows]
    if path.suffix.lower() in (".xlsx", ".xlsm") or path.name.lower() == "classes.csv":
        raise FinegrainError(f"{path} cannot be the name of a cores table. Use a name such as cores.csv.")
    try:
        with tempfile.TemporaryDirectory(dir=folder, prefix=".", ignore_cleanup_errors=True) as staging:
            write_table(Path(staging, path.name), used_header, used_rows)
            if classes:
                write_classes(Path(staging, "classes.csv"), classes)
                patiently(Path(staging, "classes.csv").replace, folder / "classes.csv")
            patiently(Path(staging, path.name).replace, path)
    except OSError as error:
        raise FinegrainError(f"{path} cannot be written ({error.strerror}). Choose another place.") from error


def _core(folder: Path, row: int, cells: dict[str, str], scan_columns: Sequence[str]) -> Core:
    li, hi, labels = (_located(folder, cells[name]) if cells.get(name) else None for name in FILE_COLUMNS)
    scans = tuple(_located(folder, cells[name]) for name in scan_columns if cells[name])
    scale = _scale(cells.get("labels_scale", ""))
    core = Core(
        name=cells["core"],
        patient=cells.get("patient", ""),
        slide=cells.get("slide", ""),
        li=li,
        hi=hi,
        labels=labels,
        labels_scale=scale,
        scans=scans,
        row=row,
        labels_on=cells.get("labels_on", "").lower(),
        box_um=_box(cells),
    )
    # The stain column may hold a note, such as H&E, in place of a file.
    if not is_stain_name(cells.get("stain", "").strip('"')):
        return core
    return replace(
        core,
        stain=_located(folder, cells["stain"]),
        stain_pixel_um=_scale(cells.get("stain_pixel_um", "")),
        alignment=_located(folder, cells["alignment"]) if cells.get("alignment") else None,
    )


def _lab_data(
    sheet: Sheet, cells: dict[str, str], scan_columns: Sequence[str]
) -> tuple[tuple[str, str], ...]:
    headings = dict(zip(sheet.header, sheet.headings, strict=True))
    lab_columns = [column for column in headings if column and column not in (*COLUMNS, *scan_columns)]
    return tuple((headings[column], cells.get(column, "")) for column in lab_columns)


def _row_problems(
    core: Core, cells: dict[str, str], required: Sequence[str], check_files: bool
) -> Iterator[str]:
    for column in required:
        text = cells.get(column)
        if text == "":
            yield f"{column} is empty; fill it in"
        elif text and _SPREADSHEET_ERROR.fullmatch(text):
            yield f"{column} is the spreadsheet error {text}; mend its formula"
        elif text and check_files and column in FILE_COLUMNS and not _exists(getattr(core, column)):
            yield f"the {column} file {text} does not exist; paths start from the table's folder"
    number_columns = ["labels_scale"]
    if core.stain:
        number_columns.append("stain_pixel_um")
    for column in number_columns:
        if cells.get(column) and getattr(core, column) is None:
            yield f"{column} {cells[column]!r} is no plain positive number; write it like 0.25 or 4"
    if core.box_um is None and _has_box(cells):
        yield f"{', '.join(_BOX_COLUMNS)} must be four plain numbers, such as 1250.5, or all be empty"
    if core.labels_on not in ("", "scan", "stain"):
        yield f"labels_on is {cells['labels_on']!r}; write scan or stain"
    elif core.labels_on == "stain" and core.stain is None:
        yield "the labels are on the stain, but the stain column names no image file; fill it in"


def _images(core: Core) -> set[Path]:
    """Return the core's LI and HI files or, if it has neither, its stain."""
    files = {file for file in (core.li, core.hi) if file}
    if not files and core.stain:
        return {core.stain}
    return files


def _has_box(cells: dict[str, str]) -> bool:
    """Return whether the row gives a rectangle. Without size columns, x_um and y_um are a lab's notes."""
    return set(_BOX_COLUMNS) <= set(cells) and any(cells[name] for name in _BOX_COLUMNS)


def _box(cells: dict[str, str]) -> tuple[float, float, float, float] | None:
    x, y, width, height = (_number(cells.get(name, "")) for name in _BOX_COLUMNS)
    if x is None or y is None or width is None or height is None or min(width, height) <= 0:
        return None
    return x, y, width, height


def _scale(text: str) -> float | None:
    scale = _number(text)
    return scale if scale and scale > 0 else None


def _number(text: str) -> float | None:
    # 1,000 is a thousand to some and one to others.
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        return None
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _located(folder: Path, text: str) -> Path:
    """Return the path that a cell names.

    Tables made on Windows have backslashes, quotes from "Copy as path", and any letter case.
    """
    path = folder / text.strip('"').replace("\\", "/")
    if _exists(path):
        return path
    located = Path(path.anchor)
    parts = path.parts[1:] if path.anchor else path.parts
    for part in parts:
        if not _exists(located / part):
            listing = located.iterdir() if os.path.isdir(located) else ()  # noqa: PTH112 (see _exists)
            matches = [entry.name for entry in listing if entry.name.casefold() == part.casefold()]
            if len(matches) != 1:
                return Path(text) if PureWindowsPath(text).drive else path
            part = matches[0]
        located /= part
    return located


def _exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110 (Path.exists raises on a name that is too long)


def _relative(file: Path | None, folder: Path) -> str:
    return relative_path(file, folder) if file else ""
