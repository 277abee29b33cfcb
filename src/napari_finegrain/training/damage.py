"""Teaching the alarm, on crops of the training surveys: sound, and damaged at random."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ..alarm.causes import Cause
from ..alarm.damage import LEARNED_CAUSES, DamageCheck, fit_damage_check
from ..alarm.distortions import DISTORTIONS, with_debris, with_seam
from ..alarm.measurements import measure
from ..alarm.pieces import LARGEST_SIDE, LEAST_PIXELS
from ..core.arrays import Array
from ..core.progress import Progress, part
from ..scan.levelling import tissue_amide
from ..scan.preprocess import fill_gaps
from ..scan.variation import Variation
from .context import TrainingContext
from .data.fields import Field

_BATCH = 32
_CROPS_A_STEP = 20
_SOUND, _SEAMS, _BAND_LEVELS = 7, 2, 2  # how often each is drawn, beside the distortions' own odds
_MILDER = 0.35  # than the segmenters see: a strong baseline still costs them, and must be told
# How much a band's gain varies between sound scans, as the standard deviation of its logarithm.
_COUNTS_GAIN = 0.14
_ABSORBANCE_GAIN = 0.015


def train_damage_check(
    context: TrainingContext, fields: Sequence[Field], steps: int, progress: Progress
) -> DamageCheck:
    crops = _Crops.of(context, fields)
    bands = len(context.modes[0].bands)
    often = [
        count if bands > 1 or cause != Cause.MISALIGNED else 0 for cause, (_, count) in DISTORTIONS.items()
    ]
    odds = np.array([_SOUND, *often, _SEAMS, *[_BAND_LEVELS / bands] * bands])
    rounds = -(-steps * _CROPS_A_STEP // _BATCH)
    causes = context.rng.choice(len(odds), (rounds, _BATCH), p=odds / odds.sum())
    causes[:, 0] = 0
    sources = context.rng.integers(len(fields), size=causes.shape)
    measurements = []
    for done in range(rounds):
        progress(0.8 * done / rounds, "Training the alarm")
        measurements.append(measure(*crops.batch(sources[done], causes[done])))
    patients = np.array([field.patient for field in fields])[sources.ravel()]
    own = part(progress, 0.8, 1)
    return fit_damage_check(np.concatenate(measurements), causes.ravel(), patients, len(odds), steps, own)


@dataclass(frozen=True, eq=False)
class _Crops:
    context: TrainingContext
    surveys: Sequence[Array]
    tissues: Sequence[Array]
    spread: Array  # (band, 1, 1)

    @classmethod
    def of(cls, context: TrainingContext, fields: Sequence[Field]) -> _Crops:
        spread = np.concatenate([field.li[:, field.tissue] for field in fields], axis=1).std(axis=1)
        surveys = [fill_gaps(field.li) for field in fields]
        return cls(context, surveys, [field.tissue for field in fields], spread[:, None, None])

    def batch(self, sources: Array, causes: Array) -> tuple[Tensor, Array]:
        """The network's input and the tissue, for crops of one random size."""
        rng = self.context.rng
        largest = min(LARGEST_SIDE, max(max(self.tissues[k].shape) for k in sources))
        side = largest if rng.random() < 0.5 else round(largest * rng.uniform(0.3, 1))
        raw = np.zeros((len(self.spread), len(sources), side, side), np.float32)
        tissues = np.zeros((len(sources), side, side), bool)
        for k, (source, cause) in enumerate(zip(sources.tolist(), causes.tolist(), strict=True)):
            sound, tissue = self._crop(source, side)
            other = self._crop(int(rng.integers(len(self.surveys))), side)[0]
            other = np.pad(other, [(0, 0), *((0, side - size) for size in other.shape[1:])], "symmetric")
            height, width = tissue.shape
            other = other[:, :height, :width]
            sound = self._varied(sound, other)
            raw[:, k, :height, :width] = self._damaged(sound, other, cause) if cause else sound
            tissues[k, :height, :width] = tissue
        return self.context.preprocessing[0].apply(self.context.runtime.tensor(raw)).swapaxes(0, 1), tissues

    def _crop(self, source: int, side: int) -> tuple[Array, Array]:
        rng = self.context.rng
        tissue = self.tissues[source]
        for _ in range(5):
            top, left = (rng.integers(max(0, size - side) + 1) for size in tissue.shape)
            box = np.s_[top : top + side, left : left + side]
            if np.count_nonzero(tissue[box]) >= LEAST_PIXELS:
                break
        return self.surveys[source][:, *box], tissue[box]

    @property
    def _sound_gain(self) -> float:
        return _COUNTS_GAIN if any(self.context.preprocessing[0].rooted) else _ABSORBANCE_GAIN

    def _varied(self, raw: Array, other: Array) -> Array:
        rng = self.context.rng
        usual = self.context.usual_levels
        if rng.random() < (0.4 if usual else 0.1):
            raw = with_debris(raw, other, rng)
        raw = raw * np.exp(self._sound_gain * (rng.standard_normal((len(raw), 1, 1)) + 0.75 * rng.normal()))
        if usual is None:
            return raw
        variation = Variation.drawn(1, usual.amide, rng, _MILDER)
        return variation.noisier(variation.applied(raw[:, None], self.context.modes[0].bands, rng), rng)[:, 0]

    def _damaged(self, raw: Array, other: Array, cause: int) -> Array:
        rng = self.context.rng
        steps = self.context.preprocessing[0]
        usual = self.context.usual_levels
        gain = np.exp(rng.choice([-1, 1]) * self._sound_gain * rng.uniform(5, 18))
        if cause > len(LEARNED_CAUSES):
            damaged = raw.copy()
            damaged[cause - len(LEARNED_CAUSES) - 1] *= gain**1.3 if usual else gain
        elif (family := LEARNED_CAUSES[cause - 1]) == Cause.SEAM:
            damaged = with_seam(raw, gain**0.7 if any(steps.rooted) else gain, rng)
        else:
            damaged = DISTORTIONS[family][0](raw, other, self.spread, rng)
            if family not in (Cause.MIXED, Cause.MISALIGNED) and rng.random() < 0.25:
                damaged = np.where(
                    (np.arange(len(raw)) == rng.integers(len(raw)))[:, None, None], damaged, raw
                )
        if usual:  # as levelling would: the fault must show in more than the thickness
            before, after = (
                tissue_amide(each.reshape(len(raw), -1), steps, usual.amide) for each in (raw, damaged)
            )
            return np.asarray(damaged * before / after)
        return np.maximum(damaged, 0) if raw.min() >= 0 else damaged
