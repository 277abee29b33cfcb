"""What a case may have beside its scans: a stain of its section, and someone's annotation."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..core.arrays import Array
from ..core.classes import TissueClass

if TYPE_CHECKING:
    from ..io.cores_table import Core
    from ..io.stains import Stain
    from ..stain.alignment import Alignment


@dataclass(frozen=True, eq=False)
class PlacedStain:
    path: Path
    pixel_um: float | None
    alignment: Alignment  # on the LI grid
    image: Stain | None  # None if its file has gone

    @property
    def version(self) -> str:
        """Return a text that is the same for the same stain in the same place, under any model."""
        # Adding 0 turns -0.0 into 0.0, which prints differently.
        place = np.round(self.alignment.to_um, 3) + 0
        return f"{self.path.name} {place[:2].tolist()} {self.alignment.accepted}"

    @property
    def can_lie_under_maps(self) -> bool:
        return self.image is not None and self.alignment.is_usable


@dataclass(frozen=True, eq=False)
class Annotation:
    row: Core  # names the annotation's file, and says what it was drawn on
    classes: tuple[TissueClass, ...] | None  # those of the row's table
    labels: Array | None = None  # HI grid, in the model's class values
    problem: str = ""  # why there are no labels

    @property
    def version(self) -> str:
        """Return a text that is the same for the same file, under any model."""
        file_name = self.row.labels.name if self.row.labels else None
        return f"{file_name} {self.row.labels_on} {self.row.labels_scale}"
