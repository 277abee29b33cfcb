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

    def mark(self, where: Stroke, verdict: Judgement) -> None:
        from ..review.areas import model_source
        from ..review.marking import marked

        if verdict.kind == "exclude" and not verdict.reason:
            self._controller.report(FinegrainError("Type the reason for excluding it first."))
        elif review := self._shown():
            self._controller.edit(marked(review.case, model_source(review), where, verdict, memory.author()))

    def mark_patch(self, row: int, col: int, verdict: Judgement) -> None:
        """All of one class, as the map now shows it, that is joined to this HI pixel."""
        from ..report.maps import final_map
        from ..review.areas import model_source
        from ..review.marking import patch_at

        if review := self._shown():
            blank = review.case.no_marks
            analysis = review.case.analysis
            shown = final_map(review).on(analysis.shape, blank.scale)
            has_class = shown(slice(row, row + 1), slice(col, col + 1)).any()
            self.mark(patch_at(shown if has_class else model_source(review), blank.shape, row, col), verdict)

    def add_class(self, name: str) -> None:
        try:
            if case := self._state.case:
                self._controller.edit(case.marks.with_added_class(name, case.analysis.model.classes))
        except FinegrainError as error:
            self._controller.report(error)

    def teach(self) -> None:
        def prepare() -> Work | None:
            if (review := self._shown()) is None:
                return None

            def work(progress: Progress) -> Trial:
                from .trial import tried_teaching

                return tried_teaching(review, progress)

            return work

        self._controller.say("")
        self._controller.tasks.add(Task("teach", prepare, lambda trial: setattr(self._state, "trial", trial)))

    def accept(self, path: Path) -> None:
        """Write the taught model, and go on with it. The old one stays as it is."""
        if (trial := self._state.trial) is None:
            return
        old = self._state.model_path

        def work(_: Progress) -> Path:
            from ..model.file import save_model

            refuse_to_replace([path], [old])
            save_model(trial.taught.model, path)
            return path

        self._controller.tasks.add(Task("save", lambda: work, self._controller.open_model, is_final=True))

    def discard(self) -> None:
        self._state.trial = None

    def _shown(self) -> Review | None:
        """The maps on screen, with the marks as they now are."""
        snapshot = self._state.snapshot
        case = self._state.case
        if snapshot is None or case is None or snapshot.review.case.analysis is not case.analysis:
            return None
        return replace(snapshot.review, case=case)
