"""What the user can do in the dock. Each method returns at once, and the state follows."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from psygnal import Signal

from .. import sample
from ..core.arrays import Array
from ..core.errors import FinegrainError
from ..core.progress import Progress
from ..planning.settings import thresholds_for
from ..review.marks import Marks
from ..scan.stack import Stack
from ..store.names import SUMMARY, is_review
from . import jobs, memory
from .autosave import Autosave
from .history import History
from .preview import Refit
from .state import DockState, Message
from .tasks import Task, TaskQueue, Work

if TYPE_CHECKING:
    from ..model.trained import Model
    from ..review.case import Case
    from ..review.reviewer import Reviewer
    from ..stain.alignment import StainLandmark
    from ..store.saving import Saved
    from .snapshot import ReviewSnapshot

REST_SECONDS = 0.15
_DRAW_SECONDS = 0.1  # for the view to be drawn, before sorting all the rest takes every core
_SLOW_TO_SORT = 2**18  # LI pixels
# These are the kinds of task, in three groups.
_OPENING = ("model", "stack", "analyse", "hi")
_DRAWING = ("plan", "fuse")  # Any change makes these out of date.
_WORK = ("tissue", "rescans", "stain", "save")  # Closing the window does not drop the user's own work.


class Controller:
    # These signal the user's own choices, and not those that come with a review.
    settings_chosen = Signal(dict)
    model_chosen = Signal(Path)

    def __init__(
        self, state: DockState, tasks: TaskQueue, view_centre: Callable[[], tuple[float, float]] | None = None
    ) -> None:
        """Fusion starts at the LI pixel that `view_centre` gives."""
        self.state = state
        self.tasks = tasks
        self._view_centre = view_centre
        self.retry: Callable[[Mapping[str, Any]], None] | None = None  # the last opening, with more details
        self.history = History()
        self._autosave = Autosave()
        self._reviewer: Reviewer | None = None
        self._tried: object = None  # the model and stack that were last analysed, or failed to be
        self._painted_mask: Array | None = None
        self._closed = False
        state.model_path = memory.recall("model")
        tasks.changed.connect(self._follow_tasks)
        tasks.failed.connect(self._fail)

    @property
    def is_opening(self) -> bool:
        return self.tasks.has(*_OPENING)

    def say(self, text: str) -> None:
        self.state.message = Message(text)

    def report(self, error: FinegrainError) -> None:
        self.state.message = Message(str(error), error)

    def open_model(self, path: Path, *, analyse: bool = True) -> None:
        """Load a model. Without `analyse`, it is not used until the next survey is opened."""
        self.say("")
        self._use_painted_mask()
        self.tasks.add(self._model_task(path, analyse))
        self.model_chosen.emit(path)

    def open_stack(self, source: Path | Stack, details: Mapping[str, Any] | None = None) -> None:
        """Open a stack's file, a review folder, or an image that is already in memory."""
        self._give_up_opening("stack", "analyse", "hi")
        self.retry = lambda more: self.open_stack(source, {**(details or {}), **more})
        if isinstance(source, Path) and (source.name == SUMMARY or is_review(source)):
            self._open_folder(source.parent if source.name == SUMMARY else source)
            return

        def done(stack: Stack) -> None:
            if self.state.stack is not None:
                self.state.hi = None
            self.state.stack = stack
            self._analyse_if_needed()

        self.tasks.run("stack", lambda _: jobs.read_survey(source, details or {}), done)

    def choose_device(self, device: str) -> None:
        """Compute on this device from now on. A survey that failed on the last one is tried again."""
        self.state.device = device
        if not self.state.case_is_current:
            self._tried = None
            self._analyse_if_needed()

    def open_hi(self, path: Path | None, details: Mapping[str, Any] | None = None) -> None:
        def prepare() -> Work:
            self.retry = lambda more: self.open_hi(path, {**(details or {}), **more})
            case = self.state.case if self.state.case_is_current else None
            return lambda _: jobs.read_hi(path, details or {}, case) if path else None

        def done(hi: Stack | None) -> None:
            self.state.hi = hi
            if self.state.case and self.state.case_is_current:
                self._set_case(replace(self.state.case, hi=hi, saved_fused=None))
            elif path is None:
                # The HI stack that has been removed may be why the analysis failed.
                self._tried = None
                self._analyse_if_needed()

        self.say("")
        self.tasks.add(Task("hi", prepare, done))

    def open_sample(self) -> None:
        def done(opened: tuple[Model, Stack, Stack]) -> None:
            self.state.model, self.state.stack, self.state.hi = opened
            self.state.model_path = sample.MODEL
            self._analyse_if_needed()

        self._give_up_opening(*_OPENING)
        self.tasks.run("stack", lambda _: jobs.read_sample(), done)

    def change(self, **changes: Any) -> None:
        """Change settings. Layers show a preview at once, and the exact maps when the changes rest."""
        try:
            settings = self.state.settings.changed(**changes)
        except FinegrainError as error:
            self.report(error)
            return
        self._clear_passing_message()
        self.settings_chosen.emit(self.state.settings.changes_in(settings))
        if self.state.case is None:
            self.state.settings = settings
        elif settings != self.state.settings:
            self._set_case(self.state.case.with_settings(settings), delay=REST_SECONDS)

    def edit(self, marks: Marks, what: str = "") -> None:
        """Replace the marks. If `what` is given, it is added to the record of who did what."""
        if self.state.case:
            self._clear_passing_message()
            marks = marks.recorded(memory.author(), what) if what else marks
            self.history.add(self.state.case, self.state.case.with_marks(marks).marks)
            self._set_case(self.state.case.with_marks(marks), delay=REST_SECONDS)

    def settle_dispute(self, *, use_later: bool) -> None:
        from ..review.merging import settled

        if self.state.case:
            what = f"chose the {'later' if use_later else 'earlier'} of two windows' marks"
            self.edit(settled(self.state.case.marks, use_later=use_later), what)

    def undo(self, *, redo: bool = False) -> None:
        case = self.state.case
        if case is None:
            return
        marks = self.history.stepped(case, back=not redo)
        if marks is None:
            return
        self._clear_passing_message()
        self._set_case(case.with_marks(replace(marks, tissue=case.marks.tissue)))
        if Marks(tissue=marks.tissue).digest != Marks(tissue=case.marks.tissue).digest:
            self._alter("tissue", partial(jobs.with_mask, marks.tissue))

    def ask_for_next_round(self, wanted: bool = True) -> None:
        if self.state.case:
            self._set_case(replace(self.state.case, wants_next_round=wanted))

    def set_tissue(self, mask: Array | float | None) -> None:
        """Set the tissue from a painted mask or an Amide I level. None restores the model's own mask."""
        self._painted_mask = None
        self._alter("tissue", partial(jobs.with_mask, mask), can_be_undone=True)

    def paint_mask(self, mask: Array) -> None:
        """Hold a painted mask until `set_tissue` is called, or the case is saved or left.

        It is not used at once, since that takes a new analysis.
        """
        self._painted_mask = mask

    def add_rescans(self, paths: list[Path], details: Mapping[str, Any] | None = None) -> None:
        self.retry = lambda more: self.add_rescans(paths, {**(details or {}), **more})
        self._alter("rescans", partial(jobs.with_rescans, paths, details or {}))

    def open_stain(self, path: Path | None, pixel_um: float | None = None) -> None:
        """Open a stain, and align it to the open survey."""
        self._alter("stain", partial(jobs.with_stain_file, path, pixel_um))

    def fit_stain(self, landmarks: Sequence[StainLandmark] | None) -> None:
        """Fit the stain through these landmarks or, with None, accept it as it lies."""
        self._alter("stain", partial(jobs.with_stain_fitted, landmarks))

    def open_labels(self, path: Path, drawn_on: str) -> None:
        self._alter("stain", partial(jobs.with_labels_file, path, drawn_on))

    def save(self, folder: Path, *, geojson: bool = False) -> None:
        def prepare() -> Work | None:
            case = self.state.case
            reviewer = self._reviewer
            if case is None or reviewer is None:
                self.report(FinegrainError("There is nothing to save yet. Open a survey first."))
                return None
            return lambda progress: (case, jobs.save(case, reviewer, folder, geojson, progress))

        def done(result: tuple[Case, Saved]) -> None:
            start, saved = result
            self.state.folder = folder
            self._take(saved.review.case, start)
            self.say(" ".join([f"Saved in {folder}.", *saved.notes]))
            self.state.saves += 1

        self._use_painted_mask()
        self.tasks.add(Task("save", prepare, done, is_final=True))

    def cancel(self) -> None:
        self.tasks.cancel(*_OPENING, *_DRAWING, *_WORK, "teach")
        self.state.growing = None
        self._return_to_snapshot()
        self.say("Cancelled.")

    def close(self) -> None:
        """Finish the user's own work, keep what is unsaved, and stop the rest."""
        if self._closed:
            return
        self._closed = True
        self.state.events.all.block()
        self.tasks.detach()
        self._use_painted_mask()
        self.tasks.cancel(*_DRAWING, "teach")
        if not self.tasks.has(*_WORK):
            self.tasks.cancel(*_OPENING)
        self.tasks.wait()
        try:
            self._autosave.switch(self.state.case, self.state.folder, None)
        except FinegrainError as error:
            # There is no window left in which to show a message.
            warnings.warn(f"The unsaved work could not be kept. {error}", stacklevel=1)

    def _clear_passing_message(self) -> None:
        """Clear a message that the next action makes stale, such as that all is saved, or a complaint."""
        if self.state.message.text and not self.state.message.is_lasting:
            self.say("")

    def _use_painted_mask(self) -> None:
        if self._painted_mask is not None:
            self.set_tissue(self._painted_mask > 0)

    def _give_up_opening(self, *kinds: str) -> None:
        self.say("")
        # The user's queued work is meant for what is being opened, so that opening must go on.
        if not self.tasks.has(*_WORK):
            self.tasks.cancel(*kinds)
        self._use_painted_mask()

    def _model_task(self, path: Path, analyse: bool) -> Task:
        def done(model: Model) -> None:
            self.state.model = model
            self.state.model_path = path
            memory.remember("model", path)
            if not analyse and self.state.case:
                self._tried = model, self.state.stack
            self._analyse_if_needed()

        def work(_: Progress) -> Model:
            return jobs.load_model(path)

        return Task("model", lambda: work, done)

    def _open_folder(self, folder: Path) -> None:
        state = self.state
        is_open = state.folder is not None and state.folder.resolve() == folder.resolve()
        if is_open and state.case and state.case.has_unsaved_work:
            # Opening it again brings in what others have saved, and drops nothing.
            self._alter("stack", partial(jobs.with_work_in, folder))
            return

        def done(opened: jobs.Opened) -> None:
            case = opened.snapshot.review.case
            stack = replace(case.analysis.survey.stack, path=None, name=case.name)
            self._adopt(opened, stack, case)
            state.model_path = None

        self.tasks.add(
            Task("stack", lambda: partial(jobs.open_folder, folder, state.model, state.device), done)
        )

    def _analyse_if_needed(self) -> None:
        state = self.state
        model = state.model
        stack = state.stack
        if stack is None or self._tried == (model, stack) or self.tasks.next_kind in ("model", "stack"):
            return
        if model is None and state.model_path:
            self.tasks.add(self._model_task(state.model_path, analyse=True), first=True)
            return
        if model is None:
            error = FinegrainError(
                f"{stack.name} is ready. Now choose a model, or paint the scan to make one."
            )
            state.message = Message(str(error), error, needs_a_model=True, is_lasting=True)
            return
        self._tried = model, stack
        start = state.case
        settings = state.settings
        is_same_stack = state.case_inputs is not None and state.case_inputs[1] is stack

        def prepare() -> Work:
            watch = self.tasks.relay(self._watch)
            return partial(
                jobs.analyse, model, stack, state.hi, settings, start, is_same_stack, state.device, watch
            )

        def done(opened: jobs.Opened) -> None:
            case = opened.snapshot.review.case
            if opened.carried_over and start and state.case:
                case = jobs.with_changes_meanwhile(case, start, state.case)
            else:
                changed_meanwhile = settings.changes_in(state.settings)
                case = case.with_settings(case.settings.changed(**changed_meanwhile))
            self._adopt(opened, stack, case)

        self.tasks.cancel(*_DRAWING)
        self.tasks.add(Task("analyse", prepare, done), first=True)

    def _adopt(self, opened: jobs.Opened, stack: Stack, case: Case) -> None:
        state = self.state
        notes = list(opened.notes)
        if not opened.carried_over:
            if state.case and state.case.has_unsaved_work:
                notes.append(f"Your unsaved work on {state.case.name} is kept. See 'Unsaved work'.")
            self._autosave.switch(state.case, state.folder, opened.copy)
            state.folder = opened.folder
            self.history.clear()
        state.trial = None
        self._reviewer = opened.reviewer
        self._painted_mask = None
        self._tried = case.analysis.model, stack
        state.model = case.analysis.model
        state.stack = stack
        state.hi = case.hi
        self._set_case(case, opened.snapshot)
        state.case_inputs = case.analysis.model, stack
        if notes:
            self.say(" ".join(notes))

    def _alter(
        self, kind: str, change: Callable[[Case, Progress], Case], *, can_be_undone: bool = False
    ) -> None:
        def done(result: tuple[Case, Case]) -> None:
            changed, start = result
            if can_be_undone:
                self.history.add(start, changed.marks)
            self._take(changed, start)

        def prepare() -> Work | None:
            case = self.state.case
            if case is None:
                self.report(FinegrainError("Open a survey and a model first."))
                return None
            return lambda progress: (change(case, progress), case)

        self.say("")
        self.tasks.add(Task(kind, prepare, done))

    def _take(self, result: Case, start: Case) -> None:
        """Take up the result of a task that began with `start`, and keep what the user did meanwhile."""
        assert self.state.case is not None
        state = self.state
        model = result.analysis.model
        case = jobs.with_changes_meanwhile(result, start, self.state.case)
        if model is not start.analysis.model:
            # Another window has given the folder a newer model.
            stack = replace(result.analysis.survey.stack, path=None, name=result.name)
            state.model = model
            state.model_path = None
            state.stack = stack
            self._tried = model, stack
            state.case_inputs = model, stack
        self._set_case(case)

    def _set_case(self, case: Case, snapshot: ReviewSnapshot | None = None, *, delay: float = 0) -> None:
        """Set the case, keep a copy, and update the review: first the plan, then simulated re-scans."""
        self.tasks.cancel(*_DRAWING)
        self.state.case = case
        if not self._closed:
            self.tasks.add(Task("keep", self._prepare_keeping, _ignore))
            if snapshot is None or snapshot.review.case is not case:
                if delay and case.analysis.tissue.size > _SLOW_TO_SORT:
                    self.tasks.add(Task("plan", self._prepare_refit, self._show_refit, delay))
                    delay = _DRAW_SECONDS
                self.tasks.add(Task("plan", self._prepare_plan, self._show, delay))
            self.tasks.add(Task("fuse", self._prepare_fusion, self._show))
        self.state.settings = case.settings
        if snapshot:
            self._show(snapshot)

    def _prepare_keeping(self) -> Work | None:
        case = self.state.case
        folder = self.state.folder
        if case is None or self._autosave.is_up_to_date(case):
            return None
        return lambda _: self._autosave.keep(case, folder)

    def _prepare_refit(self) -> Work:
        """Return work even with nothing to refit, since this task waits for the control to rest."""
        case = self.state.case
        snapshot = self.state.snapshot
        assert case is not None
        thresholds = thresholds_for(case.analysis, case.settings)
        has_moved = snapshot is not None and snapshot.review.sorting.thresholds != thresholds
        return lambda _: Refit.of(case) if has_moved else None

    def _show_refit(self, refit: Refit | None) -> None:
        self.state.refit = refit

    def _prepare_plan(self) -> Work:
        from .snapshot import snapshot_of

        case = self.state.case
        reviewer = self._reviewer
        before = self.state.snapshot
        assert case is not None
        assert reviewer is not None
        return lambda progress: snapshot_of(reviewer.plan(case, progress), before)

    def _prepare_fusion(self) -> Work | None:
        from .snapshot import with_simulation

        snapshot = self.state.snapshot
        if snapshot is None or snapshot.exact or self._reviewer is None:
            return None
        first = self._view_centre() if self._view_centre else (0, 0)
        return partial(with_simulation, snapshot, self._reviewer, first, self.tasks.relay(self._watch))

    def _watch(self, growing: Any) -> None:
        self.state.growing = growing

    def _show(self, snapshot: ReviewSnapshot) -> None:
        self.state.growing = None
        self.state.snapshot = snapshot
        self.state.refit = None

    def _return_to_snapshot(self) -> None:
        """Put settings that were not carried through back to what the layers show. Work is kept."""
        case = self.state.case
        snapshot = self.state.snapshot
        if case is None or snapshot is None:
            return
        shown = snapshot.review.case
        settings = shown.settings.changed(landmarks=case.settings.landmarks)
        if shown.analysis.model is not case.analysis.model:
            settings = case.settings
        wanted = case.wants_next_round and shown.wants_next_round
        self.state.case = replace(case, settings=settings, wants_next_round=wanted)
        self.state.settings = settings
        # A fresh copy of the snapshot takes the place of any preview.
        self.state.snapshot = replace(snapshot)

    def _fail(self, kind: str, error: FinegrainError) -> None:
        state = self.state
        state.growing = None
        if kind == "model" and state.model is None:
            state.model_path = None
        if kind in _DRAWING:
            self.tasks.cancel(*_DRAWING)
            self._return_to_snapshot()
        elif kind in _OPENING:
            if kind == "stack":
                self.tasks.cancel("hi")
            self._analyse_if_needed()
            if state.case and kind == "analyse":
                # Starting the analysis had stopped the drawing of the open case.
                self._set_case(state.case)
        state.message = Message(
            str(error), error, needs_a_model=kind == "analyse", is_lasting=kind not in _DRAWING
        )

    def _follow_tasks(self) -> None:
        self.state.busy = self.tasks.busy


def _ignore(_: object) -> None:
    pass
