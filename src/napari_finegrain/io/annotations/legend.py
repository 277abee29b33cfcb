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
    """Return the value of each class by its name. A plain name's value is its position, counted from 1."""
    values = {}
    for position, entry in enumerate(classes, 1):
        if isinstance(entry, str):
            values[entry] = position
        else:
            values[entry.name] = entry.value
    return values


def name_key(name: str) -> str:
    """Return the form in which names are compared.

    File names and hand-typed names vary in letter case, and in what stands between words.
    """
    return " ".join(name.casefold().replace("_", " ").split())


def in_order(names: Iterable[str]) -> list[str]:
    """Return each name once, alphabetically. A file's classes are numbered so when none are given."""
    spellings = {name_key(name): name for name in sorted(set(names), reverse=True)}
    return [spellings[key] for key in sorted(spellings)]


def values_for(source: Path, names: Iterable[str], classes: Classes | None) -> dict[str, int]:
    """Return the value of each name. An unknown name is refused, since it may be a misspelt class."""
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
    shown = ", ".join(texts[:most])
    if len(texts) > most:
        return f"{shown} and {len(texts) - most} more"
    return shown


def erases(ignored_name: str) -> bool:
    """Return whether an ignored class removes the labels under it.

    QuPath's ignored classes end in a star. Of them, Region* and the background only surround others.
    """
    return name_key(ignored_name.strip("*")) not in ("region", "background")
