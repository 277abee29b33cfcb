"""A core's record: what it was given, and what people did. Nothing here is computed by a network.

Two windows, or a window and a slow task, may change one record at once. `merge` joins their changes.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from ..core.arrays import Array
from ..core.errors import FinegrainError
from ..core.modes import same_size
from ..planning.settings import Settings, without_what_was_set_for_a_model
from ..rescan.delivered import Delivered
from ..rescan.rounds import Round, with_regions
from ..scan.stage import Landmark
from .attachments import Annotation, PlacedStain
from .facts import Facts, ModelFacts, ScanFacts
from .marks import Marks
from .merging import merged, on_hi_grid, with_class_values


class Order(Facts):
    """What a study asks of one of its cores. The core's results count only while it holds this very order."""

    core: str
    patient: str
    model: str  # This and the next four are digests.
    scan: str
    place: str = ""  # of the survey's file name, and its position on the stage
    hi: str = ""
    attachments: str = ""  # of the stain and the annotation
    slide: str = ""
    precision: str = "auto"
    geojson: bool = False
    settings: Settings | None = None  # None leaves the core's own.
    landmarks: tuple[Landmark, ...] | None = None  # the slide's; None leaves the core's own
    plan: str = ""  # It changes whenever the study wants a new plan.
    round: int = 0  # the number on that plan's sheet
    is_asked_for: bool = False  # Else the plan only came with the analysis.


@dataclass(frozen=True, eq=False)
class Baseline:
    """The record from which a window started. It tells the window's own changes from those of others."""

    version: str = ""  # of the marks, as the folder's history names it
    marks: Marks = field(default_factory=Marks)
    settings: Settings | None = None
    rescans: frozenset[str] = frozenset()  # their digests
    model: str = ""  # its digest
    stain: str = ""  # its version
    annotation: str = ""  # its version
    order: Order | None = None


@dataclass(frozen=True, eq=False)
class CoreRecord:
    name: str
    patient: str
    model: ModelFacts
    scan: ScanFacts
    settings: Settings
    marks: Marks
    rounds: tuple[Round, ...]
    delivered: Delivered
    stain: PlacedStain | None
    annotation: Annotation | None
    order: Order | None

    @property
    def stain_version(self) -> str:
        return self.stain.version if self.stain else ""

    @property
    def annotation_version(self) -> str:
        return self.annotation.version if self.annotation else ""

    def as_baseline(self, version: str = "") -> Baseline:
        return Baseline(
            version or self.marks.digest,
            self.marks,
            self.settings,
            self.delivered.digests,
            self.model.digest,
            self.stain_version,
            self.annotation_version,
            self.order,
        )


def marks_under(
    marks: Marks, made_in: CoreRecord, model: ModelFacts, scan: ScanFacts, hi_scale: int
) -> Marks:
    """Return marks that were made in one record as another model and its grid would hold them."""
    old = made_in.scan
    is_same_grid = old.shape == scan.shape and all(map(same_size, old.pixel_um, scan.pixel_um, strict=True))
    if marks.maps and not is_same_grid:
        raise FinegrainError(
            f"The pathologist's marks are on {old.pixel_um[0]:.3g} µm pixels, and this model's survey has "
            f"{scan.pixel_um[0]:.3g} µm."
        )
    return on_hi_grid(with_class_values(marks, made_in.model.classes, model.classes), hi_scale)


def merge(
    base: Baseline,
    mine: CoreRecord,
    theirs: CoreRecord,
    *,
    hi_scale: int,
    model_tissue: Callable[[], Array],
    has_draft: bool = False,
) -> CoreRecord:
    """Return the record with both sides' changes, and with every mark, round and re-scan of either.

    It has their model, unless mine chose another. `hi_scale` and `model_tissue` are that model's.
    With `has_draft`, my settings stay whole, since a plan was drafted under them.
    """
    takes_their_model = mine.model.digest == base.model != theirs.model.digest
    leader = theirs if takes_their_model else mine

    def translated(marks: Marks, made_in: CoreRecord) -> Marks:
        return marks_under(marks, made_in, leader.model, leader.scan, hi_scale)

    sides = translated(base.marks, mine), translated(mine.marks, mine), translated(theirs.marks, theirs)
    ordered = theirs if mine.order == base.order and theirs.order else mine
    moved_landmarks = base.settings is None or mine.settings.landmarks != base.settings.landmarks
    is_annotated_here = mine.annotation_version != base.annotation
    return replace(
        leader,
        name=ordered.name,
        patient=ordered.patient,
        order=ordered.order,
        settings=_settings(base, mine, theirs, has_draft),
        marks=merged(*sides, model_tissue),
        rounds=_rounds(mine.rounds, theirs.rounds, moved_landmarks),
        delivered=_rescans(leader, mine if takes_their_model else theirs),
        stain=_stain(base, mine, theirs),
        annotation=mine.annotation if is_annotated_here else theirs.annotation,
    )


def _settings(base: Baseline, mine: CoreRecord, theirs: CoreRecord, has_draft: bool) -> Settings:
    if base.settings is None:
        return mine.settings.changed(landmarks=mine.settings.landmarks or theirs.settings.landmarks)
    changes = base.settings.changes_in(mine.settings)
    landmarks = changes.setdefault("landmarks", theirs.settings.landmarks)
    only_mine = mine.settings.changed(landmarks=landmarks)
    is_same_model = mine.model.digest == theirs.model.digest
    if is_same_model and has_draft:
        return only_mine
    if not is_same_model and mine.model.digest != base.model:
        return only_mine
    try:
        both = theirs.settings.changed(**changes)
    except FinegrainError:  # such as a budget in minutes, where they have dropped the instrument
        both = only_mine
    if is_same_model or mine.model.classes == theirs.model.classes:
        return both
    return without_what_was_set_for_a_model(both, theirs.settings)


def _stain(base: Baseline, mine: CoreRecord, theirs: CoreRecord) -> PlacedStain | None:
    """Return their stain, unless I changed mine. A fit by hand outlasts an automatic one."""
    if theirs.stain_version == base.stain:
        return mine.stain
    if mine.stain_version == base.stain:
        return theirs.stain
    by_hand = [side.stain for side in (mine, theirs) if side.stain and side.stain.alignment.is_by_hand]
    return by_hand[0] if by_hand else mine.stain


def _rounds(mine: tuple[Round, ...], theirs: tuple[Round, ...], moved_landmarks: bool) -> tuple[Round, ...]:
    by_number = {their_round.number: their_round for their_round in with_regions(theirs)}
    for my_round in with_regions(mine):
        their_round = by_number.setdefault(my_round.number, my_round)
        if their_round.tag != my_round.tag:
            raise FinegrainError(f"It holds another round {my_round.sheet_number} for this core.")
        newer, older = (my_round, their_round) if moved_landmarks else (their_round, my_round)
        by_number[my_round.number] = replace(my_round, landmarks=newer.landmarks or older.landmarks)
    rounds = [by_number[number] for number in sorted(by_number)]
    # Their side knows best whether the latest plan was an empty one.
    for latest in theirs[-1:] or mine[-1:]:
        if latest.number > max(by_number, default=0):
            rounds.append(latest)
    return tuple(rounds)


def _rescans(leader: CoreRecord, follower: CoreRecord) -> Delivered:
    """Return both sides' files. They stay checked only if one side checked them all under the model."""
    if follower.delivered.digests <= leader.delivered.digests:
        return leader.delivered
    is_checked_alike = (follower.model.digest, follower.scan.digest) == (
        leader.model.digest,
        leader.scan.digest,
    )
    if is_checked_alike and leader.delivered.digests <= follower.delivered.digests:
        return follower.delivered
    return Delivered(follower.delivered.patches + leader.delivered.patches)
