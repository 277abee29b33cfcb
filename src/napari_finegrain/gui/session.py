"""The dock's state. Panels write to it and layers follow it; neither knows the other.

The workflows are imported inside the tasks, on their thread, because importing torch takes seconds.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import QObject, QTimer, Signal  # type: ignore[attr-defined]

from ..core.arrays import Array
from ..core.errors import FinegrainError
from ..core.progress import Progress
from ..planning.settings import Settings
from ..review.edits import Edits
from ..scan.stack import Stack
from . import jobs, memory, unsaved
from .tasks import TaskQueue, Work

if TYPE_CHECKING:
    from ..model.trained import Model
    from ..review.reviewer import Case, Reviewer
    from .snapshot import ReviewSnapshot

_REST_MS = 150
_FOLLOWING = ("plan", "fuse")  # tasks that any change makes out of date
# Tasks that must not run once another has failed. After "keep", they would replace what could not be kept.
_DEPENDENT = {"keep": ("stack", "analyse"), "stack": ("hi",), "plan": ("fuse",)}


class Session(QObject):
    inputs_changed = Signal()  # the model, the stack or the HI stack
    settings_changed = Signal()
    snapshot_changed = Signal()
    growing = Signal(object)  # an analysis that is still being filled, or None
    fusing = Signal(object)  # a fused map that is still being filled
    said = Signal(str)  # good news; an empty text clears any message
    failed = Signal(str, object)  # the task's kind, and the error
    saved = Signal(object)  # the folder
    busy_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.tasks, self.settings = TaskQueue(), Settings()
        self.model: Model | None = None
        self.model_path = memory.recall("model")
        self.stack: Stack | None = None  # as last opened, whether or not the model fits it
        self.case: Case | None = None
        self.snapshot: ReviewSnapshot | None = None
        self.whole_scans: tuple[tuple[object, object], Array | None] | None = None
        self.folder: Path | None = None  # where the case was opened from or saved to
        self.kept_copy: Path | None = None  # of its unsaved work
        self.retry: Callable[[Mapping[str, Any]], None] | None = None  # the last opening, with more details
        self.view_centre: Callable[[], tuple[float, float]] = lambda: (0, 0)
        self._analysed: tuple[object, object] | None = None  # the model and stack behind the case
        self.hi: Stack | None = None
        self._analysis_put_off = False  # for a model or a stack that is still being opened
        self._reviewer: Reviewer | None = None
        self._saved_work: tuple[object, ...] = ()
        self._rest = QTimer(self)
        self._rest.setSingleShot(True)
        self._rest.timeout.connect(self._follow)
        self.tasks.changed.connect(self.busy_changed)
        self.tasks.failed.connect(self._fail)

    @property
    def busy(self) -> bool:
        return self.tasks.busy or self._rest.isActive()

    @property
    def case_is_current(self) -> bool:
        """Whether the case is of the model and stack that were last chosen."""
        return self.case is not None and self._analysed == (self.model, self.stack)

    @property
    def unsaved(self) -> bool:
        case = self.case
        return (
            case is not None
            and _work_of(case) != self._saved_work
            and (case.edits.any or bool(case.delivered.patches))
        )

    def change(self, **changes: Any) -> None:
        """Layers show a preview at once, and the exact maps when the changes rest."""
        try:
            settings = self.settings.changed(**changes)
        except FinegrainError as error:
            self.failed.emit("settings", error)
            return
        if settings != self.settings:
            self.settings = settings
            self._outdate()
            self.settings_changed.emit()

    def edit(self, edits: Edits) -> None:
        if self.case:
            self.case = replace(self.case, edits=edits)
            self._outdate()

    def plan_next_round(self) -> None:
        if self.case:
            self.case = self.case.for_next_round()
            self._outdate()

    def cancel(self) -> None:
        self._rest.stop()
        self.tasks.cancel()
        self.growing.emit(None)
        self._return_to_snapshot()
        self.said.emit("Cancelled.")

    def open_model(self, path: Path, *, analyse: bool = True) -> None:
        """Without `analyse`, it waits for the next survey."""

        def done(model: "Model") -> None:
            self.model, self.model_path = model, path
            memory.remember("model", path)
            self.inputs_changed.emit()
            if analyse or self.case is None:
                self._analyse()

        self._begin("model", lambda: lambda _: jobs.load_model(path), done)

    def open_stack(self, source: Path | Stack, details: Mapping[str, Any] | None = None) -> None:
        """A stack, a review folder, or an image that is already in memory."""
        self.tasks.cancel("stack", "analyse", "hi")
        self.retry = lambda more: self.open_stack(source, {**(details or {}), **more})
        if isinstance(source, Path) and jobs.is_review(source):
            folder = source.parent if source.is_file() else source
            self._keep_unsaved()
            self._begin(
                "stack", lambda: jobs.open_review(folder, self.model), lambda o: self._adopt_review(*o)
            )
            return

        def done(stack: Stack) -> None:
            self.hi = self.hi if self.stack is None else None
            self.stack = stack
            self.inputs_changed.emit()
            self._analyse()

        self._begin("stack", lambda: lambda _: jobs.read_survey(source, details or {}), done)

    def open_hi(self, path: Path | None, details: Mapping[str, Any] | None = None) -> None:
        def prepare() -> Work | None:
            self.retry = lambda more: self.open_hi(path, {**(details or {}), **more})
            if self.tasks.has("analyse"):  # so that a wrong HI file does not cost the analysis
                self.tasks.add("hi", prepare, done)
                return None
            case = self.case if self.case_is_current else None
            return lambda _: jobs.read_hi(path, details or {}, case) if path else None

        def done(hi: Stack | None) -> None:
            self.hi = hi
            if self.case and self.case_is_current:
                self.case = replace(self.case, hi=hi, saved_fused=None)
                self._follow()
            elif path is None:
                self._analyse()  # the HI stack may be what stood in its way
            self.inputs_changed.emit()

        self._begin("hi", prepare, done)

    def open_sample(self) -> None:
        from .. import sample

        self.tasks.cancel("model", "stack", "analyse", "hi")

        def done(opened: tuple["Model", Stack, Stack]) -> None:
            (self.model, self.stack, self.hi), self.model_path = opened, sample.MODEL
            self._analyse()

        self._begin("stack", lambda: lambda _: jobs.read_sample(), done)

    def set_tissue(self, mask: Array | float | None) -> None:
        """A painted mask, an Amide I level, or None for the model's own."""
        self._alter("tissue", lambda case, progress: jobs.with_mask(case, mask, progress), "analysis")

    def add_rescans(self, paths: list[Path], details: Mapping[str, Any] | None = None) -> None:
        def work(case: "Case", progress: Progress) -> "Case":
            return jobs.add_rescans(case, paths, details or {}, progress)

        self.retry = lambda more: self.add_rescans(paths, {**(details or {}), **more})
        self._alter("rescans", work, "delivered", "rounds")

    def save(self, folder: Path, *, geojson: bool = False) -> None:
        def prepare() -> Work | None:
            if self.tasks.has("model", "analyse"):  # what was opened before this call is not ready yet
                self.save(folder, geojson=geojson)
                return None
            if (case := self._current()) is None:
                self.failed.emit("save", FinegrainError("There is nothing to save yet. Open a survey first."))
                return None
            reviewer, own = self._own_reviewer(), self.folder
            return lambda progress: jobs.save(case, reviewer, folder, own, geojson, progress)

        def done(case: "Case") -> None:
            assert self.case is not None
            self.case, self.folder = replace(self.case, rounds=case.rounds), folder
            unsaved.discard(self.kept_copy)
            self._saved_work, self.kept_copy = _work_of(case), None
            self._follow()
            self.said.emit(f"Saved in {folder}")
            self.saved.emit(folder)

        self.tasks.add("save", prepare, done)

    def close(self) -> None:
        """Stop all work, and keep any that is unsaved."""
        with suppress(RuntimeError):  # at exit, Qt may have deleted the timer already
            self._rest.stop()
        self.tasks.stop()
        self._keep_unsaved_now()

    def _begin(self, kind: str, prepare: Callable[[], Work | None], done: Callable[[Any], None]) -> None:
        self.said.emit("")
        self.tasks.add(kind, prepare, done)

    def _current(self) -> "Case | None":
        return replace(self.case, settings=self.settings) if self.case else None

    def _own_reviewer(self) -> "Reviewer":
        self._reviewer = self._reviewer or jobs.new_reviewer()
        return self._reviewer

    def _analyse(self) -> None:
        if self.stack is None:
            return
        if self.model is None:
            if self.model_path and not self.tasks.has("model"):
                self.open_model(self.model_path)
            elif not self.model_path:
                self.failed.emit(
                    "analyse",
                    FinegrainError(f"{self.stack.name} is ready. Now choose a model, or train one."),
                )
            return

        def prepare() -> Work | None:
            model, stack, hi = self.model, self.stack, self.hi
            self._analysis_put_off = self.tasks.has("model", "stack")
            if model is None or stack is None or self._analysis_put_off:
                return None
            watch = self.tasks.relay(self.growing.emit)
            return lambda progress: jobs.analyse(model, stack, hi, progress, watch)

        self.tasks.cancel("analyse", *_FOLLOWING)
        self._keep_unsaved()
        self.tasks.add("analyse", prepare, self._adopt_analysis)

    def _keep_unsaved(self) -> None:
        def prepare() -> Work | None:
            case = self._current() if self.unsaved else None
            places = (self.folder, self.kept_copy)
            return None if case is None else lambda _: (unsaved.keep(case, *places), case)

        def done(kept: tuple[Path, "Case"]) -> None:
            self.kept_copy, self._saved_work = kept[0], _work_of(kept[1])
            self.said.emit(f"Your unsaved work on {kept[1].name} is kept. See 'Unsaved work' in Inspect.")

        self.tasks.add("keep", prepare, done)

    def _keep_unsaved_now(self) -> None:
        if self.unsaved and (case := self._current()):
            self.kept_copy = unsaved.keep(case, self.folder, self.kept_copy)
            self._saved_work = _work_of(case)

    def _adopt_review(self, case: "Case", folder: Path | None, copy: Path | None) -> None:
        self._keep_unsaved_now()  # painted while this one was being opened
        self.model, self.model_path = case.analysis.model, None
        self.stack = replace(case.analysis.survey.stack, path=None, name=case.name)
        self.settings, self.hi = case.settings, case.hi
        self._adopt(case, folder, copy)
        if copy is not None:
            self.said.emit("This includes your unsaved work. Save it in Inspect, step 4.")

    def _adopt_analysis(self, case: "Case") -> None:
        old, model = self.case, case.analysis.model
        if old and old.analysis.model.card != model.card:  # these belong to the model that they were set for
            own = ("tau_eu", "tau_au", "tau_drue", "class_weights", "modes", "uniform")
            self.settings = self.settings.changed(**{name: getattr(Settings(), name) for name in own})
        if (settings := jobs.fitting(self.settings, model)) is not self.settings:
            self.said.emit("This model lacks a mode of the instrument profile, so no profile is in use.")
        same_stack = self._analysed is not None and self._analysed[1] is self.stack
        if old and same_stack and (carried := jobs.carried_over(old, case)):
            self.settings = settings
            self._adopt(carried, self.folder, self.kept_copy)
            self._saved_work = ()
        else:
            self._keep_unsaved_now()
            self.settings = settings.changed(landmarks=(), uniform=None)
            self._adopt(case, None, None)

    def _adopt(self, case: "Case", folder: Path | None, copy: Path | None) -> None:
        self.case, self.folder, self.kept_copy, self._analysed = case, folder, copy, (self.model, self.stack)
        self._saved_work, self._reviewer = _work_of(case), None
        self.inputs_changed.emit()
        self._follow()

    def _alter(self, kind: str, work: Callable[["Case", Progress], "Case"], *fields: str) -> None:
        """Run a change to the case, and take only its own fields, since the user may paint meanwhile."""

        def prepare() -> Work | None:
            case = self._current()
            return None if case is None else lambda progress: work(case, progress)

        def done(case: "Case") -> None:
            assert self.case is not None
            edits = replace(self.case.edits, tissue=case.edits.tissue)
            self.case = replace(
                self.case, edits=edits, saved_fused=None, **{name: getattr(case, name) for name in fields}
            )
            self._follow()

        self._begin(kind, prepare, done)

    def _outdate(self) -> None:
        if self.case:
            self.tasks.cancel(*_FOLLOWING)
            self._rest.start(_REST_MS)
            self.busy_changed.emit()

    def _follow(self) -> None:
        """Bring the review up to date: first the plan, then the fused map."""
        self._rest.stop()
        self.tasks.cancel(*_FOLLOWING)

        def plan() -> Work | None:
            case, before = self._current(), self.snapshot
            if case is None:
                return None
            reviewer = self._own_reviewer()
            return lambda progress: jobs.plan(case, reviewer, before, progress)

        def fuse() -> Work | None:
            snapshot, scans, first = self.snapshot, self.whole_scans, self.view_centre()
            if snapshot is None or snapshot.exact:
                return None
            reviewer, watch = self._own_reviewer(), self.tasks.relay(self.fusing.emit)
            return lambda progress: jobs.fuse(snapshot, reviewer, scans, first, watch, progress)

        def show_fused(result: tuple["ReviewSnapshot", Any]) -> None:
            self.whole_scans = result[1]
            self._show(result[0])

        self.tasks.add("plan", plan, self._show)
        self.tasks.add("fuse", fuse, show_fused)

    def _show(self, snapshot: "ReviewSnapshot") -> None:
        self.snapshot = snapshot
        self.growing.emit(None)
        self.snapshot_changed.emit()

    def _return_to_snapshot(self) -> None:
        """After a change that was not carried through, all goes back to what the layers show."""
        snapshot = self.snapshot.review.case if self.snapshot else None
        if self.case and (snapshot is None or snapshot.analysis is not self.case.analysis):
            self.case, self.folder, self.kept_copy, self._analysed = snapshot, None, None, None
        if snapshot:
            self.settings = snapshot.settings
            self.settings_changed.emit()
            self.snapshot_changed.emit()

    def _fail(self, kind: str, error: FinegrainError) -> None:
        self.growing.emit(None)
        if kind in _DEPENDENT:
            self.tasks.cancel(*_DEPENDENT[kind])
        if kind == "model" and self.model is None:
            self.model_path = None
        if kind in _FOLLOWING:
            self._return_to_snapshot()
        elif self._analysis_put_off:
            self._analyse()
        elif self.snapshot and (
            not self.snapshot.exact or self.snapshot.review.case.settings != self.settings
        ):
            self._follow()
        self.inputs_changed.emit()
        self.failed.emit(kind, error)


def _work_of(case: "Case") -> tuple[object, ...]:
    return case.edits, case.delivered
