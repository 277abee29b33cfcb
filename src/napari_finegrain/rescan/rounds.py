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
from ..scan.stack import Stack
from ..scan.stage import Landmark, Stage, fit_landmarks, stage_of
from ..scan.survey import Survey

# Rounds that formats 1 and 2 handed out have tags of four characters.
_IDENTIFIER = re.compile(r"(?<![0-9a-f])([0-9a-f]{8}|[0-9a-f]{4})-r(\d+)-(\d{4,})", re.IGNORECASE)
_LONGEST_LABEL = 40


@dataclass(frozen=True)
class RequestedScan:
    """How the operator is to scan a region."""

    mode_name: str
    label: str
    bands: tuple[Band, ...]  # to acquire
    pixel_um: float


@dataclass(frozen=True, eq=False)
class Round:
    """One plan. If it has no regions, it says that nothing is asked for, and the next takes its number."""

    number: int  # It counts every plan that this core has handed out.
    tag: str  # see `tag_of`
    regions: Regions
    grid_um: Pair  # the size of the pixels in which `regions` are counted
    scans: dict[int, RequestedScan]  # by the values of `regions.modes`
    landmarks: tuple[Landmark, ...]
    directions: tuple[int, int] | None  # the instrument's stage axes
    notes: tuple[str, ...] = ()
    label: str = ""  # names the core in each region's identifier
    study_number: int = 0  # A study counts the times at the instrument, and not the plans.

    @property
    def boxes_um(self) -> Array:
        return np.asarray(self.regions.boxes * np.tile(self.grid_um, 2))

    @property
    def sheet_number(self) -> int:
        """The number that people see."""
        return self.study_number or self.number

    @property
    def span(self) -> int:
        """How many numbers it takes. Simulated rounds are handed out together, and take one each."""
        return 1 + int(self.regions.rounds.max(initial=0))

    @property
    def last_sheet_number(self) -> int:
        return self.sheet_number + self.span - 1

    @property
    def sheet_numbers(self) -> list[int]:
        return [self.sheet_number + later for later in self.regions.rounds.tolist()]

    def identifiers(self) -> list[str]:
        start = f"{self.label}-{self.tag}" if self.label else self.tag
        return [f"{start}-r{number}-{count:04d}" for count, number in enumerate(self.sheet_numbers, start=1)]

    def has_region(self, tag: str, number: int, position: int) -> bool:
        is_known = tag == self.tag and 0 <= position < len(self.regions)
        return is_known and number == self.sheet_number + int(self.regions.rounds[position])

    def followed_by(self, later: Round, survey: Survey) -> Round:
        regions = self.regions.followed_by(later.regions)
        notes = tuple(dict.fromkeys(self.notes + later.notes))
        return replace(
            self,
            tag=tag_of(survey, regions, self.label),
            regions=regions,
            scans=self.scans | later.scans,
            notes=notes,
        )

    def stage(self, survey: Stack) -> Stage:
        return fit_landmarks(self.landmarks) if self.landmarks else stage_of(survey, self.directions)

    def asks_the_same(self, other: Round) -> bool:
        return (
            np.array_equal(self.boxes_um, other.boxes_um)
            and np.array_equal(self.regions.modes, other.regions.modes)
            and (self.scans, self.directions) == (other.scans, other.directions)
            and other.label in ("", self.label)
        )


def label_of(core: str) -> str:
    """Return the core's name as any instrument's software can put it in a file's name."""
    return re.sub(r"[^A-Za-z0-9]+", "-", core)[:_LONGEST_LABEL].strip("-") or "core"


def tag_of(survey: Survey, regions: Regions, core: str) -> str:
    """Return a digest of all three, so that a file for another core or another plan is never misplaced."""
    content = f"{core}{survey.digest}".encode() + regions.boxes.tobytes() + regions.modes.tobytes()
    return hashlib.sha256(content).hexdigest()[:8]


def parse_identifier(name: str) -> tuple[str, int, int] | None:
    """The tag, the round's number and the region's position, from anywhere in a file's name."""
    match = _IDENTIFIER.search(name)
    return (match[1].lower(), int(match[2]), int(match[3]) - 1) if match else None


def with_regions(rounds: Iterable[Round]) -> list[Round]:
    return [handed_out for handed_out in rounds if len(handed_out.regions)]


def numbered_after(rounds: Sequence[Round], new: Round, study_number: int = 0) -> Round:
    """Return a plan as it would be handed out now: the last round, if it asks the same, or else the next."""
    earlier = with_regions(rounds)
    if not earlier:
        return replace(new, number=1, study_number=study_number)
    last = earlier[-1]
    if new.asks_the_same(last):
        return replace(last, landmarks=new.landmarks or last.landmarks, notes=new.notes)
    if last.study_number and not study_number:
        study_number = last.study_number + last.span
    return replace(new, number=last.number + last.span, study_number=study_number)


def with_round(rounds: Sequence[Round], new: Round) -> tuple[Round, ...]:
    return (*(earlier for earlier in with_regions(rounds) if earlier.number != new.number), new)
