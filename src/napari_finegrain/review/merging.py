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
    """Apply both sides' changes to `base`.

    Where they collide, theirs stands and mine is disputed. If one side erased a mark that the other has
    meanwhile changed, the changed mark is not lost.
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
        maps = [side.by_kind.get(name) for side in sides]
        standing[name] = combined(_standing, *maps)
        losing[name] = combined(_losing, *maps)
    disputed = _still_disputed(base, mine, theirs)
    dispute = Marks(**losing, reasons=reasons)
    if dispute.any:
        disputed[dispute.digest] = dispute
    added_by_value = {added.value: added for added in (*mine.added_classes, *theirs.added_classes)}
    return Marks(
        **standing,
        tissue=_tissue(base.tissue, mine.tissue, theirs.tissue, model_tissue),
        reasons=reasons,
        core_excluded=_reason(base.core_excluded, mine.core_excluded, theirs.core_excluded),
        disputed=tuple(disputed.values()),
        added_classes=tuple(added_by_value.values()),
        record=tuple(sorted(_kept(base.record, mine.record, theirs.record))),
    )


def _collides(base: Array, mine: Array, theirs: Array) -> Array:
    """Return where both sides changed a pixel differently, and theirs left a mark on it."""
    return np.asarray((mine != base) & (theirs != base) & (mine != theirs) & (theirs > 0))


def _standing(base: Array, mine: Array, theirs: Array) -> Array:
    return np.where((mine != base) & ~_collides(base, mine, theirs), mine, theirs)


def _losing(base: Array, mine: Array, theirs: Array) -> Array:
    return np.asarray(mine * _collides(base, mine, theirs))


def _kept[T](base: Collection[T], mine: Collection[T], theirs: Collection[T]) -> list[T]:
    """Return what either side has, unless the other has taken it back."""
    in_base = set(base)
    in_both = set(mine) & set(theirs)
    return [item for item in dict.fromkeys([*theirs, *mine]) if item not in in_base or item in in_both]


def settled(marks: Marks, *, use_later: bool) -> Marks:
    """Return the marks with the disputed ones dropped, or put in place of the earlier ones."""
    chosen = marks.disputed if use_later else ()
    reasons = tuple(dict.fromkeys(reason for side in (marks, *chosen) for reason in side.reasons))
    maps: dict[str, Any] = marks.by_kind
    for dispute in chosen:
        for name, later_map in _with_reasons(dispute, reasons).by_kind.items():
            maps[name] = combined(_later_on_top, later_map, maps.get(name))
    return replace(marks, **maps, reasons=reasons, disputed=())


def _later_on_top(later: Array, earlier: Array) -> Array:
    return np.where(later > 0, later, earlier)


def _where_unchanged(disputed: Array, before: Array, after: Array) -> Array:
    return np.asarray(disputed * (before == after))


def _where_disputed(values: Array, disputed: Array) -> Array:
    return np.asarray(values * (disputed > 0))


def without_overruled(before: Marks, after: Marks) -> Marks:
    """Return `after` without the disputes on pixels that were marked anew, since that settles them."""
    if not after.disputed:
        return after
    disputed = []
    for dispute in after.disputed:
        maps: dict[str, Any] = {}
        for name, disputed_map in dispute.by_kind.items():
            maps[name] = combined(
                _where_unchanged, disputed_map, before.by_kind.get(name), after.by_kind.get(name)
            )
        remaining = replace(dispute, **maps)
        if remaining.any:
            disputed.append(remaining)
    return replace(after, disputed=tuple(disputed))


def both_sides(marks: Marks, classes: Sequence[TissueClass]) -> tuple[list[str], list[str]]:
    """Return what the earlier marks say where they are disputed, and what the later ones say."""
    earlier = set[str]()
    later = set[str]()
    for dispute in marks.disputed:
        for name, disputed_map in dispute.by_kind.items():
            for side, words in ((marks, earlier), (dispute, later)):
                meanings = {
                    "classes": {entry.value: entry.name for entry in (*classes, *marks.added_classes)},
                    "excluded": {
                        value: f"excluded ({reason})" for value, reason in enumerate(side.reasons, 1)
                    },
                    "rescan": {ALWAYS: "always re-scan", NEVER: "never re-scan"},
                }[name]
                in_dispute = combined(_where_disputed, side.by_kind.get(name), disputed_map)
                values = in_dispute.values if in_dispute else {0}
                words.update(meanings.get(value, "no mark") for value in values)
    return sorted(earlier), sorted(later)


def with_class_values(marks: Marks, old: Sequence[TissueClass], new: Sequence[TissueClass]) -> Marks:
    """Return the same marks under another model, whose classes are matched by name."""
    new_names = {entry.name.casefold() for entry in new}
    still_added = tuple(added for added in marks.added_classes if added.name.casefold() not in new_names)
    old = (*old, *marks.added_classes)
    values = {entry.name.casefold(): entry.value for entry in (*new, *still_added)}
    if all(values.get(entry.name.casefold()) == entry.value for entry in old):
        return marks
    lookup = np.zeros(max(entry.value for entry in old) + 1, np.uint16)
    for entry in old:
        if entry.name.casefold() in values:
            lookup[entry.value] = values[entry.name.casefold()]
        elif any(side.classes and entry.value in side.classes.values for side in (marks, *marks.disputed)):
            raise FinegrainError(f"The pathologist marked {entry.name}, which this model lacks.")
    disputed = tuple(
        replace(dispute, classes=combined(lookup.take, dispute.classes)) for dispute in marks.disputed
    )
    classes = combined(lookup.take, marks.classes)
    return replace(marks, classes=classes, disputed=disputed, added_classes=still_added)


def on_hi_grid(marks: Marks, scale: int) -> Marks:
    """Return the same marks under a model that has `scale` HI pixels along an LI pixel."""
    hi_maps: dict[str, Any] = {
        name: sparse_map for name, sparse_map in marks.by_kind.items() if name != "rescan"
    }
    disputed = tuple(on_hi_grid(dispute, scale) for dispute in marks.disputed)
    if all(sparse_map.scale == scale for sparse_map in hi_maps.values()) and disputed == marks.disputed:
        return marks
    hi_maps = {name: or_none(sparse_map.rescaled(scale)) for name, sparse_map in hi_maps.items()}
    return replace(marks, **hi_maps, disputed=disputed)


def _with_reasons(marks: Marks, reasons: tuple[str, ...]) -> Marks:
    lookup = np.array([0, *(reasons.index(reason) + 1 for reason in marks.reasons)], np.uint16)
    excluded = combined(lookup.take, marks.excluded)
    return replace(marks, excluded=excluded, reasons=reasons)


def _still_disputed(base: Marks, mine: Marks, theirs: Marks) -> dict[str, Marks]:
    """Return the disputes that either side has, by digest, unless the other has settled them."""
    in_base = {dispute.digest: dispute for dispute in base.disputed}
    in_mine = {dispute.digest: dispute for dispute in mine.disputed}
    in_theirs = {dispute.digest: dispute for dispute in theirs.disputed}
    in_either = in_theirs | in_mine
    return {digest: in_either[digest] for digest in _kept(in_base, in_mine, in_theirs)}


def _tissue(
    base: Array | None, mine: Array | None, theirs: Array | None, model_tissue: Callable[[], Array]
) -> Array | None:
    if mine is None and theirs is None:
        return None
    default = model_tissue()
    base, mine, theirs = (default if mask is None else mask for mask in (base, mine, theirs))
    mask = np.where(mine != base, mine, theirs)
    return None if np.array_equal(mask, default) else mask


def _reason(base: str, mine: str, theirs: str) -> str:
    if mine in (base, theirs):
        return theirs
    if theirs == base:
        return mine
    if mine and theirs:
        return f"{theirs}; {mine}"
    return mine or theirs
