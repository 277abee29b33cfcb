"""Tables as spreadsheets save them, and the one way that we write them."""

import csv
import io
import re
import unicodedata
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any

from ..core.errors import FinegrainError
from ..core.words import counted
from .files import check_present, read_text, reading
from .limits import MAX_TEXT_BYTES, check_count

_HEADER_WITHIN = 100  # rows
_SEPARATORS = ",;\t|"
# The sniffer prefers a comma, which may be part of a column's name, so it gets a second try without one.
_SNIFFED_SEPARATORS = (_SEPARATORS, ";\t|")
MAX_COLUMNS = 1_000
MAX_PROBLEMS_SHOWN = 200

_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")
_TEXT_FORMULA = re.compile(r'="([^"]*)"')  # how exports keep a spreadsheet from turning 007 into 7
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\x00\x1a")) | {0xA0: " "}

Cells = list[list[str]]


@dataclass(frozen=True)
class Sheet:
    header: list[str]  # in lower case, with underscores for spaces
    rows: list[tuple[int, dict[str, str]]]  # each with the number that a spreadsheet shows beside it
    problems: list[tuple[int, str]]
    headings: list[str]  # the header as it was typed


def read_sheet(path: Path, key_columns: Collection[str], known: Collection[str]) -> Sheet:
    """Return the rows under the header.

    The header is the first row that has the key columns and the greatest number of the known ones.
    """
    with reading(path):
        is_workbook = _is_workbook(path)
        grids = list(_worksheets(path)) if is_workbook else [_text_rows(path, key_columns)]
    known_counts: dict[tuple[int, int], int] = {}  # by the sheet and row of each possible header
    for sheet_index, grid in enumerate(grids):
        for row_index, row in enumerate(grid[:_HEADER_WITHIN]):
            names = {column_name(cell) for cell in row}
            if names.issuperset(key_columns):
                known_counts[sheet_index, row_index] = len(names.intersection(known))
    if not known_counts:
        wanted = " and ".join(map(repr, key_columns))
        raise FinegrainError(f"{path} has no header row with {wanted}. Add one above the rows.")
    most_known = max(known_counts.values())
    best_headers = [place for place, count in known_counts.items() if count == most_known]
    if len({sheet_index for sheet_index, _ in best_headers}) > 1:
        raise FinegrainError(f"{path} has this table on several sheets. Keep one, or save one as .csv.")
    sheet_index, row_index = best_headers[0]
    return _under_header(grids[sheet_index], row_index, known)


def read_grids(path: Path) -> list[Cells]:
    """Return the cells of a table that has no named columns.

    A workbook gives a grid for each worksheet, and a text file gives one for each possible separator.
    """
    with reading(path):
        if _is_workbook(path):
            return list(_worksheets(path, spread_merged=True))
        lines = io.StringIO(read_text(path), newline=None).readlines()
        return [_split(lines, separator) for separator in _SEPARATORS]


def _is_workbook(path: Path) -> bool:
    check_present(path)
    if path.is_dir() or path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise FinegrainError(f"{path} is not a table that can be read. Save the table as .csv or .xlsx.")
    return path.suffix.lower() in (".xlsx", ".xlsm")


def column_name(text: str) -> str:
    name = re.sub(r"[\s_-]+", "_", text.casefold().strip("#* :"))
    return "colour" if name == "color" else name


def report_problems(
    path: Path, problems: Collection[tuple[int, str]], further_lines: Sequence[str] = ()
) -> None:
    """Raise one error with all of a table's problems, by row. Row 0 is the table as a whole."""
    by_row = sorted(problems, key=lambda problem: problem[0])
    lines = [f"  row {row}: {text}" if row else f"  {text}" for row, text in by_row]
    if len(lines) > MAX_PROBLEMS_SHOWN:
        lines[MAX_PROBLEMS_SHOWN:] = [f"  and {len(lines) - MAX_PROBLEMS_SHOWN} more"]
    if lines:
        lines.insert(0, f"{path} has {counted(len(problems), 'problem')} to mend:")
    if lines or further_lines:
        raise FinegrainError("\n".join([*lines, *further_lines]))


def write_table(
    path: str | Path, header: Sequence[str], rows: Iterable[Iterable[object]], encoding: str = "utf-8"
) -> None:
    """Write UTF-8 CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    with Path(path).open("w", encoding=encoding, newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_neutralised, header))
        writer.writerows(
            [_neutralised(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
        )


@lru_cache(maxsize=4096)
def _neutralised(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _cleaned(text: str) -> str:
    text = unicodedata.normalize("NFC", text).translate(_INVISIBLE).strip()
    if quoted := _TEXT_FORMULA.fullmatch(text):
        return quoted[1]
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def _under_header(grid: Cells, header_index: int, known: Collection[str]) -> Sheet:
    header = [column_name(cell) for cell in grid[header_index]]
    repeated = [name for name in known if header.count(name) > 1]
    problems = [(header_index + 1, f"there are two {name!r} columns; keep one") for name in repeated]
    rows = []
    for number, cells in enumerate(grid[header_index + 1 :], header_index + 2):
        filled = [cell for cell in cells if cell]
        is_comment = len(filled) == 1 and cells[0].startswith("# ")
        if not filled or is_comment or [column_name(cell) for cell in cells] == header:
            continue
        if any(cells[len(header) :]):
            problem = "it has more cells than the header; quote any text with a separator in it"
            problems.append((number, problem))
        elif any("\n" in cell for name, cell in zip(header, cells, strict=False) if name in known):
            problems.append((number, "a cell runs over several lines; close its quotes, or join the lines"))
        else:
            padded = cells + [""] * len(header)
            rows.append((number, dict(zip(header, padded, strict=False))))
    return Sheet(header, rows, problems, grid[header_index])


def _text_rows(path: Path, key_columns: Collection[str]) -> Cells:
    """Return the cells of a text file.

    The separator is sniffed only from lines that may be the header, since a title or decimal commas mislead.
    """
    lines = io.StringIO(read_text(path), newline=None).readlines()
    headers = [line for line in lines[:_HEADER_WITHIN] if all(key in line.casefold() for key in key_columns)]
    for header, separators in product(headers, _SNIFFED_SEPARATORS):
        with suppress(csv.Error):
            separator = csv.Sniffer().sniff(header, separators).delimiter
            names = {column_name(cell) for cell in _split([header], separator)[0]}
            if names.issuperset(key_columns):
                return _split(lines, separator)
    return _split(lines, ",")


def _split(lines: Iterable[str], separator: str) -> Cells:
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [[_cleaned(cell) for cell in row] for row in rows]


def _worksheets(path: Path, *, spread_merged: bool = False) -> Iterator[Cells]:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        unpacked = sum(part.file_size for part in archive.infolist() if part.filename.endswith(".xml"))
    check_count(path, unpacked, MAX_TEXT_BYTES, "bytes of cells")
    with path.open("rb") as file:
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            if sheet.sheet_state == "visible":
                sheet.reset_dimensions()  # Some programs state a wrong size.
                grid = [[_cleaned(_shown(cell)) for cell in row[:MAX_COLUMNS]] for row in sheet.iter_rows()]
                if spread_merged:
                    # A read-only sheet does not list its merged cells.
                    with sheet._get_source() as source:
                        _spread_merged(grid, source.read())
                yield grid


def _spread_merged(grid: Cells, sheet_xml: bytes) -> None:
    """Copy a merged cell's text to every cell that it covers, unless it starts its row, as a title does."""
    from openpyxl.utils import range_boundaries

    for span in re.findall(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', sheet_xml):
        left, top, right, bottom = range_boundaries(span.decode())
        rows = grid[top - 1 : bottom]
        right = min(right, MAX_COLUMNS)
        if rows and len(rows[0]) >= left and any(rows[0][: left - 1]):
            for row in rows:
                row += [""] * (right - len(row))
                row[left - 1 : right] = [rows[0][left - 1]] * (right - left + 1)


def _shown(cell: Any) -> str:
    """Return a cell's text as the spreadsheet shows it: 7 in the format 000 is patient 007."""
    value = cell.value
    if isinstance(value, int | float) and not isinstance(value, bool) and value == int(value):
        digits = str(int(value))
        is_zero_padded = set(cell.number_format) == {"0"}
        return digits.zfill(len(cell.number_format)) if is_zero_padded else digits
    return "" if value is None else str(value)
