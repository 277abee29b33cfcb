"""The pathologist's own marks, kept apart from the model's answers."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..core.arrays import Array

ALWAYS, NEVER = 1, 2

MARKS = ("rescan", "classes", "excluded")
MAPS = (*MARKS, "tissue")


@dataclass(frozen=True, eq=False)
class Edits:
    """Each map is on the LI grid, and None until something is marked."""

    rescan: Array | None = None  # ALWAYS or NEVER
    classes: Array | None = None  # a class value, in place of the model's
    excluded: Array | None = None  # 1 for the first of `reasons`, and so on
    tissue: Array | None = None  # the whole tissue mask, in place of the model's
    reasons: tuple[str, ...] = ()
    core_excluded: str = ""  # the reason, if the whole core is left out
    # Marks that were saved over different ones from another window. They count only once they are chosen.
    disputed: tuple["Edits", ...] = ()

    @property
    def maps(self) -> dict[str, Array]:
        return {name: array for name in MAPS if (array := getattr(self, name)) is not None}

    @property
    def any(self) -> bool:
        return bool(self.maps or self.core_excluded or self.disputed)

    @cached_property
    def digest(self) -> str:
        """The same for the same marks."""
        used = self.reasons if self.excluded is not None else ()
        digest = hashlib.sha256(
            f"{self.core_excluded!r}{used}{[each.digest for each in self.disputed]}".encode()
        )
        for name, marks in self.maps.items():
            places = np.flatnonzero(marks)
            digest.update(
                name.encode() + places.tobytes() + marks.ravel()[places].astype(np.uint16).tobytes()
            )
        return digest.hexdigest()[:16]

    @cached_property
    def disputed_pixels(self) -> Array | None:
        masks = [marks > 0 for each in self.disputed for marks in each.maps.values()]
        return np.any(masks, axis=0) if masks else None

    @cached_property
    def plan_key(self) -> str:
        """Changes whenever the plan may."""
        digest = hashlib.sha256(bytes([bool(self.core_excluded)]))
        for name, array in self.maps.items():
            if name != "classes":
                digest.update(name.encode() + array.astype(np.uint8).tobytes())
        return digest.hexdigest()[:16]

    def left_out(self, shape: tuple[int, int]) -> Array:
        if self.core_excluded or self.excluded is None:
            return np.full(shape, bool(self.core_excluded))
        return self.excluded > 0

    def with_rescan(self, marks: Array) -> "Edits":
        return replace(self, rescan=or_none(marks.astype(np.uint8)))

    def with_class(self, where: Array, value: int) -> "Edits":
        """A value of 0 gives the pixels back to the model."""
        return replace(self, classes=_marked(self.classes, where, value))

    def with_exclusion(self, where: Array, reason: str | None) -> "Edits":
        """A reason of None takes the pixels back in."""
        if reason is None:
            return replace(self, excluded=_marked(self.excluded, where, 0))
        reasons = tuple(dict.fromkeys((*self.reasons, reason)))
        return replace(
            self, excluded=_marked(self.excluded, where, reasons.index(reason) + 1), reasons=reasons
        )


def _marked(marks: Array | None, where: Array, value: int) -> Array | None:
    return or_none(np.where(where, value, 0 if marks is None else marks).astype(np.uint16))


def or_none(marks: Array) -> Array | None:
    return marks if marks.any() else None
