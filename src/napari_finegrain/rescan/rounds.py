"""A plan once it has been written out. Its regions keep their identifiers for good, because the operator
names files after them."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.bands import Band
from ..planning.regions import Regions
from ..scan.stage import Landmark, Stage, fit_landmarks, stage_of
from ..scan.survey import Survey

_IDENTIFIER = re.compile(r"(?<![0-9a-f])([0-9a-f]{4})-r(\d+)-(\d{4,})", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Round:
    number: int
    tag: str  # see `tag_of`
    key: str  # of the settings and edits that made it
    regions: Regions
    bands: dict[int, tuple[Band, ...]]  # to acquire, by mode
    landmarks: tuple[Landmark, ...]
    directions: tuple[int, int] | None  # the instrument's stage axes

    def identifiers(self) -> list[str]:
        return [f"{self.tag}-r{self.number}-{k:04d}" for k in range(1, len(self.regions) + 1)]

    def stage(self, survey: Survey) -> Stage:
        return fit_landmarks(self.landmarks) if self.landmarks else stage_of(survey.stack, self.directions)

    def asks_the_same(self, other: "Round") -> bool:
        mine, theirs = self.regions, other.regions
        same_regions = np.array_equal(mine.boxes, theirs.boxes) and np.array_equal(mine.modes, theirs.modes)
        return same_regions and self.bands == other.bands


def tag_of(survey: Survey, regions: Regions) -> str:
    """From the content of both, so that a file named for another core or another plan is never misplaced."""
    return hashlib.sha256(
        survey.digest.encode() + regions.boxes.tobytes() + regions.modes.tobytes()
    ).hexdigest()[:4]


def parse_identifier(name: str) -> tuple[str, int, int] | None:
    """The tag, the round's number and the region's position, from anywhere in a file's name."""
    found = _IDENTIFIER.search(name)
    return (found[1].lower(), int(found[2]), int(found[3]) - 1) if found else None


def with_round(rounds: Sequence[Round], new: Round) -> tuple[Round, ...]:
    """An empty plan is no round."""
    kept = [each for each in rounds if each.number != new.number]
    return tuple(kept + [new] * bool(len(new.regions)))
