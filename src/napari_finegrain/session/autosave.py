"""One window's copy of its unsaved work."""

from pathlib import Path
from typing import TYPE_CHECKING

from .unsaved import KeptCopy

if TYPE_CHECKING:
    from ..review.case import Case


class Autosave:
    def __init__(self) -> None:
        self._copy: KeptCopy | None = None
        self._written: object = None

    def is_up_to_date(self, case: Case) -> bool:
        return self._written == _work_of(case)

    def keep(self, case: Case, origin: Path | None) -> None:
        """Write the copy or, if there is no unsaved work, remove it."""
        if self.is_up_to_date(case):
            return
        if case.has_unsaved_work:
            self._copy = self._copy or KeptCopy.new(case.name)
            self._copy.write(case, origin)
        elif self._copy:
            self._copy.discard()
            self._copy = None
        self._written = _work_of(case)

    def switch(self, case: Case | None, origin: Path | None, next_copy: Path | None) -> None:
        """Leave this case's copy for later, and take up the one from which the next case was opened."""
        if case:
            # Force a write, since a change of settings alone does not cause one.
            self._written = None
            self.keep(case, origin)
        taken_copy = KeptCopy(next_copy) if next_copy else None
        if self._copy:
            self._copy.release()
        self._copy = taken_copy
        self._written = None


def _work_of(case: Case) -> tuple[object, ...]:
    """Return the parts of a case whose change calls for a new copy."""
    return (
        case.analysis,
        case.marks,
        case.delivered,
        case.settings.landmarks,
        case.stain,
        case.last_saved,
        case.wants_next_round,
    )
