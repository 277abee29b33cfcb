"""Teaching the learned check, on crops of the training surveys: some sound, and some damaged at random."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from ..core.arrays import Array
from ..core.bands import Band
from ..core.progress import Progress, part
from ..networks.runtime import Runtime
from ..scan.levelling import UsualLevels, tissue_amide
from ..scan.preprocess import Preprocessing, fill_gaps
from ..scan.variation import Variation
from .causes import Cause
from .damage import LEARNED_CAUSES, DamageCheck, fit_damage_check
from .distortions import DISTORTIONS, with_debris, with_seam
from .measurements import measure
from .pieces import LARGEST_SIDE, LEAST_PIXELS

_BATCH = 32  # crops
_CROPS_A_STEP = 20
# How often each kind of crop is drawn, beside the distortions' own odds.
_SOUND_ODDS = 7
_SEAM_ODDS = 2
_BAND_LEVEL_ODDS = 2
# Sound crops vary less than the segmenters' do: a strong baseline still costs them, and must be told.
_VARIATION_STRENGTH = 0.35
# How much a band's gain varies between sound scans, as the standard deviation of its logarithm.
_COUNTS_GAIN = 0.14
_ABSORBANCE_GAIN = 0.015


def learn_damage_check(crops: Crops, patients: Array, steps: int, progress: Progress) -> DamageCheck:
    """Return the check fitted to random crops. `patients` has an entry for each of the surveys."""
    odds = _cause_odds(len(crops.bands))
    batches = math.ceil(steps * _CROPS_A_STEP / _BATCH)
    causes = crops.rng.choice(len(odds), (batches, _BATCH), p=odds / odds.sum())
    causes[:, 0] = 0  # so every batch has a sound crop
    sources = crops.rng.integers(len(crops.surveys), size=causes.shape)
    measured = []
    for done in range(batches):
        progress(0.8 * done / batches, "Training the alarm")
        measured.append(measure(*crops.batch(sources[done], causes[done])))
    measurements = np.concatenate(measured)
    fitting = part(progress, 0.8, 1)
    return fit_damage_check(
        measurements, causes.ravel(), patients[sources.ravel()], len(odds), steps, fitting
    )


def _cause_odds(band_count: int) -> Array:
    """Return how often a crop is drawn for each of the check's outputs."""
    odds: list[float] = [_SOUND_ODDS]
    for cause, (_, how_often) in DISTORTIONS.items():
        is_possible = band_count > 1 or cause != Cause.MISALIGNED
        odds.append(how_often if is_possible else 0)
    odds.append(_SEAM_ODDS)
    odds += [_BAND_LEVEL_ODDS / band_count] * band_count
    return np.array(odds)


@dataclass(frozen=True, eq=False)
class Crops:
    surveys: Sequence[Array]  # (band, row, col), before the preprocessing
    tissues: Sequence[Array]
    bands: tuple[Band, ...]
    preprocessing: Preprocessing
    usual_levels: UsualLevels | None  # of a model that levels its scans
    runtime: Runtime
    rng: np.random.Generator

    @cached_property
    def _filled_surveys(self) -> list[Array]:
        return [fill_gaps(survey) for survey in self.surveys]

    @cached_property
    def _spread(self) -> Array:
        """Return each band's standard deviation over all the tissue, as (band, 1, 1)."""
        pixels = [survey[:, tissue] for survey, tissue in zip(self.surveys, self.tissues, strict=True)]
        return np.asarray(np.concatenate(pixels, axis=1).std(axis=1)[:, None, None])

    def batch(self, sources: Array, causes: Array) -> tuple[Tensor, Array]:
        """Return the network's input and the tissue, for crops of one random size from these surveys."""
        rng = self.rng
        largest = min(LARGEST_SIDE, max(max(self.tissues[source].shape) for source in sources))
        side = largest if rng.random() < 0.5 else round(largest * rng.uniform(0.3, 1))
        raw = np.zeros((len(self.bands), len(sources), side, side), np.float32)
        tissues = np.zeros((len(sources), side, side), bool)
        for position, (source, cause) in enumerate(zip(sources.tolist(), causes.tolist(), strict=True)):
            sound, tissue = self._crop(source, side)
            height, width = tissue.shape
            other, _ = self._crop(int(rng.integers(len(self.surveys))), side)
            padding = [(0, 0), (0, side - other.shape[1]), (0, side - other.shape[2])]
            other = np.pad(other, padding, "symmetric")[:, :height, :width]
            sound = self._varied(sound, other)
            raw[:, position, :height, :width] = self._damaged(sound, other, cause) if cause else sound
            tissues[position, :height, :width] = tissue
        return self.preprocessing.apply(self.runtime.tensor(raw)).swapaxes(0, 1), tissues

    def _crop(self, source: int, side: int) -> tuple[Array, Array]:
        """Return a random crop and its tissue, after a few tries for one with enough tissue."""
        tissue = self.tissues[source]
        for _ in range(5):
            top, left = (self.rng.integers(max(0, size - side) + 1) for size in tissue.shape)
            box = np.s_[top : top + side, left : left + side]
            if np.count_nonzero(tissue[box]) >= LEAST_PIXELS:
                break
        return self._filled_surveys[source][:, *box], tissue[box]

    @property
    def _sound_gain(self) -> float:
        return _COUNTS_GAIN if any(self.preprocessing.rooted) else _ABSORBANCE_GAIN

    def _varied(self, raw: Array, other: Array) -> Array:
        """Return the crop as another sound scan might show it."""
        rng = self.rng
        usual = self.usual_levels
        if rng.random() < (0.4 if usual else 0.1):
            raw = with_debris(raw, other, rng)
        raw = raw * np.exp(self._sound_gain * (rng.standard_normal((len(raw), 1, 1)) + 0.75 * rng.normal()))
        if usual is None:
            return raw
        variation = Variation.drawn(1, usual.amide, rng, _VARIATION_STRENGTH)
        varied = variation.applied(raw[:, None], self.bands, rng)
        return variation.noisier(varied, rng)[:, 0]

    def _damaged(self, raw: Array, other: Array, cause: int) -> Array:
        """Return the crop with the damage that the check's output number `cause` stands for."""
        rng = self.rng
        usual = self.usual_levels
        gain = np.exp(rng.choice([-1, 1]) * self._sound_gain * rng.uniform(5, 18))
        if cause > len(LEARNED_CAUSES):
            band = cause - len(LEARNED_CAUSES) - 1
            damaged = raw.copy()
            damaged[band] *= gain**1.3 if usual else gain
        elif LEARNED_CAUSES[cause - 1] == Cause.SEAM:
            damaged = with_seam(raw, gain**0.7 if any(self.preprocessing.rooted) else gain, rng)
        else:
            damaged = self._distorted(raw, other, LEARNED_CAUSES[cause - 1])
        if usual:
            # Levelling would restore the thickness, so the fault must show in more than that.
            amide_before = tissue_amide(raw.reshape(len(raw), -1), self.preprocessing, usual.amide)
            amide_after = tissue_amide(damaged.reshape(len(raw), -1), self.preprocessing, usual.amide)
            return np.asarray(damaged * amide_before / amide_after)
        return np.maximum(damaged, 0) if raw.min() >= 0 else damaged

    def _distorted(self, raw: Array, other: Array, family: Cause) -> Array:
        """Return the crop distorted in all its bands, or now and then in one."""
        distort, _ = DISTORTIONS[family]
        distorted = distort(raw, other, self._spread, self.rng)
        if family in (Cause.MIXED, Cause.MISALIGNED) or self.rng.random() >= 0.25:
            return distorted
        is_chosen_band = np.arange(len(raw)) == self.rng.integers(len(raw))
        return np.where(is_chosen_band[:, None, None], distorted, raw)
