"""What a core's record and its summary both say of its model and its survey."""

import numpy as np
from pydantic import BaseModel, ConfigDict

from ..core.classes import TissueClass
from ..scan.stack import Stack
from ..scan.survey import Grid


class Facts(BaseModel):
    """A frozen value that is stored as JSON."""

    model_config = ConfigDict(frozen=True)


class TrainingFacts(Facts):
    survey: str
    full_scan: str
    patients: int
    held_out_cores: int
    taught: bool = False
    recalibrated: bool = False


class ModelFacts(Facts):
    digest: str
    simulated: bool
    facts: TrainingFacts | None
    caveats: tuple[str, ...]
    classes: tuple[TissueClass, ...]


class Placement(Facts):
    """Where a survey lies on the stage. The fields are those of `Stack`."""

    pixel_size_um: tuple[float, float] | None
    origin_um: tuple[float, float] | None
    origin_pixel: tuple[float, float]
    stage_y_up: bool
    stage_turn_degrees: float

    @classmethod
    def of(cls, stack: Stack) -> Placement:
        return cls.model_validate(stack, from_attributes=True)


class ScanFacts(Facts):
    file: str | None
    digest: str  # of the survey's pixels, as the model reads them
    file_pixel_um: tuple[float, float]
    in_file_um: tuple[float, float, float, float] | None
    pixel_um: tuple[float, float]
    shape: tuple[int, int]
    placement: Placement
    starts_from: str  # the richest of the model's modes that the survey holds
    notes: tuple[str, ...]
    precision: str

    @property
    def grid(self) -> Grid:
        return Grid(self.shape, self.pixel_um)

    @property
    def empty_stack(self) -> Stack:
        """A stack with no pixels that lies where the survey does, which is all that a plan's table needs."""
        return Stack(np.zeros((0, 0, 0)), in_file_um=self.in_file_um, **dict(self.placement))

    @property
    def box_um(self) -> tuple[float, float, float, float]:
        """The survey's x, y, width and height, as plan.csv measures them."""
        top, left = self.empty_stack.corner_um
        rows, cols = self.shape
        return left, top, cols * self.pixel_um[1], rows * self.pixel_um[0]
