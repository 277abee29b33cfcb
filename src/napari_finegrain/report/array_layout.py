"""A study's cores in the order of the array."""

import math
import re
from collections.abc import Sequence

_GRID_NAME = re.compile(r"([A-Z]{1,2})(\d{1,3})")


def places_of(names: Sequence[str]) -> list[tuple[int, int]]:
    """Return each core's (row, col), from its row letter and column number. Other names go in rows below."""
    cells = {}
    for name in names:
        if match := _GRID_NAME.fullmatch(name):
            cells[name] = match[1], int(match[2])
    rows = sorted({letters for letters, _ in cells.values()}, key=lambda letters: (len(letters), letters))
    cols = sorted({number for _, number in cells.values()})
    places = {name: (rows.index(letters), cols.index(number)) for name, (letters, number) in cells.items()}
    width = max(len(cols), math.ceil(math.sqrt(len(names))))
    other_names = [name for name in names if name not in cells]
    for index, name in enumerate(other_names):
        places[name] = divmod(len(rows) * width + index, width)
    return [places[name] for name in names]


def places_on_slides(cores: Sequence[tuple[str, str]]) -> list[tuple[int, int]]:
    """Lay out (slide, name) pairs with each slide's array under the last."""
    places = {}
    top = 0
    for slide in dict.fromkeys(slide for slide, _ in cores):
        names = [name for its_slide, name in cores if its_slide == slide]
        for name, (row, col) in zip(names, places_of(names), strict=True):
            places[slide, name] = top + row, col
        top = 1 + max(row for row, _ in places.values())
    return [places[core] for core in cores]
