"""Handing the training surveys to the alarm, which learns from them what damage looks like."""

from collections.abc import Sequence

import numpy as np

from ..alarm.damage import DamageCheck
from ..alarm.examples import Crops, learn_damage_check
from ..core.progress import Progress
from .context import TrainingContext
from .data.fields import Field


def train_damage_check(
    context: TrainingContext, fields: Sequence[Field], steps: int, progress: Progress
) -> DamageCheck:
    crops = Crops(
        surveys=[field.li for field in fields],
        tissues=[field.tissue for field in fields],
        bands=context.modes[0].bands,
        preprocessing=context.preprocessing[0],
        usual_levels=context.usual_levels,
        runtime=context.runtime,
        rng=context.rng,
    )
    patients = np.array([field.patient for field in fields])
    return learn_damage_check(crops, patients, steps, progress)
