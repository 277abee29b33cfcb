"""From a mode's raw bands to its network's input, with constants fitted on training data only."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ..core.arrays import Array
from ..core.bands import Band, find_band
from .tensors import as_tensor, has_gaps, like

if TYPE_CHECKING:
    from torch import Tensor

AMIDE_I = 1655.0
AMIDE_I_RANGE = (1640.0, 1670.0)
SILENT_RANGE = (1790.0, 1950.0)  # tissue absorbs nothing here, so these bands show the baseline
FILL_REACH = 3  # pixels into a gap that are filled
_SKEWED = 1.0  # the skewness above which a band of counts is replaced by its square root
_LIMIT = 50.0  # standard deviations; keeps wild values within half precision


@dataclass(frozen=True)
class Preprocessing:
    """These are the steps for one mode. Each uses only bands that the mode measures."""

    bands: tuple[Band, ...]
    anchors: tuple[int, ...] = ()
    amide: int | None = None  # the other bands are divided by this one, which is kept, to show thickness
    amide_floor: float = 0.0  # bare slide is divided by this in place of its noise
    rooted: tuple[bool, ...] = ()
    mean: tuple[float, ...] = ()
    spread: tuple[float, ...] = ()

    def without_baseline[Values: (Array, Tensor)](self, raw: Values) -> Values:
        """Return `raw` less the line through the anchor bands, which is level beyond the outermost."""
        if not self.anchors:
            return raw
        order = sorted(self.anchors, key=lambda index: self.bands[index])
        wavenumbers = np.array(self.bands, float)
        weights = interpolation_weights(wavenumbers, wavenumbers[order])
        values = as_tensor(raw)
        line = values.new_tensor(weights) @ values[order].reshape(len(order), -1)
        return like(raw, values - line.view(values.shape))

    def corrected(self, raw: Tensor) -> Tensor:
        values = self.without_baseline(raw)
        if self.amide is None:
            return values
        ratios = values / values[self.amide].clamp(min=self.amide_floor)
        ratios[self.amide] = values[self.amide]
        return ratios

    def apply[Values: (Array, Tensor)](self, raw: Values) -> Values:
        """Return (band, ...) values as standardised float32. NaN stays NaN."""
        values = self.corrected(as_tensor(raw))
        if any(self.rooted):
            # This square root keeps the sign, and is quicker than sqrt.
            roots = values.abs().clamp_(min=1e-30).rsqrt_().mul_(values)
            values = roots if all(self.rooted) else roots.where(_by_band(self.rooted, values) > 0, values)
        values = (values - _by_band(self.mean, values)).div_(_by_band(self.spread, values))
        return like(raw, values.clamp_(-_LIMIT, _LIMIT))

    def apply_to_some[Values: (Array, Tensor)](self, raw: Values, held: Values) -> Values:
        """Return what `apply` does, with 0 where a band is not `held`.

        An absent Amide I is taken as the usual one, and an absent anchor as 0.
        """
        values = as_tensor(raw)
        is_held = as_tensor(held)
        stand_ins = [mean if index == self.amide else 0 for index, mean in enumerate(self.mean)]
        completed = values.where(is_held.bool(), _by_band(stand_ins, values))
        return like(raw, self.apply(completed).mul_(is_held))


def interpolation_weights(wanted: Array, known: Array) -> Array:
    """Return (wanted, known) weights that interpolate between rising wavenumbers, and are level beyond."""
    return np.stack([np.interp(wanted, known, impulse) for impulse in np.eye(len(known))], axis=1)


def _by_band(numbers: Sequence[float], values: Tensor) -> Tensor:
    """Return one number for each band, shaped to broadcast against (band, ...) values."""
    spare_axes = (1,) * (values.ndim - 1)
    return values.new_tensor(numbers).view(-1, *spare_axes)


def amide_index(bands: Sequence[Band]) -> int | None:
    low, high = AMIDE_I_RANGE
    gaps = [
        (abs(band - AMIDE_I), index)
        for index, band in enumerate(bands)
        if not isinstance(band, str) and low <= band <= high
    ]
    if not gaps:
        return None
    _, nearest = min(gaps)
    return nearest


def silent_bands(bands: Sequence[Band]) -> tuple[Band, ...]:
    low, high = SILENT_RANGE
    return tuple(band for band in bands if not isinstance(band, str) and low <= band <= high)


def fit_preprocessing(
    bands: Sequence[Band], pixels: Array, *, infrared: bool, anchors: Sequence[Band] = ()
) -> Preprocessing:
    """Fit the steps to (band, pixel) samples of training tissue."""
    steps = Preprocessing(tuple(bands))
    if infrared:
        held = (find_band(anchor, bands) for anchor in anchors)
        steps = replace(steps, anchors=tuple(index for index in held if index is not None))
        amide = amide_index(bands)
        if amide is not None:
            typical = float(np.quantile(steps.without_baseline(pixels)[amide], 0.75))
            steps = replace(steps, amide=amide, amide_floor=max(0.2 * typical, 1e-3))
    values = steps.corrected(as_tensor(pixels)).numpy().astype(float)
    spread = values.std(axis=1, keepdims=True)
    standardised = (values - values.mean(axis=1, keepdims=True)) / np.where(spread > 0, spread, 1)
    skew = (standardised**3).mean(axis=1)
    is_counts = (values.min(axis=1) >= 0) & (not infrared)
    rooted = is_counts & (skew > _SKEWED)
    values[rooted] = np.sqrt(values[rooted])
    spread = values.std(axis=1)
    return replace(
        steps,
        rooted=tuple(rooted.tolist()),
        mean=tuple(values.mean(axis=1).tolist()),
        spread=tuple(np.where(spread > 1e-9, spread, 1).tolist()),
    )


def fill_gaps[Values: (Array, Tensor)](scan: Values) -> Values:
    """Give no-data pixels their neighbours' mean, so that they do not disturb them."""
    values = as_tensor(scan)
    if not has_gaps(values):
        return scan
    known = ~values.isnan().any(dim=0, keepdim=True)
    values = values.where(known, 0)
    for _ in range(FILL_REACH):
        count = _neighbour_sums(known.float())
        values = values.where(known, _neighbour_sums(values) / count.clamp(min=1))
        known = count > 0
    return like(scan, values)


def _neighbour_sums(values: Tensor) -> Tensor:
    padded = values.new_zeros((len(values), values.shape[1] + 2, values.shape[2] + 2))
    padded[:, 1:-1, 1:-1] = values
    down = padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]
    return down[..., :-2] + down[..., 1:-1] + down[..., 2:]
