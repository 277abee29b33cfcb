"""`classes.csv`: the value, name and colour of each class."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..core.classes import TissueClass, default_colour
from ..core.errors import FinegrainError
from .files import find_beside
from .limits import MAX_CLASS_VALUE, MAX_CLASSES, check_count
from .sheets import read_sheet, report_problems, write_table

COLUMNS = ("value", "name", "colour")

_UNLABELLED = re.compile(r"|un(labell?|annotat|classifi)ed|background|none|no data|ignored?")


def find_classes(beside: Path) -> Path | None:
    return find_beside(beside, "classes.csv", "classes.xlsx")


def read_classes(path: Path) -> tuple[TissueClass, ...]:
    """Return the classes in order of value.

    A row for value 0 may name the unlabelled pixels, and is left out.
    """
    sheet = read_sheet(path, ("value", "name"), COLUMNS)
    check_count(path, len(sheet.rows), MAX_CLASSES, "classes")
    problems = list(sheet.problems)
    first_rows: dict[int | str, int] = {}
    entries = []
    for row, cells in sheet.rows:
        name = cells["name"]
        typed_colour = cells.get("colour", "")
        value = _whole_number(cells["value"])
        if value == 0 and _UNLABELLED.fullmatch(name.lower()):
            continue
        if not 1 <= value <= MAX_CLASS_VALUE:
            remedy = f"use a whole number from 1 to {MAX_CLASS_VALUE} (0 means unlabelled)"
            problems.append((row, f"{cells['value']!r} cannot be a value; {remedy}"))
        elif (first := first_rows.setdefault(value, row)) != row:
            problems.append((row, f"value {value} is also in row {first}; give each class its own"))
        if not name:
            problems.append((row, "the name is empty; fill it in"))
        elif (first := first_rows.setdefault(name.casefold(), row)) != row:
            problems.append((row, f"the name {name!r} is also in row {first}; give each class its own"))
        colour = _hex_colour(typed_colour) if typed_colour else None
        if typed_colour and not colour:
            problems.append((row, f"{typed_colour!r} is no colour; use a name such as red, or #rrggbb"))
        entries.append((value, name, colour))
    if not entries and not problems:
        problems.append((0, "there are no classes; add a row for each"))
    report_problems(path, problems)
    return tuple(
        TissueClass(value, name, colour or default_colour(position))
        for position, (value, name, colour) in enumerate(sorted(entries))
    )


def write_classes(path: Path, classes: Sequence[TissueClass]) -> None:
    write_table(path, COLUMNS, [(entry.value, entry.name, entry.colour) for entry in classes])


def _whole_number(text: str) -> int:
    """Return the whole number that the text spells, or -1 if it spells none.

    1.000 is refused too, since it is one to some people and a thousand to others.
    """
    if not re.fullmatch(r"\+?\d{1,9}([.,]\d{1,2})?([eE]\+?0?\d)?", text):
        return -1
    number = float(text.replace(",", "."))
    return int(number) if number.is_integer() else -1


def _hex_colour(text: str) -> str | None:
    from PIL import ImageColor

    if re.fullmatch(r"#?[0-9a-fA-F]{6}", text):
        return "#" + text.removeprefix("#")
    try:
        red, green, blue = ImageColor.getrgb(text.replace(" ", ""))[:3]
    except ValueError:
        return None
    return f"#{red:02x}{green:02x}{blue:02x}" if max(red, green, blue) < 256 else None


def as_in_table(
    model_classes: Sequence[TissueClass], table_classes: Sequence[TissueClass] | None
) -> tuple[TissueClass, ...]:
    """Return a model's classes, with the values that a table's labels use for them."""
    if table_classes is None:
        return tuple(model_classes)
    table_values = {entry.name.casefold(): entry.value for entry in table_classes}
    model_names = [entry.name.casefold() for entry in model_classes]
    if unknown := [entry.name for entry in table_classes if entry.name.casefold() not in model_names]:
        known = ", ".join(entry.name for entry in model_classes)
        raise FinegrainError(f"classes.csv has {unknown[0]!r}, which the model lacks. It has {known}.")
    first_unused = max(table_values.values()) + 1
    return tuple(
        replace(entry, value=table_values.get(entry.name.casefold(), unused_value))
        for unused_value, entry in enumerate(model_classes, first_unused)
    )
