"""What differs between sound infrared scans, for training models that shrug it off."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ..core.arrays import Array
from ..core.bands import Band
from .tensors import as_tensor, like

if TYPE_CHECKING:
    from torch import Tensor

_PARAFFIN = ((1378, 12, 0.17), (1466, 13, 1.0), (2850, 15, 2.0), (2920, 20, 3.0))  # centre, width, strength
_THICKNESS, _BAND_GAIN = 0.12, 0.01  # standard deviations, as shares
_OFFSET, _SCATTER, _SLOPE, _WAX, _NOISE = (
    0.025,
    0.06,
    0.04,
    0.15,
    0.005,
)  # and as shares of the tissue's Amide I


def wax_spectrum(bands: Sequence[Band]) -> Array:
    """1 at 1466 cm⁻¹, and 0 at bands that have names."""
    at = np.array([0 if isinstance(band, str) else band for band in bands], float)
    return np.asarray(
        sum(height * np.exp(-(((at - centre) / width) ** 2)) for centre, width, height in _PARAFFIN)
    )


@dataclass(frozen=True, eq=False)
class Variation:
    """One section's draw for each of some crops. Its survey and its re-scan share it."""

    amide: float  # of usual tissue
    draws: Array  # (5, crop, 1, 1)
    strength: Array  # (crop, 1, 1)

    def of_usual_thickness(self) -> Variation:
        return replace(self, draws=np.concatenate([0 * self.draws[:1], self.draws[1:]]))

    @classmethod
    def drawn(cls, crops: int, amide: float, rng: np.random.Generator, strength: float) -> Variation:
        """Most scans are levelled well, so most draws are mild, and a few are strong."""
        return cls(amide, rng.standard_normal((5, crops, 1, 1)), rng.exponential(strength, (crops, 1, 1)))

    def noisier[Values: (Array, Tensor)](self, raw: Values, rng: np.random.Generator) -> Values:
        values = as_tensor(raw)
        noise = rng.standard_normal(tuple(raw.shape), np.float32)
        return like(
            raw, values + values.new_tensor(self.amide * _NOISE * self.strength) * values.new_tensor(noise)
        )

    def applied[Values: (Array, Tensor)](
        self, raw: Values, bands: Sequence[Band], rng: np.random.Generator
    ) -> Values:
        """To levelled (band, crop, row, col) absorbance."""
        thickness = self.draws[0]
        (offset, scatter, slope, wax) = self.draws[1:] * self.strength
        tilt = ((np.array(bands, float) - 1400) / 400).clip(-1.5, 1.5)[:, None, None, None]
        in_tissue = (
            _SCATTER * scatter + _SLOPE * slope * tilt + _WAX * wax * wax_spectrum(bands)[:, None, None, None]
        )
        gain = np.exp(
            _THICKNESS * thickness + _BAND_GAIN * self.strength * rng.standard_normal(in_tissue.shape)
        )
        values = as_tensor(raw)
        presence = (values.mean(dim=0) * (3 / self.amide)).clamp(0, 1)  # bare slide does not scatter
        baseline = values.new_tensor(self.amide * in_tissue) * presence
        bare = values.new_tensor(self.amide * _OFFSET * offset)
        return like(raw, values * values.new_tensor(gain) + baseline + bare)
