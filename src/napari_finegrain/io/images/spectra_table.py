"""Text with a spectrum and its position on each line, as Quasar saves it."""

import csv
import re
from pathlib import Path

import numpy as np

from ...core.bands import parse_band
from ...core.errors import FinegrainError
from ...scan.stack import Stack
from ..files import read_text
from .choice import Hints
from .stage_grid import mapped

_UNKNOWN = ("", "?")
_TYPES = {"", "continuous", "c", "discrete", "d", "string", "s", "time", "t"}


def read(path: Path, hints: Hints) -> Stack:
    lines = read_text(path).splitlines()
    separator = next((each for each in "\t;," if each in lines[0]), " ")
    rows = [
        [cell.strip() for cell in row]
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=separator == " ")
    ]
    # Orange can put a column's type before its name, as in mC#map_x.
    header = [re.sub(r"^\w{1,2}#", "", cell).casefold() for cell in rows[0]]
    if path.suffix.lower() == ".xyz" and "map_x" not in header:
        header = ["map_x", "map_y", *filter(None, header)]
    if not {"map_x", "map_y"} <= set(header):
        raise FinegrainError(
            f"{path} has no map_x and map_y columns, so it is no image. Save each spectrum's position."
        )
    bands = {k: band for k, name in enumerate(header) if not isinstance(band := parse_band(name), str)}
    if not bands:
        raise FinegrainError(f"{path} has no column that is named by a wavenumber. Name one for each band.")
    first = (
        3
        if len(rows) > 3 and {rows[1][k].casefold() for k in bands if k < len(rows[1])} <= _TYPES - {""}
        else 1
    )
    columns = [header.index("map_x"), header.index("map_y"), *bands]
    values = [
        _numbers(path, number, row, columns) for number, row in enumerate(rows[first:], first + 1) if any(row)
    ]
    if not values:
        raise FinegrainError(f"{path} has a header and no spectra. Export it again.")
    x, y, *spectra = np.array(values).T
    return mapped(path, np.array(spectra, np.float32), x, y, tuple(bands.values()))


def _numbers(path: Path, line: int, row: list[str], columns: list[int]) -> list[float]:
    try:
        return [np.nan if row[k] in _UNKNOWN else float(row[k].replace(",", ".")) for k in columns]
    except (ValueError, IndexError):
        raise FinegrainError(
            f"Line {line} of {path} lacks a number for a position or a band. Mend it."
        ) from None
