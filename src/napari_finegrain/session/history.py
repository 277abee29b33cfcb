"""Undoing and redoing the pathologist's marks."""

from collections import deque
from typing import TYPE_CHECKING, NamedTuple

from ..core.errors import FinegrainError
from ..review.marks import Marks

if TYPE_CHECKING:
    from ..review.case import Case
    from ..review.record import CoreRecord

_MAX_STEPS = 200


class _Step(NamedTuple):
    before: Marks
    after: Marks
    made_in: CoreRecord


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
            self._done.append(_Step(before.marks, after, before.record))
            self._undone.clear()

    def clear(self) -> None:
        self._done.clear()
        self._undone.clear()

    def stepped(self, case: Case, *, back: bool) -> Marks | None:
        """Return the case's marks one step back or forward, or None if there is no such step."""
        from ..analysis.inputs import find_tissue
        from ..review.changing import marks_for
        from ..review.merging import merged

        source = self._done if back else self._undone
        target = self._undone if back else self._done
        if not source:
            return None
        step = source.pop()
        target.append(step)
        analysis = case.analysis
        try:
            before = marks_for(analysis, step.before, step.made_in)
            after = marks_for(analysis, step.after, step.made_in)
        except FinegrainError:  # The step marked a class that only an earlier model had.
            self.clear()
            return None
        start = after if back else before
        end = before if back else after
        return merged(start, end, case.marks, lambda: find_tissue(analysis.model, analysis.survey))
