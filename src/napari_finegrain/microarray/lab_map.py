"""The lab's map of a microarray: column numbers across the top, row letters down the side, and patients."""

import re
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import FinegrainError
from ..io.limits import check_count
from ..io.sheets import Cells, read_grids, report_problems

MOST_CORES = 5_000
_COLUMN = re.compile(r"(\d{1,3})(?:[.,]0+)?")
_ROW = re.compile(r"[A-Za-z]{1,2}")
_NO_CORE = frozenset(("", "-", "\u2013", "\u2014", "x", "empty", "blank", "none", "na", "n/a"))


@dataclass(frozen=True)
class MappedCore:
    name: str
    patient: str
    cell: tuple[int, int]  # counting only the rows and columns that have a heading
    spaced_cell: tuple[int, int]  # counting the spacers between blocks too


def read_map(path: Path) -> list[MappedCore]:
    found = [(grid, top, columns) for grid in read_grids(path) for top, columns in _headers(grid)]
    if not found:
        raise FinegrainError(
            f"{path} is not laid out like an array. Put column numbers across the top, row letters down "
            "the side, and a patient in each cell."
        )
    if len(found) > 1:
        raise FinegrainError(f"{path} has a map on several sheets. Keep one, or save one as .csv.")
    cores = _cores(path, *found[0])
    if not cores:
        raise FinegrainError(f"{path} names no patients. Fill in the cells under its column numbers.")
    check_count(path, len(cores), MOST_CORES, "cores")
    return cores


def _headers(grid: Cells) -> list[tuple[int, dict[int, int]]]:
    """The first row of numbers with a row letter below and to its left, and each number by its place."""
    for top, cells in enumerate(grid[:100]):
        columns = {k: int(own[1]) for k, text in enumerate(cells) if k and (own := _COLUMN.fullmatch(text))}
        if len(columns) < 2 or _ROW.fullmatch(cells[min(columns) - 1]):
            continue
        side = min(columns) - 1
        if any(len(row) > side and _ROW.fullmatch(row[side]) for row in grid[top + 1 : top + 4]):
            return [(top, columns)]
    return []


def _cores(path: Path, grid: Cells, top: int, columns: dict[int, int]) -> list[MappedCore]:
    side = min(columns) - 1
    last = max(columns)
    cores = list[MappedCore]()
    letters = list[str]()
    problems = []
    if len(set(columns.values())) < len(columns):
        problems.append((top + 1, "a column number comes twice; number the columns on through every block"))
    for index, cells in enumerate(grid[top + 1 :], top + 1):
        cells = cells + [""] * (last + 1 - len(cells))
        patients = {k: text for k, text in enumerate(cells) if k > side and text.casefold() not in _NO_CORE}
        if cells[side + 1 : last + 1] == (grid[top] + [""] * last)[
            side + 1 : last + 1
        ] and not _ROW.fullmatch(cells[side]):
            continue  # the numbers again, above the next block
        if not _ROW.fullmatch(letter := cells[side].upper()):
            if len(set(patients) & set(columns)) > 1:
                problems.append((index + 1, "it has patients and no row letter; add one"))
            continue
        if any("\n" in patients.get(k, "") for k in columns):
            problems.append(
                (index + 1, "a cell runs over several lines; close its quotes, or join the lines")
            )
        if letter in letters:
            problems.append((index + 1, f"row {letter} comes twice; letter the rows on through every block"))
        if any(
            k not in columns and text.upper() != letter and not (k > last and _has_heading(grid[top], k))
            for k, text in patients.items()
        ):
            problems.append(
                (index + 1, "a cell is filled under no column number; number it, or quote its separator")
            )
        cores += [
            MappedCore(f"{letter}{number}", patients[k], (len(letters), position), (index, k))
            for position, (k, number) in enumerate(columns.items())
            if k in patients
        ]
        letters.append(letter)
    spellings: dict[str, str] = {}
    for core in cores:
        if (first := spellings.setdefault(core.patient.casefold(), core.patient)) != core.patient:
            problems.append(
                (core.spaced_cell[0] + 1, f"{core.patient} is also written {first}; use one of the two")
            )
    report_problems(path, problems)
    return cores


def _has_heading(header: list[str], column: int) -> bool:
    """Such as Notes."""
    return column < len(header) and bool(header[column])
