"""A core's summary: every figure of its review. The dock, the pages and a study's tables all show these.

summary.json holds it under the same names.
"""

from typing import Literal

from ..planning.settings import Settings
from ..review.facts import Facts, ModelFacts, ScanFacts

EXCLUDED = "excluded"

type Areas = dict[str, float | None]  # by class; None for one that the model may be unable to find
type Shares = dict[str, float]  # by category, from 0 to 1
type Source = Literal["re-scans", "simulated re-scans"]


class ClassAreas(Facts):
    survey: Areas
    fused: Areas | None
    reviewed: Areas


class OtherAreas(Facts):
    tissue: float
    unfamiliar: float
    flagged: float
    missing: float
    excluded: float
    masked: float
    relabelled: float


class ShareMargins(Facts):
    """In points of the reviewed areas, by class."""

    points: dict[str, float] | None  # half of each 90% interval
    centre_offset: dict[str, float] | None = None  # from the share to its interval's centre
    why_none: str = ""


class RoundCounts(Facts):
    """Of one budget: the rounds in this plan, those before it, and those still to be planned."""

    planned: int
    earlier: int
    left: int
    earlier_percent_of_hi: float


class CurrentDoubt(Facts):
    after: Source | None
    fractions: Shares
    category_areas_mm2: dict[str, float]


class AlarmFinding(Facts):
    reason: str
    score: float
    box_um: list[float]


class Alarm(Facts):
    limit: float
    drue_score: float
    reasons: list[str]
    advice: list[str]  # for each reason
    findings: list[AlarmFinding]
    regions_checked: int
    regions_um: list[list[float]]


class PlanForecast(Facts):
    survey_accuracy: float
    survey_certainty: float
    accuracy_gain: float
    accuracy_gain_interval: list[float]
    certainty_gain: float
    enough_budget_percent: float
    enough_budget_minutes: float | None
    better_uniform_mode: str | None
    advice: str | None


class Repeat(Facts):
    region: str
    file: str
    reason: str


class ReturnedRound(Facts):
    round: int
    drift_y_um: float
    drift_x_um: float
    match: float | None


class ReturnedFiles(Facts):
    counts: dict[str, int]  # by status
    repeat: list[Repeat]
    corrected: list[dict[str, str]]  # each has its `region`, its `file`, and what it was corrected `for`
    rounds: list[ReturnedRound]
    to_scan: list[str]  # the present plan's regions that are outstanding or must be repeated


class Agreement(Facts):
    annotated_mm2: float
    survey: float
    fused: float | None


class Summary(Facts):
    software: str
    notice: str
    core: str
    patient: str
    slide: str
    settings: Settings
    model: ModelFacts
    input: ScanFacts
    core_excluded: str  # the pathologist's reason, if any
    cost: float
    minutes: float | None
    setup_minutes: dict[str, float]
    percent_of_hi: float
    round: int
    rounds: RoundCounts
    regions: dict[str, int]  # by mode
    tau_eu: float
    tau_au: float
    tau_drue: float
    fractions: Shares
    areas_mm2: ClassAreas
    share_margins: ShareMargins
    category_areas_mm2: dict[str, float]
    current: CurrentDoubt
    unjudged: Shares
    other_areas_mm2: OtherAreas
    unfamiliar_score: float
    unfamiliar: bool
    alarm: Alarm
    forecast: PlanForecast
    fused_from: Source | None
    rescans: ReturnedFiles | None
    agreement: Agreement | None
    notes: list[str]

    @property
    def classified_mm2(self) -> float:
        return sum(area or 0 for area in self.areas_mm2.reviewed.values())

    @property
    def is_changed_by_hand(self) -> bool:
        return bool(self.other_areas_mm2.relabelled or self.other_areas_mm2.excluded)

    @property
    def why_not_counted(self) -> str:
        """Why this core is no part of its patient's numbers, or nothing if it is."""
        if self.core_excluded or 0 < self.other_areas_mm2.tissue <= self.other_areas_mm2.excluded:
            return EXCLUDED
        if self.other_areas_mm2.flagged and not self.settings.accept_flagged:
            return "raised the alarm"
        return "" if self.classified_mm2 else "has no tissue"
