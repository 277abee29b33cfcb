"""An image with its bands and geometry."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from ..core.arrays import Array, Sliceable
from ..core.bands import Band
from ..core.errors import MissingDetailError

Signal = Literal["absorbance", "transmittance", "percent transmittance", "single beam", "other"]


@dataclass(frozen=True, eq=False)
class Stack:
    """A scan as its file gives it. What the file lacks is None, never a guess.

    Parameters
    ----------
    data : array of shape (band, row, col)
        With row 0 at the top, in the stored values and band order. From a file it takes NumPy indexing,
        a list of bands included, and reads only what is asked for.
    bands : tuple of float or str, optional
        Wavenumbers in cm⁻¹, or names.
    pixel_size_um : (float, float), optional
        Along y and x, in µm.
    signal : {"absorbance", "transmittance", "percent transmittance", "single beam", "other"}

    Examples
    --------
    >>> import napari_finegrain as fg
    >>> import numpy as np
    >>> fg.Stack(np.zeros((2, 30, 40)), (1238.0, 1655.0), (5.5, 5.5), "absorbance").shape
    (2, 30, 40)
    """

    data: Sliceable
    bands: tuple[Band, ...] | None = None
    pixel_size_um: tuple[float, float] | None = None  # (y, x)
    signal: Signal = "other"
    origin_um: tuple[float, float] | None = None  # the stage position (y, x) that the file states
    origin_pixel: tuple[float, float] = (0.0, 0.0)  # the (row, col) it marks; (0, 0) is the top-left corner
    stage_y_up: bool = False  # whether stage y rises towards row 0
    path: Path | None = None
    name: str = "the stack"  # for messages
    stage_turn_degrees: float = 0.0  # anticlockwise, from the stage's x axis to the rows
    # For each band, the gain and offset that `read` applies. The gain of a band that is marked bad is NaN.
    calibration: tuple[tuple[float, float], ...] | None = None
    signal_doubt: str | None = None  # why the numbers contradict the signal that the file states
    # For one core of a mosaic: its top and left in its file, and that file's height and width.
    in_file_um: tuple[float, float, float, float] | None = None

    @property
    def shape(self) -> tuple[int, int, int]:
        bands, rows, cols = self.data.shape
        return int(bands), int(rows), int(cols)

    @property
    def corner_um(self) -> tuple[float, float]:
        """Return the (y, x) of a core's corner, from the corner of its mosaic's file."""
        return (self.in_file_um[0], self.in_file_um[1]) if self.in_file_um else (0.0, 0.0)

    @property
    def is_read_as_stored(self) -> bool:
        """Return whether `read` leaves the finite values as they are."""
        return not (self.calibration or self.signal_doubt or "transmittance" in self.signal)

    def read(self, bands: Sequence[int], rows: slice = slice(None), cols: slice = slice(None)) -> Array:
        """A float32 (band, row, col) copy, calibrated, and as absorbance if it was transmittance.

        No data is NaN.

        `bands` are positions in `data`, and `rows` and `cols` are in pixels.

        Examples
        --------
        >>> import napari_finegrain as fg
        >>> import numpy as np
        >>> fg.Stack(np.full((2, 3, 3), 10), signal="percent transmittance").read([1], slice(0, 1))
        array([[[1., 1., 1.]]], dtype=float32)
        """
        if self.signal != "absorbance":
            self.check_signal()
        with np.errstate(all="ignore"):
            values = self.calibrated(bands, rows, cols)
            if self.signal == "transmittance":
                values = -np.log10(values)
            elif self.signal == "percent transmittance":
                values = 2 - np.log10(values)
        if self.data.dtype.kind == "f" or self.calibration or "transmittance" in self.signal:
            values[np.isinf(values)] = np.nan
        return values

    def calibrated(self, bands: Sequence[int], rows: slice, cols: slice) -> Array:
        values = np.array(self.data[list(bands), rows, cols], dtype=np.float32)
        if self.calibration:
            calibration = np.array(self.calibration, np.float32)[list(bands)]
            gains, offsets = calibration.T[..., None, None]
            values = values * gains + offsets
        return values

    def check_signal(self) -> None:
        if self.signal_doubt:
            raise MissingDetailError(
                f"{self.name} says that it holds {self.signal}, but {self.signal_doubt}. "
                "Say which signal it is (--signal), or export it again.",
                ("signal",),
            )

    def crop(self, top: int, left: int, height: int, width: int) -> Stack:
        """Return a part of the stack, which keeps its place on the stage."""
        row, col = self.origin_pixel
        _, rows, cols = self.shape
        data = _Cropped(self.data, range(rows)[top : top + height], range(cols)[left : left + width])
        return replace(self, data=data, origin_pixel=(row - top, col - left))


@dataclass(frozen=True)
class _Cropped:
    """This part of an array reads nothing until it is indexed."""

    whole: Sliceable
    rows: range
    cols: range

    @property
    def shape(self) -> tuple[int, ...]:
        return self.whole.shape[0], len(self.rows), len(self.cols)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.whole.dtype

    def __getitem__(self, key: Any) -> Any:
        keys = key if isinstance(key, tuple) else (key,)
        bands = keys[0]
        rows = keys[1] if len(keys) > 1 else slice(None)
        cols = keys[2] if len(keys) > 2 else slice(None)
        return self.whole[bands, _as_index(self.rows[rows]), _as_index(self.cols[cols])]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)


def _as_index(picked: range | int) -> slice | int:
    if not isinstance(picked, range):
        return picked
    # A range that runs backwards through 0 stops below 0, which a slice would count from the end.
    stop = None if picked.stop < 0 else picked.stop
    return slice(picked.start, stop, picked.step)
