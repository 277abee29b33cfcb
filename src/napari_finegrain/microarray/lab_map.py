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
    maps = [(grid, top, columns) for grid in read_grids(path) for top, columns in _headers(grid)]
    if not maps:
        raise FinegrainError(
            f"{path} is not laid out like an array. Put column numbers across the top, row letters down "
            "the side, and a patient in each cell."
        )
    if len(maps) > 1:
        raise FinegrainError(f"{path} has a map on several sheets. Keep one, or save one as .csv.")
    cores = _cores(path, *maps[0])
    if not cores:
        raise FinegrainError(f"{path} names no patients. Fill in the cells under its column numbers.")
    check_count(path, len(cores), MOST_CORES, "cores")
    return cores


def _headers(grid: Cells) -> list[tuple[int, dict[int, int]]]:
    """Return the index of the grid's header row and its columns' numbers by position, in a list of one.

    The header is the first row of numbers that has a row letter below it and to its left. The list is empty
    if there is none.
    """
    for top, cells in enumerate(grid[:100]):
        columns = {}
        for position, text in enumerate(cells[1:], 1):
            if number := _COLUMN.fullmatch(text):
                columns[position] = int(number[1])
        if len(columns) < 2:
            continue
        side = min(columns) - 1
        if _ROW.fullmatch(cells[side]):
            continue
        rows_below = grid[top + 1 : top + 4]
        if any(len(row) > side and _ROW.fullmatch(row[side]) for row in rows_below):
            return [(top, columns)]
    return []


def _cores(path: Path, grid: Cells, top: int, columns: dict[int, int]) -> list[MappedCore]:
    side = min(columns) - 1  # the position of the row letters
    last = max(columns)
    numbered = slice(side + 1, last + 1)
    header = _padded(grid[top], last + 1)
    cores = list[MappedCore]()
    letters = list[str]()
    problems = []
    if len(set(columns.values())) < len(columns):
        problems.append((top + 1, "a column number comes twice; number the columns on through every block"))
    for index, cells in enumerate(grid[top + 1 :], top + 1):
        line = index + 1
        cells = _padded(cells, last + 1)
        if cells[numbered] == header[numbered] and not _ROW.fullmatch(cells[side]):
            # The column numbers come again above each block.
            continue
        patients = {
            position: text
            for position, text in enumerate(cells)
            if position > side and text.casefold() not in _NO_CORE
        }
        letter = cells[side].upper()
        if not _ROW.fullmatch(letter):
            if len(set(patients) & set(columns)) > 1:
                problems.append((line, "it has patients and no row letter; add one"))
            continue
        if any("\n" in patients.get(position, "") for position in columns):
            problems.append((line, "a cell runs over several lines; close its quotes, or join the lines"))
        if letter in letters:
            problems.append((line, f"row {letter} comes twice; letter the rows on through every block"))
        unnumbered = [
            position
            for position, text in patients.items()
            if position not in columns and text.upper() != letter
        ]
        if not all(position > last and _has_heading(header, position) for position in unnumbered):
            problems.append(
                (line, "a cell is filled under no column number; number it, or quote its separator")
            )
        for col, (position, number) in enumerate(columns.items()):
            if position in patients:
                cell = len(letters), col
                cores.append(MappedCore(f"{letter}{number}", patients[position], cell, (index, position)))
        letters.append(letter)
    spellings: dict[str, str] = {}
    for core in cores:
        first = spellings.setdefault(core.patient.casefold(), core.patient)
        if first != core.patient:
            line = core.spaced_cell[0] + 1
            problems.append((line, f"{core.patient} is also written {first}; use one of the two"))
    report_problems(path, problems)
    return cores


def _padded(cells: list[str], length: int) -> list[str]:
    return cells + [""] * (length - len(cells))


def _has_heading(header: list[str], column: int) -> bool:
    """Return whether the column has a heading, such as Notes."""
    return column < len(header) and bool(header[column])
