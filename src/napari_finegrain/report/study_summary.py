"""A study's summary: its cores, patients and measures. Every table, page and panel of a study shows this."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from ..core.words import counted
from .measures import Estimate, Measure, estimate, measures_of, source_of
from .plan_table import PlanRow
from .summary import EXCLUDED, Summary

type Status = Literal["analysed", "re-scanned", "reviewed", "excluded", "interrupted", "failed", "missing"]

_WITHOUT_RESULTS = {"interrupted": "is not up to date", "failed": "failed", "missing": "is missing"}


@dataclass(frozen=True, eq=False)
class CoreSummary:
    slide: str
    name: str
    patient: str
    data: Mapping[str, str]  # the table's own columns
    folder: Path
    status: Status
    note: str
    summary: Summary | None = None  # None unless its results are those of the study's record
    regions: Sequence[PlanRow] = ()  # of its present plan

    @property
    def title(self) -> str:
        return f"{self.slide} {self.name}".strip()

    @property
    def why_not_counted(self) -> str:
        if self.summary is None:
            return _WITHOUT_RESULTS[self.status]
        return self.summary.why_not_counted

    @property
    def raised_the_alarm(self) -> bool:
        return self.summary is not None and self.summary.unfamiliar

    @property
    def unjudged(self) -> float:
        """The share of its tissue that needs a pathologist, and has no mark yet."""
        return sum(self.summary.unjudged.values()) if self.summary else 0


@dataclass(frozen=True, eq=False)
class CoreGroup:
    """The cores that one row of numbers is about: a patient's, or a single core."""

    cores: Sequence[CoreSummary]
    is_patient: bool

    @property
    def patient(self) -> str:
        return self.cores[0].patient

    @property
    def who(self) -> str:
        return self.patient or f"unknown ({self.cores[0].title})"

    @property
    def slides(self) -> str:
        return "; ".join(dict.fromkeys(core.slide for core in self.cores if core.slide))

    @property
    def counted(self) -> list[Summary]:
        return [core.summary for core in self.cores if core.summary and not core.why_not_counted]

    @property
    def measured(self) -> list[Summary]:
        """A core's own row has its numbers, even if they are no part of its patient's."""
        if self.is_patient:
            return self.counted
        return [core.summary for core in self.cores if core.summary]

    @property
    def not_counted(self) -> str:
        """Each core that does not count, and why."""
        return "; ".join(
            f"{core.title} {core.why_not_counted}" for core in self.cores if core.why_not_counted
        )

    @property
    def can_be_called(self) -> bool:
        """Only a person may leave a core out of a call."""
        return all(core.why_not_counted in ("", EXCLUDED) for core in self.cores)


class MeasureRow(NamedTuple):
    group: CoreGroup
    measure: Measure
    estimate: Estimate

    @property
    def call(self) -> str:
        call = self.estimate.call(self.measure.cut_off)
        return "undecided" if call and not self.group.can_be_called else call

    @property
    def source(self) -> str:
        return source_of(self.group.measured)

    @property
    def words(self) -> str:
        return self.estimate.words(2 if self.measure.per else 1)


@dataclass(frozen=True, eq=False)
class SlidePlan:
    name: str
    cores: Sequence[CoreSummary]
    regions: Sequence[PlanRow]  # in scan order, each with its `core`, `later` and `is_back`

    @property
    def to_scan(self) -> list[PlanRow]:
        return [region for region in self.regions if not region["is_back"]]


@dataclass(frozen=True, eq=False)
class StudySummary:
    title: str
    cores: Sequence[CoreSummary]
    slides: Sequence[SlidePlan]
    typed_measures: Sequence[str]
    favoured_rounds: Sequence[int]  # those that were spent on the least settled patients
    shared_minutes: float | None  # the budget of a plan that is shared among the cores, in one round

    @cached_property
    def summaries(self) -> list[Summary]:
        return [core.summary for core in self.cores if core.summary]

    @cached_property
    def patients(self) -> list[CoreGroup]:
        """A core with no patient stands for one."""
        by_patient: dict[str | CoreSummary, list[CoreSummary]] = {}
        for core in self.cores:
            by_patient.setdefault(core.patient or core, []).append(core)
        return [CoreGroup(cores, is_patient=True) for cores in by_patient.values()]

    @cached_property
    def measures(self) -> list[Measure]:
        areas = [summary.areas_mm2 for summary in self.summaries]
        model_classes = list(dict.fromkeys(name for area in areas for name in area.survey))
        measures = measures_of(model_classes, self.typed_measures) if model_classes else []
        known = {measure.name for measure in measures}
        added_by_hand = dict.fromkeys(name for area in areas for name in area.reviewed if name not in known)
        return measures + measures_of(list(added_by_hand))

    @cached_property
    def core_rows(self) -> list[MeasureRow]:
        return self._rows([CoreGroup([core], is_patient=False) for core in self.cores])

    @cached_property
    def patient_rows(self) -> list[MeasureRow]:
        return self._rows(self.patients)

    def _rows(self, groups: Sequence[CoreGroup]) -> list[MeasureRow]:
        return [
            MeasureRow(group, measure, estimate(measure, group.measured))
            for group in groups
            for measure in self.measures
        ]

    def patients_by_value(self, measure: Measure) -> list[MeasureRow]:
        rows = [row for row in self.patient_rows if row.measure == measure]
        return sorted(rows, key=lambda row: math.inf if row.estimate.value is None else row.estimate.value)

    @property
    def needing_eyes(self) -> list[CoreSummary]:
        """Alarms come first, and then the cores with the most doubt that has no mark yet."""
        cores = [core for core in self.cores if core.raised_the_alarm or core.unjudged]
        cores = [core for core in cores if core.status != "excluded"]
        return sorted(cores, key=lambda core: (not core.raised_the_alarm, -core.unjudged))

    @property
    def caveats(self) -> list[str]:
        return list(dict.fromkeys(caveat for summary in self.summaries for caveat in summary.model.caveats))

    @property
    def simulated_cores(self) -> int:
        return sum(summary.fused_from == "simulated re-scans" for summary in self.summaries)

    @property
    def alarm_sentences(self) -> list[str]:
        lines = [f"  {core.title}: {core.note}" for core in self.cores if core.raised_the_alarm]
        return [f"{counted(len(lines), 'core')} raised the alarm:", *lines] if lines else []

    @property
    def incomplete_sentence(self) -> str:
        """How many patients get no call, because a core of theirs does not count."""
        count = sum(not patient.can_be_called for patient in self.patients)
        if not count:
            return ""
        return (
            f"Some cores do not count for {counted(count, 'patient')}, who can get no call. See patients.csv."
        )

    @property
    def plan_sentence(self) -> str:
        planned = [region for slide in self.slides for region in slide.regions]
        to_scan = [region for slide in self.slides for region in slide.to_scan]
        if not to_scan:
            return "All planned regions have come back." if planned else "No re-scans are planned."
        cores = len({(region["slide"], region["core"]) for region in to_scan})
        minutes = sum(region.get("minutes", 0) for region in to_scan)
        time = f", {minutes:.1f} minutes in all" if minutes else ""
        sentence = (
            f"The plan has {counted(len(to_scan), 'region')} to scan in {counted(cores, 'core')}{time}."
        )
        if self.shared_minutes and len(to_scan) == len(planned) and minutes < self.shared_minutes / 2:
            sentence += " More scanning is forecast to change little, so the rest of the budget is not used."
        return sentence
