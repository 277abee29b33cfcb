"""The files that have come back from the instrument, and what checking them showed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..core.arrays import Array
from ..core.modes import Mode
from ..core.scratch import release, scratch
from ..core.windows import Window
from ..scan.regrid import Pair, described
from ..scan.response import Response
from ..scan.stack import Stack


@dataclass(frozen=True, eq=False)
class Patch:
    """One re-scan: the model's bands, at the file's own pixel size, upright on the survey."""

    name: str
    digest: str
    stack: Stack
    round: int
    region: str  # empty if it answers to none
    mode: Mode | None  # as which the model takes it, if it can
    corner_um: Pair  # before the stage's drift
    verified: bool = False  # that it is of this tissue
    fault: str | None = None  # why it must be repeated
    response: Response = field(default_factory=Response)  # against the survey's; undone as it is read

    @property
    def extent_um(self) -> Array:
        return np.multiply(self.stack.shape[1:], described(self.stack)[1])


@dataclass(frozen=True, eq=False)
class Delivered:
    patches: tuple[Patch, ...] = ()
    # Both are by round, since the slide is remounted between rounds.
    drift_um: Mapping[int, Pair] = field(default_factory=dict)
    match: Mapping[int, float | None] = field(default_factory=dict)

    @cached_property
    def digests(self) -> frozenset[str]:
        return frozenset(patch.digest for patch in self.patches)

    def corner_um(self, patch: Patch) -> Array:
        return np.add(patch.corner_um, self.drift_um.get(patch.round, (0, 0)))

    @property
    def is_checked(self) -> bool:
        return all(patch.round in self.drift_um for patch in self.patches)

    @property
    def any_fused(self) -> bool:
        return any(patch.mode and not patch.fault for patch in self.patches)


def copied(stack: Stack, indices: Sequence[int]) -> Array:
    """Some bands, so that they no longer depend on their file."""
    values = scratch((len(indices), *stack.shape[1:]), np.float32)
    for strip in Window.whole(stack.shape).strips(2**20):
        values[:, *strip.slices()] = stack.read(indices, *strip.slices())
        release(values)
    return values
