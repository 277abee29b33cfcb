"""Two people's marks on one core, brought together so that none is lost."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.classes import TissueClass
from ..core.errors import FinegrainError
from .edits import ALWAYS, MARKS, NEVER, Edits, or_none


def merged(base: Edits, mine: Edits, theirs: Edits, model_tissue: Callable[[], Array]) -> Edits:
    """Both sides' changes to `base`. Where they collide, theirs stands and mine is disputed.

    A mark outlives an erasure that never saw it.
    """
    if theirs.digest in (base.digest, mine.digest):
        return mine
    if mine.digest == base.digest:
        return theirs
    reasons = tuple(dict.fromkeys((*theirs.reasons, *mine.reasons, *base.reasons)))
    sides = [_with_reasons(side, reasons) for side in (base, mine, theirs)]
    standing: dict[str, Any] = {}
    losing: dict[str, Any] = {}
    for name in MARKS:
        old, own, other = (side.maps.get(name, np.uint8(0)) for side in sides)
        collides = (own != old) & (other != old) & (own != other) & (other > 0)
        standing[name] = or_none(np.where((own != old) & ~collides, own, other))
        losing[name] = or_none(np.where(collides, own, np.uint8(0)))
    disputed = _still_disputed(base, mine, theirs)
    if (dispute := Edits(**losing, reasons=reasons)).any:
        disputed[dispute.digest] = dispute
    return Edits(
        **standing,
        tissue=_tissue(base.tissue, mine.tissue, theirs.tissue, model_tissue),
        reasons=reasons,
        core_excluded=_reason(base.core_excluded, mine.core_excluded, theirs.core_excluded),
        disputed=tuple(disputed.values()),
    )


def settled(edits: Edits, *, use_later: bool) -> Edits:
    """With the disputed marks dropped, or put in place of the earlier ones."""
    chosen = edits.disputed if use_later else ()
    reasons = tuple(dict.fromkeys(reason for each in (edits, *chosen) for reason in each.reasons))
    maps: dict[str, Any] = edits.maps
    for dispute in chosen:
        for name, marks in _with_reasons(dispute, reasons).maps.items():
            maps[name] = np.where(marks > 0, marks, maps.get(name, 0))
    return replace(edits, **maps, reasons=reasons, disputed=())


def without_overruled(before: Edits, after: Edits) -> Edits:
    """A new mark on a disputed pixel settles it."""
    disputed = []
    for dispute in after.disputed:
        left: dict[str, Any] = {}
        for name, marks in dispute.maps.items():
            changed = np.not_equal(before.maps.get(name, 0), after.maps.get(name, 0))
            left[name] = or_none(marks * ~changed)
        if (rest := replace(dispute, **left)).any:
            disputed.append(rest)
    return replace(after, disputed=tuple(disputed)) if after.disputed else after


def both_sides(edits: Edits, classes: Sequence[TissueClass]) -> tuple[list[str], list[str]]:
    """What the earlier marks say where they are disputed, and what the later ones say."""
    earlier, later = set[str](), set[str]()
    for dispute in edits.disputed:
        for name, marks in dispute.maps.items():
            for side, words in ((edits, earlier), (dispute, later)):
                meanings = {
                    "classes": {entry.value: entry.name for entry in classes},
                    "excluded": {k: f"excluded ({why})" for k, why in enumerate(side.reasons, 1)},
                    "rescan": {ALWAYS: "always re-scan", NEVER: "never re-scan"},
                }[name]
                values = np.unique(side.maps[name][marks > 0]) if name in side.maps else [0]
                words.update(meanings.get(value, "no mark") for value in values)
    return sorted(earlier), sorted(later)


def with_class_values(edits: Edits, old: Sequence[TissueClass], new: Sequence[TissueClass]) -> Edits:
    """The same marks under another model, whose classes are matched by name."""
    values = {entry.name.casefold(): entry.value for entry in new}
    if all(values.get(entry.name.casefold()) == entry.value for entry in old):
        return edits
    disputed = tuple(with_class_values(each, old, new) for each in edits.disputed)
    if edits.classes is None:
        return replace(edits, disputed=disputed)
    lookup = np.zeros(max(entry.value for entry in old) + 1, np.uint16)
    for entry in old:
        if entry.name.casefold() in values:
            lookup[entry.value] = values[entry.name.casefold()]
        elif (edits.classes == entry.value).any():
            raise FinegrainError(f"The pathologist marked {entry.name}, which this model lacks.")
    return replace(edits, classes=lookup[edits.classes], disputed=disputed)


def _with_reasons(edits: Edits, reasons: tuple[str, ...]) -> Edits:
    lookup = np.array([0, *(reasons.index(reason) + 1 for reason in edits.reasons)], np.uint16)
    excluded = None if edits.excluded is None else lookup[edits.excluded]
    return replace(edits, excluded=excluded, reasons=reasons)


def _still_disputed(base: Edits, mine: Edits, theirs: Edits) -> dict[str, Edits]:
    """Those that either side has, unless the other has settled them."""
    old, own, other = ({each.digest: each for each in side.disputed} for side in (base, mine, theirs))
    return {
        key: each for key, each in (other | own).items() if key not in old or (key in own and key in other)
    }


def _tissue(
    old: Array | None, own: Array | None, other: Array | None, model_tissue: Callable[[], Array]
) -> Array | None:
    if own is None and other is None:
        return None
    default = model_tissue()
    old, own, other = (default if mask is None else mask for mask in (old, own, other))
    mask = np.where(own != old, own, other)
    return None if np.array_equal(mask, default) else mask


def _reason(old: str, own: str, other: str) -> str:
    if own in (old, other):
        return other
    if other == old:
        return own
    return f"{other}; {own}" if own and other else own or other
