"""A case: one core's record, with the analysis that was derived from it."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from ..analysis.maps import Analysis
from ..core.classes import TissueClass
from ..core.sparse_map import SparseMap
from ..planning.costs import CostModel
from ..planning.regions import Regions
from ..planning.settings import Settings
from ..rescan.delivered import Delivered
from ..rescan.fuse import Fused
from ..rescan.rounds import Round, with_regions
from ..scan.stack import Stack
from .attachments import Annotation, PlacedStain
from .describing import model_facts, scan_facts
from .kept import KeptResults
from .marks import Marks
from .merging import without_overruled
from .record import Baseline, CoreRecord, Order

_THRESHOLDS = {"tau_eu", "tau_au", "tau_drue", "ue_rule", "accept_flagged"}


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    analysis: Analysis
    settings: Settings = field(default_factory=Settings)
    marks: Marks = field(default_factory=Marks)
    hi: Stack | None = None  # to simulate the re-scans from, until real ones arrive
    rounds: tuple[Round, ...] = ()  # those handed out
    delivered: Delivered = field(default_factory=Delivered)
    patient: str = ""
    source: Path | None = None
    wants_next_round: bool = False  # else the plan is the last round, whatever the settings and marks
    last_saved: Baseline = field(default_factory=Baseline)
    # The saved map of a folder whose HI file has gone, with the plan for which it holds.
    saved_fused: tuple[Regions, Fused] | None = None
    simulated: Round | None = None  # while rounds are being simulated: those so far
    stain: PlacedStain | None = None
    annotation: Annotation | None = None
    order: Order | None = None  # the last that it took from its study
    kept: KeptResults = field(default_factory=KeptResults)

    @property
    def record(self) -> CoreRecord:
        return CoreRecord(
            self.name,
            self.patient,
            model_facts(self.analysis.model, self.analysis.survey),
            scan_facts(self.analysis.model, self.analysis.survey, self.analysis.runtime, self.source),
            self.settings,
            self.marks,
            self.rounds,
            self.delivered,
            self.stain,
            self.annotation,
            self.order,
        )

    @property
    def title(self) -> str:
        """The core's name, with its slide's if a study gave it one."""
        return f"{self.slide} {self.name}".strip()

    @property
    def slide(self) -> str:
        return self.order.slide if self.order else ""

    @property
    def study_number(self) -> int:
        """The number that its study wants on the next plan, or 0 if the core's own count goes on."""
        taken = self.last_saved.order
        is_new = self.order is not None and (taken is None or taken.plan != self.order.plan)
        return self.order.round if self.order and is_new else 0

    @property
    def classes(self) -> tuple[TissueClass, ...]:
        """The model's, and then any that the pathologist has added."""
        return *self.analysis.model.classes, *self.marks.added_classes

    @property
    def no_marks(self) -> SparseMap:
        return SparseMap(self.analysis.shape, self.analysis.model.hi.scale)

    @property
    def stain_version(self) -> str:
        return self.stain.version if self.stain else ""

    @property
    def rounds_done(self) -> list[Regions]:
        """The rounds of the present budget that have come back. Once all have, a new budget starts."""
        begun = {patch.round for patch in self.delivered.patches}
        rounds = (
            [self.simulated]
            if self.simulated
            else [handed_out for handed_out in self.rounds if handed_out.number in begun]
        )
        done = [regions for handed_out in rounds for regions in handed_out.regions.by_round()]
        return done[len(done) - len(done) % self.settings.rounds :]

    def next_allowance(self, cost_model: CostModel, skipped: int = 0) -> float:
        """`skipped` rounds could buy nothing, and leave their part to this one."""
        done = self.rounds_done
        return cost_model.round_allowance(
            self.settings, len(done) + skipped, sum(map(cost_model.spent, done))
        )

    @property
    def plan_is_frozen(self) -> bool:
        return bool(self.rounds) and not self.wants_next_round

    @property
    def has_unsaved_work(self) -> bool:
        """Of the settings only landmarks count, and of stains only one that was fitted by hand."""
        saved = self.last_saved
        landmarks = saved.settings.landmarks if saved.settings else ()
        return (
            self.marks.digest != saved.marks.digest
            or self.delivered.digests != saved.rescans
            or self.settings.landmarks != landmarks
            or bool(self.stain and self.stain.alignment.is_by_hand and self.stain_version != saved.stain)
        )

    def for_next_round(self) -> Case:
        return replace(self, wants_next_round=True)

    def with_settings(self, settings: Settings) -> Case:
        """A change to how the plan is made asks for the next round.

        Once re-scans of the last round have come back, the thresholds only sort the doubt that is left.
        """
        steering = set(self.settings.changes_in(settings)) - {"landmarks", *settings.idle_thresholds}
        rounds = with_regions(self.rounds)
        if rounds and any(patch.round == rounds[-1].number for patch in self.delivered.patches):
            steering -= _THRESHOLDS
        return replace(self, settings=settings, wants_next_round=self.wants_next_round or bool(steering))

    def with_marks(self, marks: Marks) -> Case:
        """Painting the plan asks for the next round. Correcting or excluding tissue does not."""
        painted = Marks(marks.rescan).digest != Marks(self.marks.rescan).digest
        marks = without_overruled(self.marks, marks)
        return replace(self, marks=marks, wants_next_round=self.wants_next_round or painted)
