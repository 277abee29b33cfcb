"""What the pathologist does to the open core: marking it, taking that back, and teaching the model."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import FinegrainError
from ..core.progress import Progress
from ..core.sparse_map import Stroke
from ..io.atomic import refuse_to_replace
from . import memory
from .controller import Controller
from .tasks import Task, Work

if TYPE_CHECKING:
    from ..review.marking import Judgement
    from ..review.reviewer import Review
    from .trial import Trial


class Marker:
    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self._state = controller.state

    def mark(self, where: Stroke, judgement: Judgement) -> None:
        from ..review.areas import model_source
        from ..review.marking import marked

        if judgement.kind == "exclude" and not judgement.reason:
            self._controller.report(FinegrainError("Type the reason for excluding it first."))
        elif review := self._shown_review():
            marks = marked(review.case, model_source(review), where, judgement, memory.author())
            self._controller.edit(marks)

    def mark_patch(self, row: int, col: int, judgement: Judgement) -> None:
        """Mark all the tissue of one class, as the map now shows it, that is joined to this HI pixel."""
        from ..report.maps import final_map
        from ..review.areas import model_source
        from ..review.marking import patch_at

        if review := self._shown_review():
            blank = review.case.no_marks
            analysis = review.case.analysis
            shown = final_map(review).on(analysis.shape, blank.scale)
            has_class = shown(slice(row, row + 1), slice(col, col + 1)).any()
            classes = shown if has_class else model_source(review)
            self.mark(patch_at(classes, blank.shape, row, col), judgement)

    def add_class(self, name: str) -> None:
        try:
            if case := self._state.case:
                self._controller.edit(case.marks.with_added_class(name, case.analysis.model.classes))
        except FinegrainError as error:
            self._controller.report(error)

    def teach(self) -> None:
        def prepare() -> Work | None:
            if (review := self._shown_review()) is None:
                return None

            def work(progress: Progress) -> Trial:
                from .trial import tried_teaching

                return tried_teaching(review, progress)

            return work

        def done(trial: Trial) -> None:
            self._state.trial = trial

        self._controller.say("")
        self._controller.tasks.add(Task("teach", prepare, done))

    def accept(self, path: Path) -> None:
        """Write the taught model, and go on with it. The old one stays as it is."""
        if (trial := self._state.trial) is None:
            return
        old_path = self._state.model_path

        def work(_: Progress) -> Path:
            from ..model.file import save_model

            refuse_to_replace([path], [old_path])
            save_model(trial.taught.model, path)
            return path

        self._controller.tasks.add(Task("save", lambda: work, self._controller.open_model, is_final=True))

    def discard(self) -> None:
        self._state.trial = None

    def _shown_review(self) -> Review | None:
        """Return the review that is on screen, with the marks as they now are."""
        snapshot = self._state.snapshot
        case = self._state.case
        if snapshot is None or case is None or snapshot.review.case.analysis is not case.analysis:
            return None
        return replace(snapshot.review, case=case)
