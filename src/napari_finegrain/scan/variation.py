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
# These are standard deviations, as shares of the absorbance.
_THICKNESS = 0.12
_BAND_GAIN = 0.01
# These are standard deviations, as shares of the tissue's Amide I.
_OFFSET = 0.025
_SCATTER = 0.06
_SLOPE = 0.04
_WAX = 0.15
_NOISE = 0.005


def wax_spectrum(bands: Sequence[Band]) -> Array:
    """Return paraffin's absorbance in these bands. It is 1 at 1466 cm⁻¹, and 0 at bands that have names."""
    wavenumbers = np.array([0 if isinstance(band, str) else band for band in bands], float)
    peaks = (height * np.exp(-(((wavenumbers - centre) / width) ** 2)) for centre, width, height in _PARAFFIN)
    return np.asarray(sum(peaks))


@dataclass(frozen=True, eq=False)
class Variation:
    """A variation is one section's random draw for each of some crops. Its survey and re-scan share it."""

    amide: float  # of usual tissue
    draws: Array  # (5, crop, 1, 1): thickness, offset, scatter, slope and wax
    strength: Array  # (crop, 1, 1)

    def of_usual_thickness(self) -> Variation:
        draws = self.draws.copy()
        draws[0] = 0
        return replace(self, draws=draws)

    @classmethod
    def drawn(cls, crops: int, amide: float, rng: np.random.Generator, strength: float) -> Variation:
        """Draw a variation. Most scans are levelled well, so most draws are mild and a few are strong."""
        return cls(amide, rng.standard_normal((5, crops, 1, 1)), rng.exponential(strength, (crops, 1, 1)))

    def noisier[Values: (Array, Tensor)](self, raw: Values, rng: np.random.Generator) -> Values:
        values = as_tensor(raw)
        noise = rng.standard_normal(tuple(raw.shape), np.float32)
        noise_level = values.new_tensor(self.amide * _NOISE * self.strength)
        return like(raw, values + noise_level * values.new_tensor(noise))

    def applied[Values: (Array, Tensor)](
        self, raw: Values, bands: Sequence[Band], rng: np.random.Generator
    ) -> Values:
        """Return levelled (band, crop, row, col) absorbance with this variation applied."""
        thickness = self.draws[0]
        offset, scatter, slope, wax = self.draws[1:] * self.strength
        tilt = ((np.array(bands, float) - 1400) / 400).clip(-1.5, 1.5)[:, None, None, None]
        paraffin = wax_spectrum(bands)[:, None, None, None]
        in_tissue = _SCATTER * scatter + _SLOPE * slope * tilt + _WAX * wax * paraffin
        band_draws = rng.standard_normal(in_tissue.shape)
        gain = np.exp(_THICKNESS * thickness + _BAND_GAIN * self.strength * band_draws)
        values = as_tensor(raw)
        presence = (values.mean(dim=0) * (3 / self.amide)).clamp(0, 1)  # bare slide does not scatter
        baseline = values.new_tensor(self.amide * in_tissue) * presence
        bare = values.new_tensor(self.amide * _OFFSET * offset)
        return like(raw, values * values.new_tensor(gain) + baseline + bare)
