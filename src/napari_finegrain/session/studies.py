"""What the Study dock runs. Opening one of a batch's cores never changes how the batch is run again."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import FinegrainError
from ..core.progress import Progress
from ..core.words import counted
from ..planning.settings import Budget, Settings, without_what_was_set_for_a_model
from ..scan.instrument import Instrument
from ..scan.stage import Landmark
from ..store.names import is_study
from . import jobs
from .state import DockState

if TYPE_CHECKING:
    from ..report.study_summary import StudySummary
    from ..store.study_record import Request, StudyRecord
    from ..study.running import Outcome

_OF_ONE_CORE = ("landmarks", "accept_flagged")
_OF_ONE_SHARE = ("budget", "uniform")


@dataclass(eq=False)
class ListedStudy:
    folder: Path
    record: StudyRecord
    summary: StudySummary
    # What the user has chosen since it was listed, for its next run:
    chosen: dict[str, Any] = field(default_factory=dict)
    chosen_model: Path | None = None

    def holds(self, review: Path | None) -> bool:
        return review is not None and review.resolve().parent == self.folder.resolve()

    def choose_settings(self, changes: dict[str, Any], open_folder: Path | None) -> None:
        """A core's share of the budget is not the study's budget."""
        ignored = set(_OF_ONE_CORE)
        if self.holds(open_folder) and self.record.request.share_budget and "instrument" not in changes:
            ignored.update(_OF_ONE_SHARE)
        self.chosen |= {name: value for name, value in changes.items() if name not in ignored}

    @property
    def budget(self) -> Budget:
        budget: Budget = self.chosen.get("budget", self.record.request.settings.budget)
        return budget

    @property
    def instrument(self) -> Instrument | None:
        instrument: Instrument | None = self.chosen.get("instrument", self.record.request.settings.instrument)
        return instrument

    def choose_instrument(self, instrument: Instrument | None) -> None:
        self.chosen |= {"instrument": instrument, "uniform": None, "modes": None}
        if instrument is None and self.budget.unit == "min":
            self.chosen["budget"] = Settings().budget

    def choose_budget(self, typed: str) -> None:
        """Take the typed budget, if it fits all else that has been chosen."""
        budget = self.budget if typed == str(self.budget) else typed
        if self.instrument is None and typed.strip()[-1:].isalpha():
            raise FinegrainError(
                "For a budget in minutes, choose the instrument. Else type a share, such as 2%."
            )
        self.chosen["budget"] = self.record.request.settings.changed(
            **self.chosen | {"budget": budget}
        ).budget

    def next_request(self, **changes: bool) -> Request:
        request = self.record.request
        settings = (
            without_what_was_set_for_a_model(request.settings) if self.chosen_model else request.settings
        )
        return request.model_copy(update={"settings": settings.changed(**self.chosen), **changes})


def listed(folder: Path) -> ListedStudy:
    """Read the study as it stands. A core that a stopped run did not reach is listed with no numbers."""
    from ..store.study_record import read_study
    from ..store.study_tables import current_summary

    return ListedStudy(folder, read_study(folder), current_summary(folder))


def finish(folder: Path, device: str, progress: Progress) -> list[str]:
    from ..study.running import open_study

    return _told("", open_study(folder, device=device, progress=progress))


def with_measures(folder: Path, typed: str) -> ListedStudy:
    from ..store.study_record import read_study
    from ..study.changes import set_measures

    outcome = set_measures(folder, [measure.strip() for measure in typed.split(";") if measure.strip()])
    return ListedStudy(folder, read_study(folder), outcome.summary)


def add_rescans(folder: Path, returned: Path, device: str, progress: Progress) -> list[str]:
    from ..rescan.files import read_rescans
    from ..study.returned import fuse_study

    return _told(
        "Re-scans were added to",
        fuse_study(folder, read_rescans([returned]), device=device, progress=progress),
    )


def plan_round(
    folder: Path, request: Request, model: Path | None, device: str, progress: Progress
) -> list[str]:
    from ..model.file import model_digest
    from ..store.study_record import read_study
    from ..study.next_round import plan_next_round

    if model and model_digest(jobs.load_model(model)) != read_study(folder).model:
        raise FinegrainError("The cores were analysed with another model. Run the study again first.")
    return _told(
        "The budget was shared among", plan_next_round(folder, request, device=device, progress=progress)
    )


def remount(
    folder: Path, landmarks: list[Landmark], slide: str, device: str, progress: Progress
) -> list[str]:
    from ..study.changes import set_landmarks

    outcome = set_landmarks(folder, landmarks, slide, device=device, progress=progress)
    return _told("Stage positions were renewed for", outcome)


def add_slide(folder: Path, table: Path, device: str, progress: Progress) -> list[str]:
    from ..study import again

    return _told(
        "The slide was added, with", again.add_slide(folder, table, device=device, progress=progress)
    )


def run_again(
    folder: Path, request: Request, model: Path | None, device: str, progress: Progress
) -> list[str]:
    from ..study import again

    return _told("", again.run_again(folder, request, model, device=device, progress=progress))


def run_new(
    state: DockState,
    source: Path,
    output: Path,
    share_budget: bool,
    details: dict[str, Any],
    progress: Progress,
) -> list[str]:
    """Analyse with the model and settings of the Inspect tab. `state` is a copy."""
    from ..store.study_record import Request, StudyOptions, read_study
    from ..study.batch import batch
    from ..study.folder_table import cores_in

    model = state.model or (jobs.load_model(state.model_path) if state.model_path else None)
    if model is None:
        raise FinegrainError("Choose a model in the Inspect tab first, or train one.")
    settings = state.settings.changed(landmarks=(), accept_flagged=False)
    if state.folder and is_study(state.folder.parent):
        # The open core's budget is only its share of its study's.
        request = read_study(state.folder.parent).request
        if request.share_budget and request.settings.instrument == settings.instrument:
            settings = settings.changed(budget=request.settings.budget)
    request = Request(settings=settings, share_budget=share_budget)
    options = StudyOptions(details=details)
    return _told(
        "", batch(model, [cores_in(source)], output, request, options, device=state.device, progress=progress)
    )


def _told(what_was_done: str, outcome: Outcome) -> list[str]:
    failures = [f"{core}: {error}" for core, error in outcome.failures.items()]
    if what_was_done:
        return [f"{what_was_done} {counted(len(outcome.done), 'core')}.", *failures, *outcome.notes]
    return outcome.lines
