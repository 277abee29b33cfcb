"""A plan once it has been handed out. Its regions keep their identifiers for good, because the operator
names files after them. It says by itself what to scan and where, so it holds under any later model."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.arrays import Array
from ..core.bands import Band
from ..planning.regions import Regions
from ..scan.regrid import Pair
from ..scan.stage import Landmark, Stage, fit_landmarks, stage_of
from ..scan.survey import Survey

_IDENTIFIER = re.compile(r"(?<![0-9a-f])([0-9a-f]{4})-r(\d+)-(\d{4,})", re.IGNORECASE)


@dataclass(frozen=True)
class RequestedScan:
    """How the operator is to scan a region."""

    mode_name: str
    label: str
    bands: tuple[Band, ...]  # to acquire
    pixel_um: float


@dataclass(frozen=True, eq=False)
class Round:
    """One with no regions says that nothing is asked for, and gives up its number to the next."""

    number: int
    tag: str  # see `tag_of`
    regions: Regions
    grid_um: Pair  # the size of the pixels in which `regions` are counted
    scans: dict[int, RequestedScan]  # by the values of `regions.modes`
    landmarks: tuple[Landmark, ...]
    directions: tuple[int, int] | None  # the instrument's stage axes
    notes: tuple[str, ...] = ()

    @property
    def boxes_um(self) -> Array:
        return np.asarray(self.regions.boxes * np.tile(self.grid_um, 2))

    @property
    def last_number(self) -> int:
        """Simulated rounds are handed out together, and take a number each."""
        return self.number + int(self.regions.rounds.max(initial=0))

    @property
    def numbers(self) -> list[int]:
        return [self.number + later for later in self.regions.rounds.tolist()]

    def identifiers(self) -> list[str]:
        return [f"{self.tag}-r{number}-{k:04d}" for k, number in enumerate(self.numbers, start=1)]

    def has_region(self, tag: str, number: int, position: int) -> bool:
        known = tag == self.tag and 0 <= position < len(self.regions)
        return known and number == self.number + int(self.regions.rounds[position])

    def followed_by(self, later: Round, survey: Survey) -> Round:
        regions = self.regions.followed_by(later.regions)
        notes = tuple(dict.fromkeys(self.notes + later.notes))
        return replace(
            self, tag=tag_of(survey, regions), regions=regions, scans=self.scans | later.scans, notes=notes
        )

    def stage(self, survey: Survey) -> Stage:
        return fit_landmarks(self.landmarks) if self.landmarks else stage_of(survey.stack, self.directions)

    def asks_the_same(self, other: Round) -> bool:
        return (
            np.array_equal(self.boxes_um, other.boxes_um)
            and np.array_equal(self.regions.modes, other.regions.modes)
            and (self.scans, self.directions) == (other.scans, other.directions)
        )


def tag_of(survey: Survey, regions: Regions) -> str:
    """From the content of both, so that a file named for another core or another plan is never misplaced."""
    content = survey.digest.encode() + regions.boxes.tobytes() + regions.modes.tobytes()
    return hashlib.sha256(content).hexdigest()[:4]


def parse_identifier(name: str) -> tuple[str, int, int] | None:
    """The tag, the round's number and the region's position, from anywhere in a file's name."""
    found = _IDENTIFIER.search(name)
    return (found[1].lower(), int(found[2]), int(found[3]) - 1) if found else None


def with_regions(rounds: Iterable[Round]) -> list[Round]:
    return [each for each in rounds if len(each.regions)]


def numbered_after(rounds: Sequence[Round], new: Round) -> Round:
    """A plan as it would be handed out now: the last round, if it asks the same, or else the next."""
    earlier = with_regions(rounds)
    if earlier and new.asks_the_same(earlier[-1]):
        return replace(earlier[-1], landmarks=new.landmarks or earlier[-1].landmarks, notes=new.notes)
    return replace(new, number=earlier[-1].last_number + 1 if earlier else 1)


def with_round(rounds: Sequence[Round], new: Round) -> tuple[Round, ...]:
    return (*(each for each in with_regions(rounds) if each.number != new.number), new)
