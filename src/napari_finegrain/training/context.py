"""What every step of training shares."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ..core.arrays import Array
from ..core.modes import Mode, Sampling
from ..networks.inference import Segmented, rescan_input, segment
from ..networks.runtime import Runtime
from ..networks.unet import AttentionUNet
from ..scan.levelling import UsualLevels
from ..scan.preprocess import Preprocessing, fill_gaps
from ..scan.survey import only_where
from ..scan.variation import Variation
from .data.batches import Prepare
from .data.fields import HELD_BYTES, Field
from .data.ladder import coarsened, scan_of

# How strongly sound scans are varied. More costs accuracy on clean ones, and the fine modes their detail.
_SURVEY_STRENGTH = 0.6
_RESCAN_STRENGTH = 0.2


@dataclass(frozen=True, eq=False)
class TrainingContext:
    modes: Sequence[Mode]
    preprocessing: Sequence[Preprocessing]
    classes: int
    sampling: Sampling
    runtime: Runtime
    rng: np.random.Generator
    usual_levels: UsualLevels | None  # of infrared scans, which are varied as sound ones vary

    def varied[Values: (Array, Tensor)](
        self, survey: Values, rescan: Values, mode: int
    ) -> tuple[Values, Values]:
        """Return a survey and its re-scan in a mode, varied as another sound scan might be.

        Both are (crop, band, row, col).
        """
        if self.usual_levels is None:
            return survey, rescan
        strength = _RESCAN_STRENGTH if mode else _SURVEY_STRENGTH
        variation = Variation.drawn(len(survey), self.usual_levels.amide, self.rng, strength)
        survey = variation.applied(survey.swapaxes(0, 1), self.modes[0].bands, self.rng)
        if mode:
            rescan = variation.applied(rescan.swapaxes(0, 1), self.modes[mode].bands, self.rng).swapaxes(0, 1)
        return variation.noisier(survey, self.rng).swapaxes(0, 1), rescan

    def varying(self, mode: int) -> Prepare | None:
        """Return a function that varies and preprocesses crops of absorbance, or None for other data."""

        def preprocessed(crops: Tensor, their_mode: int) -> Tensor:
            return self.preprocessing[their_mode].apply(crops.swapaxes(0, 1)).swapaxes(0, 1)

        def prepare(survey: Tensor, rescan: Tensor) -> tuple[Tensor, Tensor]:
            survey, rescan = self.varied(survey, rescan, mode)
            survey = preprocessed(survey, 0)
            if mode:
                rescan = preprocessed(rescan, mode)
            return survey, rescan

        return prepare if self.usual_levels else None

    def survey(self, field: Field) -> Tensor:
        return fill_gaps(self.preprocessing[0].apply(self.runtime.tensor(field.li)))

    def rescan(self, field: Field, mode: int, acquired: Array | None = None) -> Tensor:
        scan = scan_of(field, self.modes, mode, self.sampling)
        if acquired is not None:
            scan = only_where(scan, acquired)
        return self.preprocessing[mode].apply(self.runtime.tensor(scan))

    def varied_survey(self, field: Field) -> Tensor:
        """Return the preprocessed survey as another sound scan might give it once levelled.

        Its thickness stays, so that folds stand out.
        """
        assert self.usual_levels is not None
        variation = Variation.drawn(1, self.usual_levels.amide, self.rng, _SURVEY_STRENGTH)
        variation = variation.of_usual_thickness()
        survey = fill_gaps(self.runtime.tensor(field.li))
        varied = variation.applied(survey[:, None], self.modes[0].bands, self.rng)
        return self.preprocessing[0].apply(variation.noisier(varied, self.rng)[:, 0])

    def shares(self, labels: Array, shape: tuple[int, ...], scale: int) -> Array:
        """Return the share of each class under each pixel of a mode's grid, as (class, row, col)."""
        one_hot = labels == np.arange(1, self.classes + 1, dtype=np.uint8)[:, None, None]
        return coarsened(one_hot, range(self.classes), shape, scale, "average")

    def segment(
        self, network: AttentionUNet, field: Field, mode: int, acquired: Array | None = None
    ) -> Segmented:
        if mode == 0:
            return segment(network, self.survey(field), self.runtime)
        rescan = self.rescan(field, mode, acquired)
        return segment(network, rescan_input(self.survey(field), rescan), self.runtime)


def in_turns(context: TrainingContext, fields: Sequence[Field], mode: int) -> list[Sequence[Field]]:
    """Return all the fields, in random groups whose examples each fit in memory."""
    pixels = sum(field.tissue.size for field in fields) * context.modes[mode].scale ** 2
    bytes_a_pixel = 4 * len(context.modes[mode].bands) + context.classes
    count = min(len(fields), math.ceil(pixels * bytes_a_pixel / HELD_BYTES))
    if count == 1:
        return [fields]
    groups = np.array_split(context.rng.permutation(len(fields)), count)
    return [[fields[index] for index in sorted(group.tolist())] for group in groups]
