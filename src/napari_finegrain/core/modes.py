"""A way to scan: a set of bands and a pixel size. A model's modes run from LI, first, to HI, last."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from .bands import Band, find_band
from .words import counted

SAME_PIXEL = 0.02  # sizes this close, as a share, are the same

Sampling = Literal["average", "sparse"]


@dataclass(frozen=True)
class Mode:
    name: str
    bands: tuple[Band, ...]
    pixel_um: float
    scale: int  # its network's pixels along one side of an LI pixel
    simulated: bool = False  # trained only on scans simulated from HI

    @property
    def label(self) -> str:
        return f"{counted(len(self.bands), 'band')} at {self.pixel_um:.3g} µm"

    def covers(self, other: Mode) -> bool:
        """Return whether a scan in this mode holds all that one in `other` would."""
        return self.scale >= other.scale and set(self.bands) >= set(other.bands)

    def is_held_by(self, bands: Sequence[Band], pixel_um: Sequence[float]) -> bool:
        """Return whether a scan with these bands and this (y, x) pixel size can stand for this mode."""
        fine_enough = max(pixel_um) <= self.pixel_um * (1 + SAME_PIXEL)
        return fine_enough and all(find_band(band, bands) is not None for band in self.bands)


def scales_in(mode: Mode, bands: Sequence[Band]) -> list[int]:
    """Return the scale at which a scan in this mode holds each of the bands, or 0."""
    return [mode.scale if band in mode.bands else 0 for band in bands]


def named_among(mode: Mode, others: Sequence[Mode]) -> Mode:
    """Return the mode named for its bands and pixel size, and numbered if another has that name."""
    name = f"{len(mode.bands)}bands-{mode.pixel_um:.3g}um"
    twins = sum(other.name.startswith(name) for other in others)
    return replace(mode, name=f"{name}-{twins + 1}" if twins else name)


def same_size(size: float, reference: float) -> bool:
    return abs(size - reference) <= SAME_PIXEL * reference * (1 + 1e-9)


def scale_of(pixel_um: float, li_pixel_um: float) -> int:
    """Return how many whole pixels of this size fit along an LI pixel."""
    ratio = li_pixel_um / pixel_um
    return round(ratio) if same_size(round(ratio), ratio) else int(ratio)


def richness(mode: Mode) -> tuple[int, int]:
    """Return a key that sorts modes by the amount of data in a full scan."""
    return len(mode.bands) * mode.scale**2, len(mode.bands)
