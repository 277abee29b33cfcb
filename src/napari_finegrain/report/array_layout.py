"""A study's cores in the order of the array, and of their need for a pathologist."""

import math
import re
from collections.abc import Sequence
from typing import Any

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


def needing_eyes(rows: Sequence[dict[str, Any]]) -> list[int]:
    """Alarms first, then by the share that needs a pathologist and has no mark yet."""
    left = [k for k, own in enumerate(rows) if own.get("unfamiliar") or own.get("unjudged")]
    left = [k for k in left if rows[k]["status"] != "excluded"]
    return sorted(left, key=lambda k: (not rows[k]["unfamiliar"], -rows[k]["unjudged"]))
