"""Undoing and redoing the pathologist's marks."""

from collections import deque
from typing import TYPE_CHECKING, NamedTuple

from ..core.classes import TissueClass
from ..core.errors import FinegrainError
from ..review.marks import Marks

if TYPE_CHECKING:
    from ..review.case import Case
    from ..scan.survey import Grid

_MAX_STEPS = 200


class _Step(NamedTuple):
    before: Marks
    after: Marks
    classes: tuple[TissueClass, ...]  # These are the model's classes when the step was made.
    grid: Grid


class History:
    """Each step undoes only its own change, so what another window has saved meanwhile stays."""

    def __init__(self) -> None:
        self._done: deque[_Step] = deque(maxlen=_MAX_STEPS)
        self._undone: deque[_Step] = deque()

    @property
    def can_undo(self) -> bool:
        return bool(self._done)

    @property
    def can_redo(self) -> bool:
        return bool(self._undone)

    def add(self, before: Case, after: Marks) -> None:
        if before.marks.digest != after.digest:
            analysis = before.analysis
            self._done.append(_Step(before.marks, after, analysis.model.classes, analysis.survey.grid))
            self._undone.clear()

    def clear(self) -> None:
        self._done.clear()
        self._undone.clear()

    def stepped(self, case: Case, *, back: bool) -> Marks | None:
        """Return the case's marks one step back or forward, or None if there is no such step."""
        from ..analysis.inputs import find_tissue
        from ..review.changing import marks_under
        from ..review.merging import merged

        source = self._done if back else self._undone
        target = self._undone if back else self._done
        if not source:
            return None
        step = source.pop()
        target.append(step)
        analysis = case.analysis
        try:
            before = marks_under(analysis, step.before, step.classes, step.grid)
            after = marks_under(analysis, step.after, step.classes, step.grid)
        except FinegrainError:  # The step marked a class that only an earlier model had.
            self.clear()
            return None
        start = after if back else before
        end = before if back else after
        return merged(start, end, case.marks, lambda: find_tissue(analysis.model, analysis.survey))
