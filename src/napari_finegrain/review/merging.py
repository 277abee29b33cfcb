"""Two people's marks on one core, brought together so that none is lost."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.classes import TissueClass
from ..core.errors import FinegrainError
from ..core.sparse_map import combined
from .marks import ALWAYS, MARKS, NEVER, Edits, or_none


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
        three = [side.marks.get(name) for side in sides]
        standing[name] = combined(_standing, *three)
        losing[name] = combined(_losing, *three)
    disputed = _still_disputed(base, mine, theirs)
    if (dispute := Edits(**losing, reasons=reasons)).any:
        disputed[dispute.digest] = dispute
    return Edits(
        **standing,
        tissue=_tissue(base.tissue, mine.tissue, theirs.tissue, model_tissue),
        reasons=reasons,
        core_excluded=_reason(base.core_excluded, mine.core_excluded, theirs.core_excluded),
        disputed=tuple(disputed.values()),
        added_classes=tuple(
            {each.value: each for each in (*mine.added_classes, *theirs.added_classes)}.values()
        ),
        record=tuple(sorted(_kept(base.record, mine.record, theirs.record))),
    )


def _collides(old: Array, own: Array, other: Array) -> Array:
    return np.asarray((own != old) & (other != old) & (own != other) & (other > 0))


def _standing(old: Array, own: Array, other: Array) -> Array:
    return np.where((own != old) & ~_collides(old, own, other), own, other)


def _losing(old: Array, own: Array, other: Array) -> Array:
    return np.asarray(own * _collides(old, own, other))


def _kept[T](old: Collection[T], own: Collection[T], other: Collection[T]) -> list[T]:
    """What either side has, unless the other has taken it back."""
    was = set(old)
    both = set(own) & set(other)
    return [each for each in dict.fromkeys([*other, *own]) if each not in was or each in both]


def settled(edits: Edits, *, use_later: bool) -> Edits:
    """With the disputed marks dropped, or put in place of the earlier ones."""
    chosen = edits.disputed if use_later else ()
    reasons = tuple(dict.fromkeys(reason for each in (edits, *chosen) for reason in each.reasons))
    maps: dict[str, Any] = edits.marks
    for dispute in chosen:
        for name, marks in _with_reasons(dispute, reasons).marks.items():
            maps[name] = combined(
                lambda later, earlier: np.where(later > 0, later, earlier), marks, maps.get(name)
            )
    return replace(edits, **maps, reasons=reasons, disputed=())


def without_overruled(before: Edits, after: Edits) -> Edits:
    """A new mark on a disputed pixel settles it."""
    disputed = []
    for dispute in after.disputed:
        left: dict[str, Any] = {}
        for name, marks in dispute.marks.items():
            three = marks, before.marks.get(name), after.marks.get(name)
            left[name] = combined(lambda own, old, new: own * (old == new), *three)
        if (rest := replace(dispute, **left)).any:
            disputed.append(rest)
    return replace(after, disputed=tuple(disputed)) if after.disputed else after


def both_sides(edits: Edits, classes: Sequence[TissueClass]) -> tuple[list[str], list[str]]:
    """What the earlier marks say where they are disputed, and what the later ones say."""
    earlier = set[str]()
    later = set[str]()
    for dispute in edits.disputed:
        for name, marks in dispute.marks.items():
            for side, words in ((edits, earlier), (dispute, later)):
                meanings = {
                    "classes": {entry.value: entry.name for entry in (*classes, *edits.added_classes)},
                    "excluded": {k: f"excluded ({why})" for k, why in enumerate(side.reasons, 1)},
                    "rescan": {ALWAYS: "always re-scan", NEVER: "never re-scan"},
                }[name]
                there = combined(lambda own, where: own * (where > 0), side.marks.get(name), marks)
                values = there.values if there else {0}
                words.update(meanings.get(value, "no mark") for value in values)
    return sorted(earlier), sorted(later)


def with_class_values(edits: Edits, old: Sequence[TissueClass], new: Sequence[TissueClass]) -> Edits:
    """The same marks under another model, whose classes are matched by name."""
    still_added = tuple(
        each for each in edits.added_classes if each.name.casefold() not in {c.name.casefold() for c in new}
    )
    old = (*old, *edits.added_classes)
    values = {entry.name.casefold(): entry.value for entry in (*new, *still_added)}
    if all(values.get(entry.name.casefold()) == entry.value for entry in old):
        return edits
    lookup = np.zeros(max(entry.value for entry in old) + 1, np.uint16)
    for entry in old:
        if entry.name.casefold() in values:
            lookup[entry.value] = values[entry.name.casefold()]
        elif any(own.classes and entry.value in own.classes.values for own in (edits, *edits.disputed)):
            raise FinegrainError(f"The pathologist marked {entry.name}, which this model lacks.")
    disputed = tuple(replace(each, classes=combined(lookup.take, each.classes)) for each in edits.disputed)
    classes = combined(lookup.take, edits.classes)
    return replace(edits, classes=classes, disputed=disputed, added_classes=still_added)


def on_hi_grid(edits: Edits, scale: int) -> Edits:
    """The same marks under a model whose HI pixels are this many to an LI pixel."""
    fine: dict[str, Any] = {name: own for name, own in edits.marks.items() if name != "rescan"}
    disputed = tuple(on_hi_grid(each, scale) for each in edits.disputed)
    if all(own.scale == scale for own in fine.values()) and disputed == edits.disputed:
        return edits
    fine = {name: or_none(own.rescaled(scale)) for name, own in fine.items()}
    return replace(edits, **fine, disputed=disputed)


def _with_reasons(edits: Edits, reasons: tuple[str, ...]) -> Edits:
    lookup = np.array([0, *(reasons.index(reason) + 1 for reason in edits.reasons)], np.uint16)
    excluded = combined(lookup.take, edits.excluded)
    return replace(edits, excluded=excluded, reasons=reasons)


def _still_disputed(base: Edits, mine: Edits, theirs: Edits) -> dict[str, Edits]:
    """Those that either side has, unless the other has settled them."""
    old, own, other = ({each.digest: each for each in side.disputed} for side in (base, mine, theirs))
    return {key: (other | own)[key] for key in _kept(old, own, other)}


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
