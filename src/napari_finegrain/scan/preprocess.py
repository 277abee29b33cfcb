"""From a mode's raw bands to its network's input, with constants fitted on training data only."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..core.arrays import Array, has_data
from ..core.bands import Band, find_band

AMIDE_I = 1655.0
AMIDE_I_RANGE = (1640.0, 1670.0)
SILENT_RANGE = (1790.0, 1950.0)  # tissue absorbs nothing here, so these bands show the baseline
FILL_REACH = 3
_SKEWED = 1.0
_LIMIT = 50.0  # standard deviations; keeps wild values within half precision


@dataclass(frozen=True)
class Preprocessing:
    """The steps for one mode. Each uses only bands that the mode measures."""

    bands: tuple[Band, ...]
    anchors: tuple[int, ...] = ()
    amide: int | None = None  # the other bands are divided by this one, which is kept, to show thickness
    amide_floor: float = 0.0  # bare slide is divided by this in place of its noise
    rooted: tuple[bool, ...] = ()
    mean: tuple[float, ...] = ()
    spread: tuple[float, ...] = ()

    def without_baseline(self, raw: Array) -> Array:
        """Less the line through the anchor bands, which is level beyond the outermost."""
        if not self.anchors:
            return raw
        order = sorted(self.anchors, key=lambda index: self.bands[index])
        at = np.array(self.bands, float)
        weights = np.stack([np.interp(at, at[order], one) for one in np.eye(len(order))], axis=1)
        return np.asarray(raw - np.tensordot(weights.astype(np.float32), raw[order], axes=1))

    def corrected(self, raw: Array) -> Array:
        values = self.without_baseline(raw)
        if self.amide is None:
            return values
        ratios = values / np.maximum(values[self.amide], np.float32(self.amide_floor))
        ratios[self.amide] = values[self.amide]
        return np.asarray(ratios)

    def apply(self, raw: Array) -> Array:
        """(band, ...) float32 in, standardised out. NaN stays NaN."""
        values = np.array(self.corrected(raw), np.float32)
        for band, rooted, mean, spread in zip(values, self.rooted, self.mean, self.spread, strict=True):
            if rooted:
                np.copysign(np.sqrt(np.abs(band)), band, out=band)
            band -= mean
            band /= spread
        return values.clip(-_LIMIT, _LIMIT, out=values)

    def apply_to_some(self, raw: Array, held: Array) -> Array:
        """0 where a band is not `held`. An absent Amide I is taken as the usual one, and an anchor as 0."""
        stand_ins = np.zeros((len(self.bands), *(1,) * (raw.ndim - 1)), np.float32)
        if self.amide is not None:
            stand_ins[self.amide] = self.mean[self.amide]
        return np.asarray(self.apply(np.where(held, raw, stand_ins)) * held)


def amide_index(bands: Sequence[Band]) -> int | None:
    low, high = AMIDE_I_RANGE
    near = [(abs(b - AMIDE_I), i) for i, b in enumerate(bands) if not isinstance(b, str) and low <= b <= high]
    return min(near)[1] if near else None


def silent_bands(bands: Sequence[Band]) -> tuple[Band, ...]:
    return tuple(b for b in bands if not isinstance(b, str) and SILENT_RANGE[0] <= b <= SILENT_RANGE[1])


def fit_preprocessing(
    bands: Sequence[Band], pixels: Array, *, infrared: bool, anchors: Sequence[Band] = ()
) -> Preprocessing:
    """Fit to (band, pixel) samples of training tissue."""
    steps = Preprocessing(tuple(bands))
    if infrared:
        held = (find_band(anchor, bands) for anchor in anchors)
        steps = replace(steps, anchors=tuple(index for index in held if index is not None))
        if (amide := amide_index(bands)) is not None:
            typical = float(np.quantile(steps.without_baseline(pixels)[amide], 0.75))
            steps = replace(steps, amide=amide, amide_floor=max(0.2 * typical, 1e-3))
    values = steps.corrected(pixels).astype(float)
    spread = values.std(axis=1, keepdims=True)
    skew = (((values - values.mean(axis=1, keepdims=True)) / np.where(spread > 0, spread, 1)) ** 3).mean(1)
    rooted = (skew > _SKEWED) & (values.min(axis=1) >= 0) & (not infrared)  # counts
    values[rooted] = np.sqrt(values[rooted])
    spread = values.std(axis=1)
    return replace(
        steps,
        rooted=tuple(rooted.tolist()),
        mean=tuple(values.mean(axis=1).tolist()),
        spread=tuple(np.where(spread > 1e-9, spread, 1).tolist()),
    )


def fill_gaps(values: Array) -> Array:
    """Give no-data pixels their neighbours' mean, so that they do not disturb them."""
    known = has_data(values)
    if known.all():
        return values
    values = np.where(known, values, np.float32(0))
    box = np.ones((3, 3), np.float32)
    for _ in range(FILL_REACH):
        count = ndimage.correlate(known.astype(np.float32), box, mode="constant")
        total = ndimage.correlate(values, box[None], mode="constant")
        values = np.where(known, values, total / np.maximum(count, 1))
        known = count > 0
    return values
