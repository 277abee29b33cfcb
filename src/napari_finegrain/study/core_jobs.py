"""One core's part of a study: bringing it to its order. This may run on another machine."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from ..core.classes import TissueClass
from ..core.errors import FinegrainError
from ..core.progress import Progress
from ..io.cores_table import Core
from ..io.full_scan import read_hi
from ..io.images import read_stack
from ..model.file import load_model
from ..model.trained import Model
from ..networks.runtime import choose_runtime
from ..planning.settings import Settings, without_what_was_set_for_a_model
from ..report.summarising import summarise_review
from ..review.attaching import with_labels_of_row, with_row
from ..review.case import Case
from ..review.changing import new_case, with_hi, with_stain_of
from ..review.kept import KeptResults
from ..review.record import Order
from ..review.reviewer import Reviewer, after_settled_rounds, gain_curve_in
from ..scan.mosaic import core_in
from ..scan.stack import Stack
from ..scan.survey import Survey, load_survey
from ..store.names import is_review
from ..store.opening import SavedWork, derive, read_work, with_saved_hi
from ..store.saving import save
from ..store.study_record import StudyCore, StudyOptions, StudyRecord, row_in_study
from .question import CoreStatus
from .remounting import core_landmarks

# The settings that make a core's part of a study's plan. Its others, such as thresholds, may be its own.
PLAN_SETTINGS = (
    "budget",
    "rounds",
    "round_budgets",
    "instrument",
    "modes",
    "uniform",
    "spot_checks",
    "shares_setup",
)

shared_model = lru_cache(maxsize=1)(load_model)  # The file is named after its content.


@dataclass(frozen=True)
class OpenCore:
    case: Case
    notes: tuple[str, ...]
    reviewer: Reviewer = field(default_factory=Reviewer)


class OpenCores:
    """Cores that stay in memory from being asked for their gains until they are planned, if they fit."""

    _MOST_PIXELS = 2**20  # of their LI grids, which is about 0.4 GB

    def __init__(self) -> None:
        self._cores: dict[Path, OpenCore] = {}
        self._pixels = 0

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return OpenCores, ()  # A cluster's workers get an empty one.

    def hold(self, folder: Path, core: OpenCore) -> None:
        if self._pixels + core.case.analysis.tissue.size <= self._MOST_PIXELS:
            self._pixels += core.case.analysis.tissue.size
            self._cores[folder] = core

    def take(self, folder: Path) -> OpenCore | None:
        core = self._cores.pop(folder, None)
        self._pixels -= core.case.analysis.tissue.size if core else 0
        return core


@dataclass(frozen=True)
class Job:
    """Plain values, which can be sent to another machine."""

    row: Core  # with whole paths
    order: Order
    folder: Path  # the core's own
    work_folder: Path | None  # where its earlier work lies now
    model_file: Path
    options: StudyOptions
    classes: tuple[TissueClass, ...] | None
    device: str
    open_cores: OpenCores

    @property
    def model(self) -> Model:
        return shared_model(self.model_file)


def job_for(study: Path, record: StudyRecord, core: StudyCore, device: str, open_cores: OpenCores) -> Job:
    folder = study / core.folder
    return Job(
        row_in_study(core.row, study),
        core.order,
        folder,
        folder if is_review(folder) else None,
        record.model_file(study),
        record.options,
        record.classes,
        device,
        open_cores,
    )


def fulfil(job: Job, progress: Progress) -> tuple[str, ...]:
    """Save the core under its order, with all its marks, rounds and re-scans. Return any notes."""
    core = _open(job, progress)
    review = core.reviewer.review(_under(job.order, core.case), progress)
    saved = save(
        review, job.folder, core.reviewer, by_study=True, geojson=job.order.geojson, progress=progress
    )
    return (*core.notes, *saved.notes)


def status_of(job: Job, progress: Progress, *, with_summary: bool) -> CoreStatus:
    """Return what the core would do with more of the budget."""
    core = _open(job, progress)
    job.open_cores.hold(job.folder, core)
    case = _under(job.order, core.case)
    review = after_settled_rounds(core.reviewer, core.reviewer.plan(case, progress), progress)
    curve = gain_curve_in(review)
    if case.plan_is_frozen:
        spent = review.planner.cost_model.spent(review.plan.regions)
        curve = replace(curve, fixed=spent, can_simulate=True)
    return CoreStatus(curve, case.patient, summarise_review(review) if with_summary else None)


def read_survey(row: Core, options: StudyOptions) -> Stack:
    if row.li is None:
        raise FinegrainError(f"The table names no LI file for {row.title}. Fill in its li column.")
    return core_in(read_stack(row.li, **options.details), row.box_um)


def _open(job: Job, progress: Progress) -> OpenCore:
    """Return the core's work under the order's model, scan, HI stack, stain and annotation."""
    if core := job.open_cores.take(job.folder):
        return core
    order = job.order
    model = job.model
    work = read_work(job.work_folder) if job.work_folder else None
    taken = work.stored.taken_order if work else None
    survey, source = _survey(job, work)
    runtime = choose_runtime(job.device, job.options.precision)
    if work is None:
        case = new_case(KeptResults(job.folder).analysis(model, survey, runtime, None, progress))
    else:
        case = replace(derive(work, model, survey, runtime, progress), source=source)
    if work and taken and taken.hi == order.hi:
        case = with_saved_hi(case, work)
    else:
        hi = read_hi(job.row.hi, job.options.hi_details) if job.row.hi else None
        case = with_stain_of(with_hi(case, hi), case.stain)
    if taken and taken.attachments == order.attachments:
        return OpenCore(case, ())
    case, notes = _with_attachments(case, job, bool(taken and taken.attachments), progress)
    return OpenCore(case, tuple(notes))


def _survey(job: Job, work: SavedWork | None) -> tuple[Survey, Path | None]:
    """Return the survey that the order names, and its file. The folder's copy serves wherever it can."""
    order = job.order
    if work:
        is_as_ordered = (work.stored.input.digest, work.stored.taken_order.place) == (order.scan, order.place)
        if is_as_ordered or job.row.li is None or not job.row.li.exists():
            name = work.stored.input.file
            return _checked(work.survey(job.model), job), Path(name) if name else None
    stack = read_survey(job.row, job.options)
    return _checked(load_survey(stack, job.model.modes, job.model.card.sampling), job), stack.path


def _checked(survey: Survey, job: Job) -> Survey:
    if survey.digest != job.order.scan:
        raise FinegrainError("Its survey has changed since the study last read it. Run the study again.")
    return survey


def _with_attachments(case: Case, job: Job, had_any: bool, progress: Progress) -> tuple[Case, list[str]]:
    """The table's stain and annotation replace its earlier ones, but a stain fitted by hand stays."""
    row = job.row
    stain = case.stain
    is_by_hand = stain is not None and stain.alignment.is_by_hand
    if had_any:
        case = replace(case, annotation=None, stain=stain if is_by_hand else None)
    if stain and is_by_hand and row.stain and row.stain.name == stain.path.name:
        return with_labels_of_row(case, row, job.classes)
    return with_row(case, row, job.classes, progress)


def _under(order: Order, case: Case) -> Case:
    """Return the case with the order's names and settings, and with a new plan if it wants one."""
    taken = case.order
    is_new_plan = order.plan != (taken.plan if taken else "")
    replans = not case.rounds or (is_new_plan and (order.is_asked_for or not case.delivered.patches))
    settings = _settings(order, case, replans)
    if order.landmarks is not None and order.landmarks != (taken.landmarks if taken else None):
        settings = settings.changed(landmarks=core_landmarks(order.landmarks, case.record.scan, settings))
    return replace(
        case, name=order.core, patient=order.patient, order=order, settings=settings, wants_next_round=replans
    )


def _settings(order: Order, case: Case, replans: bool) -> Settings:
    """Apply what the study has changed since the core last took its settings, and keep the core's own."""
    settings = case.settings
    before = case.order.settings if case.order and case.order.settings else Settings()
    if case.last_saved.model != order.model:
        settings = without_what_was_set_for_a_model(settings)
        before = without_what_was_set_for_a_model(before)
    if order.settings is None:
        return settings
    changes = before.changes_in(order.settings)
    planned_under = order.settings if replans else settings
    return settings.changed(**changes | {name: getattr(planned_under, name) for name in PLAN_SETTINGS})
