"""Where a stain lies on a scan, how that came to be known, and the file that keeps it."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.affine import magnification, mapped, shift, zoom
from ..core.arrays import Array
from ..core.errors import FinegrainError
from ..io.atomic import atomic_file
from ..io.files import read_text, reading

StainLandmark = tuple[float, ...]  # x and y on the stain, then on the scan, in their pixels
_AFFINE_FROM = 6  # landmarks; fewer would turn each slip of the hand into a stretch


@dataclass(frozen=True, eq=False)
class Alignment:
    to_scan: Array  # from the stain's (x, y, 1) to the scan's, both in pixels from the top-left corner
    stain_shape: tuple[int, ...]
    scan_shape: tuple[int, ...]
    scan_pixel_um: tuple[float, float] | None  # (y, x)
    trusted: bool = False
    margin: float | None = None  # how many times better it fits than any other; None if set by hand
    accepted: bool = False  # by a person who has looked at it
    landmarks: tuple[StainLandmark, ...] = ()

    @property
    def matrix(self) -> Array:
        """Return `to_scan` with pixels' centres at whole numbers."""
        return np.asarray(shift(-0.5, -0.5) @ self.to_scan @ shift(0.5, 0.5))

    @property
    def _scan_pixel_xy(self) -> tuple[float, float]:
        """Return the width and height of the scan's pixel in µm, or ones if they are not known."""
        down, across = self.scan_pixel_um or (1, 1)
        return across, down

    @property
    def to_um(self) -> Array:
        return np.asarray(zoom(*self._scan_pixel_xy) @ self.to_scan)

    @property
    def is_usable(self) -> bool:
        return self.trusted or self.accepted

    @property
    def is_by_hand(self) -> bool:
        return self.accepted or bool(self.landmarks)

    @property
    def mirrored(self) -> bool:
        return bool(np.linalg.det(self.to_scan) < 0)

    @property
    def sentence(self) -> str:
        degrees = round(math.degrees(math.atan2(-self.to_um[0, 1], self.to_um[1, 1]))) % 360
        movement = "mirrored and turned" if self.mirrored else "turned"
        pose = f"The stain is {movement} by {degrees}°"
        if self.landmarks:
            on_stain, on_scan = np.hsplit(np.array(self.landmarks), 2)
            gaps = (mapped(self.to_scan, on_stain) - on_scan) * self._scan_pixel_xy
            worst_gap = np.linalg.norm(gaps, axis=1).max()
            unit = "µm" if self.scan_pixel_um else "pixels"
            how = f"{pose}, and meets its {len(self.landmarks)} landmarks to within {worst_gap:.0f} {unit}."
        elif self.trusted:
            return f"Trusted. {pose}, and fits {self.margin or 1:.1f} times as well there as anywhere else."
        else:
            how = f"{pose}, but no place fits clearly: it may be other tissue."
        return f"Accepted by you. {how}" if self.accepted else f"Not to be trusted until you accept it. {how}"

    def moved(self, affine: Array, shape: tuple[int, ...], pixel_um: tuple[float, float]) -> Alignment:
        """Return the alignment on another grid, to whose pixels `affine` takes the scan's."""
        landmarks = []
        for stain_x, stain_y, *on_scan in self.landmarks:
            grid_x, grid_y = mapped(affine, np.array(on_scan)).tolist()
            landmarks.append((stain_x, stain_y, grid_x, grid_y))
        to_scan = affine @ self.to_scan
        return replace(
            self, to_scan=to_scan, scan_shape=shape, scan_pixel_um=pixel_um, landmarks=tuple(landmarks)
        )

    def on(self, shape: tuple[int, ...], pixel_um: tuple[float, float]) -> Alignment:
        """Return the alignment on another grid that has the same top-left corner."""
        down, across = np.divide(self.scan_pixel_um or pixel_um, pixel_um).tolist()
        return self.moved(zoom(across, down), shape, pixel_um)

    def through(self, landmarks: Sequence[StainLandmark]) -> Alignment:
        """Return the shift, turn, scale and mirror that best fit the landmarks.

        Six landmarks or more may also stretch the stain.
        """
        if len(landmarks) < 3:
            raise FinegrainError("Place three or more landmarks, each on the scan and on the stain.")
        on_stain, on_scan = np.hsplit(np.array(landmarks, float), 2)
        size = np.array(self._scan_pixel_xy)
        on_scan_um = on_scan * size
        source = on_stain - on_stain.mean(axis=0)
        target = on_scan_um - on_scan_um.mean(axis=0)
        for points in (source, target):
            longest, shortest = np.linalg.svd(points, compute_uv=False)
            if shortest <= 0.05 * longest:
                raise FinegrainError("The landmarks lie almost on one line. Add one well away from it.")
        if len(landmarks) >= _AFFINE_FROM:
            linear = np.linalg.lstsq(source, target)[0].T
        else:
            left, spread, right = np.linalg.svd(target.T @ source)
            linear = left @ right * spread.sum() / (source**2).sum()
        to_scan = np.eye(3)
        to_scan[:2, :2] = linear / size[:, None]
        to_scan[:2, 2] = on_scan.mean(axis=0) - to_scan[:2, :2] @ on_stain.mean(axis=0)
        as_floats = tuple(tuple(map(float, landmark)) for landmark in landmarks)
        return replace(self, to_scan=to_scan, trusted=False, margin=None, accepted=False, landmarks=as_floats)

    def as_json(self) -> dict[str, Any]:
        return {
            "matrix": self.matrix.round(9).tolist(),
            "trusted": self.trusted,
            "accepted": self.accepted,
            "margin": self.margin,
            "stain_shape": list(self.stain_shape),
            "scan_shape": list(self.scan_shape),
            "scan_pixel_um": list(self.scan_pixel_um) if self.scan_pixel_um else None,
            "landmarks": [list(landmark) for landmark in self.landmarks],
        }

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Alignment:
        matrix = np.array(content["matrix"], float).reshape(3, 3)
        is_invertible = np.isfinite(matrix).all() and magnification(matrix) > 0
        if not (is_invertible and np.allclose(matrix[2], (0, 0, 1))):
            raise ValueError("its matrix is no affine")
        if not all(isinstance(content[name], bool) for name in ("trusted", "accepted")):
            raise ValueError("trusted and accepted must be true or false")
        size = content["scan_pixel_um"]
        return cls(
            to_scan=shift(0.5, 0.5) @ matrix @ shift(-0.5, -0.5),
            stain_shape=tuple(map(int, content["stain_shape"])),
            scan_shape=tuple(map(int, content["scan_shape"])),
            scan_pixel_um=(float(size[0]), float(size[1])) if size else None,
            trusted=content["trusted"],
            margin=content["margin"],
            accepted=content["accepted"],
            landmarks=tuple(map(tuple, content["landmarks"])),
        )


def write_alignment(path: Path, alignment: Alignment) -> None:
    with atomic_file(path) as draft:
        draft.write_text(json.dumps(alignment.as_json(), indent=2) + "\n", "utf-8")


def read_alignment(path: Path) -> Alignment:
    with reading(path):
        return Alignment.from_json(json.loads(read_text(path)))
