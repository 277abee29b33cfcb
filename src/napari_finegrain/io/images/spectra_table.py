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

_HEADER_WITHIN = 50
_UNKNOWN = ("", "?")
_LEAST_WAVENUMBER = 10  # less is a count, or has a thousands separator
_TYPES = {"continuous", "c"}


def read(path: Path, hints: Hints) -> Stack:
    lines = read_text(path).splitlines()
    top = next((k for k, line in enumerate(lines[:_HEADER_WITHIN]) if "map_x" in line.casefold()), 0)
    separator = next((each for each in "\t;|," if each in lines[top]), " ")
    rows = [
        [cell.strip() for cell in row]
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=separator == " ")
    ]
    # Orange can put a column's type before its name, as in mC#map_x.
    header = [re.sub(r"^\w{1,2}#", "", cell).casefold() for cell in rows[top]]
    if path.suffix.lower() == ".xyz" and "map_x" not in header:
        header = ["map_x", "map_y", *filter(None, header)]
    if not {"map_x", "map_y"} <= set(header):
        raise FinegrainError(
            f"{path} has no map_x and map_y columns, so it is no image. Save each spectrum's position."
        )
    bands = {k: _wavenumber(path, name) for k, name in enumerate(header) if name[:1].isdigit()}
    if not bands:
        raise FinegrainError(f"{path} has no column that is named by a wavenumber. Name one for each band.")
    below = {row[k].casefold() for row in rows[top + 1 : top + 2] for k in bands if k < len(row)}
    first = top + (3 if below & _TYPES else 1)  # Orange's header has two more rows: types, then roles
    columns = [header.index("map_x"), header.index("map_y"), *bands]
    values = [
        _numbers(path, number, row, columns) for number, row in enumerate(rows[first:], first + 1) if any(row)
    ]
    if not values:
        raise FinegrainError(f"{path} has a header and no spectra. Export it again.")
    x, y, *spectra = np.array(values).T
    return mapped(path, np.array(spectra, np.float32), x, y, tuple(bands.values()))


def _wavenumber(path: Path, name: str) -> float:
    with suppress(ValueError):
        if (band := float(parse_band(name.replace(",", ".")))) >= _LEAST_WAVENUMBER:
            return band
    raise FinegrainError(f"{path} has a column {name!r}, which is no wavenumber. Write it like 1655.5.")


def _numbers(path: Path, line: int, row: list[str], columns: list[int]) -> list[float]:
    try:
        return [np.nan if row[k] in _UNKNOWN else float(row[k].replace(",", ".")) for k in columns]
    except ValueError, IndexError:
        raise FinegrainError(
            f"Line {line} of {path} lacks a number for a position or a band. Mend it."
        ) from None
