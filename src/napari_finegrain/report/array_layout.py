"""A study's cores in the order of the array."""

import math
import re
from collections.abc import Sequence

_GRID_NAME = re.compile(r"([A-Z]{1,2})(\d{1,3})")


def places_of(names: Sequence[str]) -> list[tuple[int, int]]:
    """By row letter and column number, and any other names in rows below."""
    matches = {name: own for name in names if (own := _GRID_NAME.fullmatch(name))}
    rows = sorted({own[1] for own in matches.values()}, key=lambda letters: (len(letters), letters))
    cols = sorted({int(own[2]) for own in matches.values()})
    places = {name: (rows.index(own[1]), cols.index(int(own[2]))) for name, own in matches.items()}
    width = max(len(cols), math.ceil(math.sqrt(len(names))))
    for k, name in enumerate(name for name in names if name not in matches):
        places[name] = divmod(len(rows) * width + k, width)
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
