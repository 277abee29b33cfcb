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
    """All that the pathologist has marked on one core. Each map is None until something is marked."""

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
        maps = {name: getattr(self, name) for name in MARKS}
        return {name: sparse_map for name, sparse_map in maps.items() if sparse_map is not None}

    @property
    def maps(self) -> dict[str, Array]:
        """Return each map that has marks, on the LI grid."""
        maps = {name: sparse_map.coarse for name, sparse_map in self.by_kind.items()}
        if self.tissue is not None:
            maps["tissue"] = self.tissue
        return maps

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
        """Return a digest that is the same for the same marks."""
        used_reasons = self.reasons if self.excluded is not None else ()
        words = (
            self.core_excluded,
            used_reasons,
            [dispute.digest for dispute in self.disputed],
            self.added_classes,
        )
        digest = hashlib.sha256(repr(words).encode())
        for name, sparse_map in self.by_kind.items():
            digest.update(name.encode() + sparse_map.digest)
        if self.tissue is not None:
            digest.update(np.packbits(self.tissue).tobytes())
        return digest.hexdigest()[:16]

    @cached_property
    def disputed_pixels(self) -> Array | None:
        """Return the LI pixels that any disputed mark touches."""
        touched = [sparse_map.touched for dispute in self.disputed for sparse_map in dispute.by_kind.values()]
        return np.any(touched, axis=0) if touched else None

    @cached_property
    def plan_key(self) -> str:
        """Return a digest of the marks that can change the plan."""
        return Marks(
            rescan=self.rescan, excluded=self.excluded, tissue=self.tissue, core_excluded=self.core_excluded
        ).digest

    def left_out(self, shape: tuple[int, int]) -> Array:
        """Return the LI pixels that are mostly excluded."""
        if self.core_excluded or self.excluded is None:
            return np.full(shape, bool(self.core_excluded))
        return self.excluded.coarse > 0

    def recorded(self, author: str, what: str, box_um: tuple[float, ...] = ()) -> Marks:
        now = datetime.now().astimezone().isoformat(timespec="milliseconds")
        return replace(self, record=(*self.record, Action(now, author, what, box_um)))

    def with_rescan(self, painting: Array) -> Marks:
        return replace(self, rescan=or_none(SparseMap.of(painting)))

    def with_class(
        self, blank: SparseMap, where: Stroke, value: int | Callable[[slice, slice], Array]
    ) -> Marks:
        """Return the marks with a stroke painted in one class.

        `blank` gives the HI grid. A value of 0 gives the pixels back to the model.
        """
        return replace(self, classes=or_none((self.classes or blank).painted(where, value)))

    def with_exclusion(self, blank: SparseMap, where: Stroke, reason: str | None) -> Marks:
        """Return the marks with a stroke excluded. A reason of None takes its pixels back in."""
        reasons = self.reasons
        value = 0
        if reason:
            reasons = tuple(dict.fromkeys((*reasons, reason)))
            value = reasons.index(reason) + 1
        excluded = (self.excluded or blank).painted(where, value)
        return replace(self, excluded=or_none(excluded), reasons=reasons)

    def with_added_class(self, name: str, known: Sequence[TissueClass]) -> Marks:
        """Return the marks with a class that the model lacks.

        Its value comes from its name, so that two windows that add the same class agree.
        """
        name = " ".join(name.split())
        taken = (*known, *self.added_classes)
        if not name or name.casefold() in {tissue_class.name.casefold() for tissue_class in taken}:
            raise FinegrainError("Give the new class a name that no other class has.")
        number = int.from_bytes(hashlib.sha256(name.casefold().encode()).digest()[:4])
        taken_colours = {tissue_class.colour for tissue_class in taken}
        free_colours = [colour for colour in reversed(PALETTE) if colour not in taken_colours]
        added = TissueClass(_FIRST_ADDED + number % _ADDED_VALUES, name, (free_colours or PALETTE)[0])
        return replace(self, added_classes=(*self.added_classes, added))


def or_none(sparse_map: SparseMap) -> SparseMap | None:
    return sparse_map if sparse_map.tiles else None
