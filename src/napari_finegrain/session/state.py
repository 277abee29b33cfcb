"""All that the dock shows. The controller writes it, and panels and layers follow its events."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from psygnal import SignalGroupDescriptor

from ..core.errors import FinegrainError
from ..planning.settings import Settings
from ..scan.stack import Stack

if TYPE_CHECKING:
    from ..analysis.maps import Analysis
    from ..model.trained import Model
    from ..rescan.fuse import Fused
    from ..review.case import Case
    from .preview import Refit
    from .snapshot import ReviewSnapshot
    from .trial import Trial

INPUTS = ("model", "model_path", "stack", "hi", "case_inputs")


@dataclass(frozen=True, eq=False)
class Message:
    text: str = ""
    error: FinegrainError | None = None
    needs_a_model: bool = False  # The remedy is another model, which the user may have to train.
    is_lasting: bool = False  # It stays until the same thing is tried again, or it is dismissed.


@dataclass(eq=False)
class DockState:
    events: ClassVar[SignalGroupDescriptor] = SignalGroupDescriptor()

    # These are as last chosen, whether or not they fit together.
    model: Model | None = None
    model_path: Path | None = None  # It is None for a review's own model.
    stack: Stack | None = None
    hi: Stack | None = None
    settings: Settings = field(default_factory=Settings)
    device: str = "auto"

    case: Case | None = None
    case_inputs: tuple[Model, Stack] | None = None
    folder: Path | None = None  # The case was opened from here, or saved to here.
    snapshot: ReviewSnapshot | None = None  # It shows the case as it was when the controls last rested.
    refit: Refit | None = None  # It makes a slide's view exact before its snapshot is.
    growing: Analysis | Fused | None = None  # This map is still being filled.

    trial: Trial | None = None

    message: Message = field(default_factory=Message)
    busy: bool = False
    saves: int = 0

    @property
    def case_is_current(self) -> bool:
        """Return whether the case is of the model and stack that were last chosen."""
        return self.case_inputs == (self.model, self.stack)

    def on(self, names: str | tuple[str, ...], callback: Callable[[], object]) -> None:
        """Call `callback`, with no arguments, whenever one of the named fields changes."""
        if isinstance(names, str):
            names = (names,)
        for name in names:
            self.events[name].connect(callback, max_args=0)
