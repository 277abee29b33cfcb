"""Text with a spectrum and its position on each line, as Quasar saves it."""

import csv
import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from ...core.bands import parse_band
from ...core.errors import FinegrainError
from ...scan.stack import Stack
from ..files import read_text
from .choice import Hints
from .stage_grid import mapped

_HEADER_WITHIN = 50  # lines
_UNKNOWN = ("", "?")
_LEAST_WAVENUMBER = 10  # less is a count, or has a thousands separator
_TYPES = {"continuous", "c"}


def read(path: Path, hints: Hints) -> Stack:
    lines = read_text(path).splitlines()
    header_index = _header_index(lines)
    separator = next((character for character in "\t;|," if character in lines[header_index]), " ")
    rows = [
        [cell.strip() for cell in row]
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=separator == " ")
    ]
    # Orange can put a column's type before its name, as in mC#map_x.
    header = [re.sub(r"^\w{1,2}#", "", cell).casefold() for cell in rows[header_index]]
    if path.suffix.lower() == ".xyz" and "map_x" not in header:
        header = ["map_x", "map_y", *filter(None, header)]
    if not {"map_x", "map_y"} <= set(header):
        raise FinegrainError(
            f"{path} has no map_x and map_y columns, so it is no image. Save each spectrum's position."
        )
    bands = {column: _wavenumber(path, name) for column, name in enumerate(header) if name[:1].isdigit()}
    if not bands:
        raise FinegrainError(f"{path} has no column that is named by a wavenumber. Name one for each band.")
    first = header_index + 1
    next_row = rows[first] if first < len(rows) else []
    if any(next_row[column].casefold() in _TYPES for column in bands if column < len(next_row)):
        # Orange's header has two more rows: the columns' types, and then their roles.
        first += 2
    columns = [header.index("map_x"), header.index("map_y"), *bands]
    values = [
        _numbers(path, number, row, columns) for number, row in enumerate(rows[first:], first + 1) if any(row)
    ]
    if not values:
        raise FinegrainError(f"{path} has a header and no spectra. Export it again.")
    x, y, *spectra = np.array(values).T
    return mapped(path, np.array(spectra, np.float32), x, y, tuple(bands.values()))


def _header_index(lines: list[str]) -> int:
    for index, line in enumerate(lines[:_HEADER_WITHIN]):
        if "map_x" in line.casefold():
            return index
    return 0


def _wavenumber(path: Path, name: str) -> float:
    with suppress(ValueError):
        band = float(parse_band(name.replace(",", ".")))
        if band >= _LEAST_WAVENUMBER:
            return band
    raise FinegrainError(f"{path} has a column {name!r}, which is no wavenumber. Write it like 1655.5.")


def _numbers(path: Path, line: int, row: list[str], columns: list[int]) -> list[float]:
    try:
        return [
            np.nan if row[column] in _UNKNOWN else float(row[column].replace(",", ".")) for column in columns
        ]
    except ValueError, IndexError:
        raise FinegrainError(
            f"Line {line} of {path} lacks a number for a position or a band. Mend it."
        ) from None
