"""Image to stage: an affine transform from µm on the image, (y, x) from its top-left corner."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from ..core.errors import FinegrainError
from .stack import Stack

Landmark = tuple[float, float, float, float]  # image y, image x, stage y, stage x, all in µm


@dataclass(frozen=True, eq=False)
class Stage:
    linear: Array  # (2, 2)
    shift: Array  # (2,)
    residual_um: float | None = None  # root mean square, when fitted to landmarks

    def to_stage(self, points: Array) -> Array:
        return np.asarray(points @ self.linear.T + self.shift)

    def to_image(self, points: Array) -> Array:
        return np.asarray((points - self.shift) @ np.linalg.inv(self.linear).T)

    @property
    def mirrored(self) -> bool:
        return bool(np.linalg.det(self.linear) < 0)

    @property
    def turn_degrees(self) -> float:
        """Return the angle between the image's rows and the stage's x axis, between -90 and 90."""
        degrees = np.degrees(np.arctan2(self.linear[0, 1], self.linear[1, 1]))
        return float((degrees + 90) % 180 - 90)


def stage_of(stack: Stack, directions: tuple[int, int] | None = None) -> Stage:
    """Return the stage as the file states it. With no stated position, its top-left corner is the zero.

    `directions` is the sign of the stage's (y, x) axes against the image's, if an instrument gives it.
    """
    if not directions:
        y_sign = -1 if stack.stage_y_up else 1
        directions = y_sign, 1
    linear = np.diag(directions).astype(float)
    if stack.stage_turn_degrees:
        turn = np.radians(stack.stage_turn_degrees)
        cos = np.cos(turn)
        sin = np.sin(turn)
        linear = np.array([[cos, sin], [-sin, cos]]) @ linear
    if stack.pixel_size_um is None:
        return Stage(linear, np.zeros(2))
    marked = np.multiply(stack.origin_pixel, stack.pixel_size_um)
    return Stage(linear, np.array(stack.origin_um or (0, 0)) - linear @ marked)


def fit_landmarks(landmarks: Sequence[Landmark]) -> Stage:
    """Return the best shift, turn and mirror. A slide does not stretch, so a slip shows in the residual."""
    if len(landmarks) < 3:
        raise FinegrainError("Remounting needs three or more landmarks.")
    image, stage = np.hsplit(np.array(landmarks, float), 2)
    centred = image - image.mean(axis=0)
    longest, shortest = np.linalg.svd(centred, compute_uv=False)
    if shortest <= 0.05 * longest:
        raise FinegrainError(
            "The landmarks lie almost on one line, so a mirrored stage cannot be told from a plain one. "
            "Add one well away from that line."
        )
    left, _, right = np.linalg.svd((stage - stage.mean(axis=0)).T @ centred)
    linear = left @ right
    shift = stage.mean(axis=0) - linear @ image.mean(axis=0)
    misses = image @ linear.T + shift - stage
    residual = float(np.sqrt((misses**2).sum(axis=1).mean()))
    if residual > 0.1 * longest / np.sqrt(len(image)):
        raise FinegrainError(
            f"The landmarks miss their stage positions by {residual:.0f} µm. "
            "Check that each position is typed in µm and beside the right landmark."
        )
    return Stage(linear, shift, residual)
