"""Undoing and redoing the pathologist's marks."""

from collections import deque
from typing import TYPE_CHECKING, NamedTuple

from ..core.classes import TissueClass
from ..core.errors import FinegrainError
from ..review.marks import Marks

if TYPE_CHECKING:
    from ..review.case import Case
    from ..scan.survey import Grid

_MOST_STEPS = 200


class _Step(NamedTuple):
    before: Marks
    after: Marks
    classes: tuple[TissueClass, ...]  # of the model at the time
    grid: Grid


class History:
    """A step takes back only its own change, so what another window has saved meanwhile stays."""

    def __init__(self) -> None:
        self._done: deque[_Step] = deque(maxlen=_MOST_STEPS)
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
        """The case's marks one step back or forward, if there is one."""
        from ..analysis.inputs import find_tissue
        from ..review.changing import marks_under
        from ..review.merging import merged

        source, target = (self._done, self._undone) if back else (self._undone, self._done)
        if not source:
            return None
        target.append(step := source.pop())
        analysis = case.analysis
        try:
            before, after = (marks_under(analysis, each, step.classes, step.grid) for each in step[:2])
        except FinegrainError:  # it marked a class of an earlier model
            self.clear()
            return None
        start, end = (after, before) if back else (before, after)
        return merged(start, end, case.marks, lambda: find_tissue(analysis.model, analysis.survey))
