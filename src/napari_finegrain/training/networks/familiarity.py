"""DRUE's decoders, and how unfamiliar a sound piece of tissue may be."""

import copy
from collections.abc import Sequence

import torch

from ...alarm.unfamiliarity import fit_alarm_factor
from ...core.arrays import Array
from ...core.progress import Progress
from ...networks.drue import DrueDecoders, fit_drue
from ...networks.inference import segment
from ...networks.runtime import Runtime
from ...networks.unet import AttentionUNet
from ...uncertainty.distances import Mahalanobis
from ..context import TrainingContext
from ..data.batches import batches
from ..data.fields import Field
from .segmenters import examples_of

_BATCH = 16  # crops
_CROP = 24  # LI pixels


def train_decoders(
    context: TrainingContext, network: AttentionUNet, fields: Sequence[Field], steps: int, progress: Progress
) -> DrueDecoders:
    exact = Runtime(context.runtime.device, torch.float32)
    examples = examples_of(context, fields, 0, progress)
    labelled_batches = batches(examples, _BATCH, _CROP, context.rng, context.varying(0))
    crops = (exact.batch(images) for images, _ in labelled_batches)
    blocks = list(copy.deepcopy(network.encoder).to(exact.device))
    return fit_drue(blocks, crops, steps=steps, reduced=context.runtime.reduced, progress=progress).cpu()


def unfamiliarity(
    context: TrainingContext,
    network: AttentionUNet,
    eu_distance: Mahalanobis,
    decoders: DrueDecoders,
    field: Field,
) -> tuple[Array, Array]:
    """Return the field's EU and DRUE maps."""
    segmented = segment(network, context.survey(field), context.runtime, decoders=decoders)
    assert segmented.drue is not None
    return segmented.eu(eu_distance), segmented.drue.cpu().numpy()


def alarm_factor(maps: Sequence[Array], fields: Sequence[Field], tau: float) -> float:
    return fit_alarm_factor(maps, [field.tissue for field in fields], tau)
