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
        """The same for the same stain in the same place, under any model."""
        place = np.round(self.alignment.to_um, 3) + 0
        return f"{self.path.name} {place[:2].tolist()} {self.alignment.accepted}"

    @property
    def can_lie_under_maps(self) -> bool:
        return self.image is not None and self.alignment.is_usable


@dataclass(frozen=True, eq=False)
class Annotation:
    row: Core  # which names its file, and says what it was drawn on
    classes: tuple[TissueClass, ...] | None  # its table's
    labels: Array | None = None  # HI grid, in the model's class values
    problem: str = ""  # why there are none

    @property
    def version(self) -> str:
        """The same for the same file, under any model."""
        return f"{self.row.labels and self.row.labels.name} {self.row.labels_on} {self.row.labels_scale}"
