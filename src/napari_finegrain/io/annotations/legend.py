"""From the class names in a file to the values of a label map."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...core.classes import TissueClass
from ...core.errors import FinegrainError
from ..limits import MAX_CLASS_VALUE, MAX_CLASSES, check_count

Classes = Sequence[str | TissueClass]


def class_values(classes: Classes) -> dict[str, int]:
    return {
        item if isinstance(item, str) else item.name: position if isinstance(item, str) else item.value
        for position, item in enumerate(classes, 1)
    }


def name_key(name: str) -> str:
    """File names and hand-typed names vary in letter case, and in what stands between words."""
    return " ".join(name.casefold().replace("_", " ").split())


def in_order(names: Iterable[str]) -> list[str]:
    """Each name once, alphabetically: the numbering of a file's classes when none is given."""
    spellings = {name_key(name): name for name in sorted(set(names), reverse=True)}
    return [spellings[key] for key in sorted(spellings)]


def values_for(source: Path, names: Iterable[str], classes: Classes | None) -> dict[str, int]:
    """The value of each name. An unknown name is refused, since it may be a misspelt class."""
    distinct = set(names)
    check_count(source, len(distinct), MAX_CLASSES, "classes")
    known = class_values(in_order(distinct) if classes is None else classes)
    by_key = {name_key(name): value for name, value in known.items()}
    if unknown := sorted(name for name in distinct if name_key(name) not in by_key):
        raise FinegrainError(
            f"{source} uses {listed(map(repr, unknown))}, and the classes are {listed(known)}. "
            "Rename those annotations, or add their classes to classes.csv."
        )
    return {name: known.get(name, by_key[name_key(name)]) for name in distinct}


def label_dtype(source: Path, highest: float) -> np.dtype[Any]:
    if highest > MAX_CLASS_VALUE:
        raise FinegrainError(
            f"{source} has the value {highest}. Number the classes from 1 to {MAX_CLASS_VALUE}."
        )
    return np.dtype(np.uint8 if highest < 256 else np.uint16)


def listed(items: Iterable[object], most: int = 12) -> str:
    texts = list(map(str, items))
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")


def erases(ignored: str) -> bool:
    """Of QuPath's ignored classes, which end in a star, Region* and the background only surround others."""
    return name_key(ignored.strip("*")) not in ("region", "background")
