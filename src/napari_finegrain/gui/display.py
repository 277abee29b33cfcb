"""How the user has chosen to look at the core. None of it changes a result."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from psygnal import SignalGroupDescriptor

if TYPE_CHECKING:
    from ..stain.rendering import Look


@dataclass(eq=False)
class Display:
    events: ClassVar[SignalGroupDescriptor] = SignalGroupDescriptor()

    view: str = "Diagnosis"
    prefers_stain: bool = True  # The stain lies beneath the maps, if there is one that fits.
    look: Look | None = None  # The computed tissue has this look. None is the scan's default.
    opacity: float = 0.2
    is_filled: bool = True  # Without the fill, only the outlines and textures show.
    is_bare: bool = False
    swipe: float = 0.5  # The dividing line lies at this share of the scan's width.
