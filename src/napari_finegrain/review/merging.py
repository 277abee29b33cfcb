"""Two people's marks on one core, brought together so that none is lost."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.classes import TissueClass
from ..core.errors import FinegrainError
from ..core.sparse_map import combined
from .marks import ALWAYS, MARKS, NEVER, Marks, or_none


def merged(base: Marks, mine: Marks, theirs: Marks, model_tissue: Callable[[], Array]) -> Marks:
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
        three = [side.by_kind.get(name) for side in sides]
        standing[name] = combined(_standing, *three)
        losing[name] = combined(_losing, *three)
    disputed = _still_disputed(base, mine, theirs)
    if (dispute := Marks(**losing, reasons=reasons)).any:
        disputed[dispute.digest] = dispute
    return Marks(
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


def settled(marks: Marks, *, use_later: bool) -> Marks:
    """With the disputed marks dropped, or put in place of the earlier ones."""
    chosen = marks.disputed if use_later else ()
    reasons = tuple(dict.fromkeys(reason for each in (marks, *chosen) for reason in each.reasons))
    maps: dict[str, Any] = marks.by_kind
    for dispute in chosen:
        for name, marked_pixels in _with_reasons(dispute, reasons).by_kind.items():
            maps[name] = combined(
                lambda later, earlier: np.where(later > 0, later, earlier), marked_pixels, maps.get(name)
            )
    return replace(marks, **maps, reasons=reasons, disputed=())


def without_overruled(before: Marks, after: Marks) -> Marks:
    """A new mark on a disputed pixel settles it."""
    disputed = []
    for dispute in after.disputed:
        left: dict[str, Any] = {}
        for name, marked_pixels in dispute.by_kind.items():
            three = marked_pixels, before.by_kind.get(name), after.by_kind.get(name)
            left[name] = combined(lambda own, old, new: own * (old == new), *three)
        if (rest := replace(dispute, **left)).any:
            disputed.append(rest)
    return replace(after, disputed=tuple(disputed)) if after.disputed else after


def both_sides(marks: Marks, classes: Sequence[TissueClass]) -> tuple[list[str], list[str]]:
    """What the earlier marks say where they are disputed, and what the later ones say."""
    earlier = set[str]()
    later = set[str]()
    for dispute in marks.disputed:
        for name, marked_pixels in dispute.by_kind.items():
            for side, words in ((marks, earlier), (dispute, later)):
                meanings = {
                    "classes": {entry.value: entry.name for entry in (*classes, *marks.added_classes)},
                    "excluded": {k: f"excluded ({why})" for k, why in enumerate(side.reasons, 1)},
                    "rescan": {ALWAYS: "always re-scan", NEVER: "never re-scan"},
                }[name]
                there = combined(lambda own, where: own * (where > 0), side.by_kind.get(name), marked_pixels)
                values = there.values if there else {0}
                words.update(meanings.get(value, "no mark") for value in values)
    return sorted(earlier), sorted(later)


def with_class_values(marks: Marks, old: Sequence[TissueClass], new: Sequence[TissueClass]) -> Marks:
    """The same marks under another model, whose classes are matched by name."""
    still_added = tuple(
        each for each in marks.added_classes if each.name.casefold() not in {c.name.casefold() for c in new}
    )
    old = (*old, *marks.added_classes)
    values = {entry.name.casefold(): entry.value for entry in (*new, *still_added)}
    if all(values.get(entry.name.casefold()) == entry.value for entry in old):
        return marks
    lookup = np.zeros(max(entry.value for entry in old) + 1, np.uint16)
    for entry in old:
        if entry.name.casefold() in values:
            lookup[entry.value] = values[entry.name.casefold()]
        elif any(own.classes and entry.value in own.classes.values for own in (marks, *marks.disputed)):
            raise FinegrainError(f"The pathologist marked {entry.name}, which this model lacks.")
    disputed = tuple(replace(each, classes=combined(lookup.take, each.classes)) for each in marks.disputed)
    classes = combined(lookup.take, marks.classes)
    return replace(marks, classes=classes, disputed=disputed, added_classes=still_added)


def on_hi_grid(marks: Marks, scale: int) -> Marks:
    """The same marks under a model whose HI pixels are this many to an LI pixel."""
    fine: dict[str, Any] = {name: own for name, own in marks.by_kind.items() if name != "rescan"}
    disputed = tuple(on_hi_grid(each, scale) for each in marks.disputed)
    if all(own.scale == scale for own in fine.values()) and disputed == marks.disputed:
        return marks
    fine = {name: or_none(own.rescaled(scale)) for name, own in fine.items()}
    return replace(marks, **fine, disputed=disputed)


def _with_reasons(marks: Marks, reasons: tuple[str, ...]) -> Marks:
    lookup = np.array([0, *(reasons.index(reason) + 1 for reason in marks.reasons)], np.uint16)
    excluded = combined(lookup.take, marks.excluded)
    return replace(marks, excluded=excluded, reasons=reasons)


def _still_disputed(base: Marks, mine: Marks, theirs: Marks) -> dict[str, Marks]:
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
