"""The pathologist's own marks, kept apart from the model's answers."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.classes import PALETTE, TissueClass
from ..core.errors import FinegrainError
from ..core.sparse_map import SparseMap, Stroke

ALWAYS = 1
NEVER = 2

MARKS = ("rescan", "classes", "excluded")
MAPS = (*MARKS, "tissue")
_FIRST_ADDED = 2000
_ADDED_VALUES = 60_000


class Action(NamedTuple):
    """One line of the record of who marked what."""

    time: str  # ISO 8601, with its time zone
    author: str
    what: str
    box_um: tuple[float, ...]  # top, left, bottom, right; empty for the whole core


@dataclass(frozen=True, eq=False)
class Marks:
    """Each map is None until something is marked."""

    rescan: SparseMap | None = None  # LI grid: ALWAYS or NEVER
    classes: SparseMap | None = None  # HI grid: a class value, which may be the model's own, confirmed
    excluded: SparseMap | None = None  # HI grid: 1 for the first of `reasons`, and so on
    tissue: Array | None = None  # LI grid: the whole tissue mask, in place of the model's
    reasons: tuple[str, ...] = ()
    core_excluded: str = ""  # the reason, if the whole core is left out
    # Marks that were saved over different ones from another window. They count only once they are chosen.
    disputed: tuple[Marks, ...] = ()
    added_classes: tuple[TissueClass, ...] = ()  # which the model lacks
    record: tuple[Action, ...] = ()

    @property
    def by_kind(self) -> dict[str, SparseMap]:
        return {name: own for name in MARKS if (own := getattr(self, name)) is not None}

    @property
    def maps(self) -> dict[str, Array]:
        """On the LI grid."""
        tissue = {} if self.tissue is None else {"tissue": self.tissue}
        return {name: own.coarse for name, own in self.by_kind.items()} | tissue

    @property
    def any(self) -> bool:
        return bool(
            self.by_kind
            or self.tissue is not None
            or self.core_excluded
            or self.disputed
            or self.added_classes
        )

    @cached_property
    def digest(self) -> str:
        """The same for the same marks."""
        used = self.reasons if self.excluded is not None else ()
        words = self.core_excluded, used, [each.digest for each in self.disputed], self.added_classes
        digest = hashlib.sha256(repr(words).encode())
        for name, own in self.by_kind.items():
            digest.update(name.encode() + own.digest)
        digest.update(b"" if self.tissue is None else np.packbits(self.tissue).tobytes())
        return digest.hexdigest()[:16]

    @cached_property
    def disputed_pixels(self) -> Array | None:
        """LI grid: those that any disputed mark touches."""
        touched = [own.touched for each in self.disputed for own in each.by_kind.values()]
        return np.any(touched, axis=0) if touched else None

    @cached_property
    def plan_key(self) -> str:
        """Changes whenever the plan may."""
        return Marks(self.rescan, None, self.excluded, self.tissue, (), self.core_excluded).digest

    def left_out(self, shape: tuple[int, int]) -> Array:
        """LI grid: the pixels that are mostly excluded."""
        if self.core_excluded or self.excluded is None:
            return np.full(shape, bool(self.core_excluded))
        return self.excluded.coarse > 0

    def recorded(self, author: str, what: str, box_um: tuple[float, ...] = ()) -> Marks:
        now = datetime.now().astimezone().isoformat(timespec="milliseconds")
        return replace(self, record=(*self.record, Action(now, author, what, box_um)))

    def with_rescan(self, marked_pixels: Array) -> Marks:
        return replace(self, rescan=or_none(SparseMap.of(marked_pixels)))

    def with_class(
        self, blank: SparseMap, where: Stroke, value: int | Callable[[slice, slice], Array]
    ) -> Marks:
        """`blank` gives the HI grid. A value of 0 gives the pixels back to the model."""
        return replace(self, classes=or_none((self.classes or blank).painted(where, value)))

    def with_exclusion(self, blank: SparseMap, where: Stroke, reason: str | None) -> Marks:
        """A reason of None takes the pixels back in."""
        reasons = tuple(dict.fromkeys((*self.reasons, reason))) if reason else self.reasons
        excluded = (self.excluded or blank).painted(where, reasons.index(reason) + 1 if reason else 0)
        return replace(self, excluded=or_none(excluded), reasons=reasons)

    def with_added_class(self, name: str, known: Sequence[TissueClass]) -> Marks:
        """Its value comes from its name, so that two windows that add the same class agree."""
        name = " ".join(name.split())
        taken = (*known, *self.added_classes)
        if not name or name.casefold() in {entry.name.casefold() for entry in taken}:
            raise FinegrainError("Give the new class a name that no other class has.")
        number = int.from_bytes(hashlib.sha256(name.casefold().encode()).digest()[:4])
        free = [colour for colour in PALETTE[::-1] if colour not in {entry.colour for entry in taken}]
        added = TissueClass(_FIRST_ADDED + number % _ADDED_VALUES, name, (free or PALETTE)[0])
        return replace(self, added_classes=(*self.added_classes, added))


def or_none(marked_pixels: SparseMap) -> SparseMap | None:
    return marked_pixels if marked_pixels.tiles else None
