"""Training one mode's Attention U-Net."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...core.arrays import enlarge, pooled, winner
from ...core.progress import Progress, part
from ...networks.inference import Segmented
from ...networks.optimise import optimise
from ...networks.runtime import Runtime
from ...networks.unet import FEATURES, AttentionUNet, fold_batch_norm
from ...scan.preprocess import fill_gaps
from ..context import TrainingContext, in_turns
from ..data.batches import Example, batches, crop_side
from ..data.fields import Field
from ..data.ladder import scan_of
from ..recipe import Recipe

_CONFIDENT = 0.6  # the least probability at which an answer stands in for a label


def examples_of(
    context: TrainingContext, fields: Sequence[Field], mode: int, progress: Progress
) -> list[Example]:
    examples = []
    to_device = context.runtime.tensor
    for field in fields:
        progress(0, "Training")
        shares = context.shares(field.targets, field.tissue.shape, context.modes[mode].scale)
        if context.usual_levels:
            survey = fill_gaps(to_device(field.li))
            rescan = to_device(scan_of(field, context.modes, mode, context.sampling)) if mode else None
        else:
            survey = context.survey(field)
            rescan = context.rescan(field, mode) if mode else None
        shares = (shares * 255 + 0.5).astype(np.uint8)
        labelled = pooled(shares.max(axis=0), field.tissue.shape) > 0
        examples.append(Example(survey, rescan, to_device(shares), labelled))
    return examples


def train_segmenter(
    context: TrainingContext,
    fields: Sequence[Field],
    mode: int,
    recipe: Recipe,
    progress: Progress,
    on_loss: Callable[[float], None] | None = None,
) -> AttentionUNet:
    turns = in_turns(context, fields, mode)
    device = context.runtime.device
    examples = examples_of(context, turns[0], mode, progress)
    inputs = len(context.modes[0].bands)
    if mode:
        inputs += len(context.modes[mode].bands) + 1  # the last says what was acquired
    network = AttentionUNet(inputs, context.classes, recipe.widths)
    rebuilder = nn.Conv2d(FEATURES, inputs, 1)
    trained = nn.ModuleList([network, rebuilder])
    trained.to(device, memory_format=context.runtime.layout)  # type: ignore[call-overload]
    prevalence = torch.stack([example.shares.sum(dim=(1, 2)) for example in examples]).sum(dim=0)
    weights = recipe.class_weights(prevalence.cpu().numpy())
    class_weights = torch.tensor(weights, dtype=torch.float32, device=device)[:, None, None]
    side = crop_side(recipe.crop, context.modes[mode].scale, network.grid)

    def crops() -> Iterator[tuple[Tensor, Tensor]]:
        for turn, group in enumerate(turns):
            if turn:
                examples.clear()
                examples.extend(examples_of(context, group, mode, part(progress, turn / len(turns), 1)))
            prepare = context.varying(mode)
            endless = batches(examples, recipe.batch, side, context.rng, prepare, hi_alone=recipe.hi_alone)
            yield from islice(endless, math.ceil(recipe.steps / len(turns)))

    def losses() -> Iterator[Tensor]:
        for image, shares in crops():
            x = Runtime(device, torch.float32).batch(image)
            if not recipe.sees_survey:
                x[:, : len(context.modes[0].bands)] = 0
            if recipe.pixel_dropout:
                x = x * (torch.rand(x[:, :1].shape).to(device) >= recipe.pixel_dropout)
            with torch.autocast(device.type, torch.bfloat16, enabled=context.runtime.reduced):
                features = network.decode(network.encode(x))
                logits = network.classifier(features)
                rebuild_loss: Tensor | float = 0
                if recipe.rebuild:
                    rebuild_loss = functional.smooth_l1_loss(rebuilder(features), x, beta=0.1)
            log_probabilities = logits.float().contiguous().log_softmax(dim=1)
            if recipe.focus:
                log_probabilities = log_probabilities * (1 - log_probabilities.exp()) ** recipe.focus
            targets = shares * class_weights
            class_loss = -(log_probabilities * targets).sum() / targets.sum().clamp(min=1)
            yield class_loss + recipe.rebuild * rebuild_loss

    optimise(
        trained.parameters(),
        losses(),
        recipe.steps,
        progress,
        rate=recipe.rate,
        decay=recipe.decay,
        one_cycle=recipe.one_cycle,
        on_loss=on_loss,
    )
    fold_batch_norm(network)
    if recipe.hi_alone or not recipe.sees_survey:
        network.get_parameter("encoder.0.0.conv.weight")[:, : len(context.modes[0].bands)] = 0
    return network.cpu().half().float()  # as the model file will hold it


def add_stand_ins(
    context: TrainingContext,
    teacher: Callable[[Field], Segmented],
    fields: Sequence[Field],
    progress: Progress,
) -> None:
    """On unlabelled tissue, let the HI network's confident answer stand in for the label."""
    for done, field in enumerate(fields):
        progress(done / len(fields), "Labelling the unannotated tissue")
        unlabelled = (field.labels == 0) & enlarge(field.tissue, context.modes[-1].scale)
        if unlabelled.any():
            answer = teacher(field).probabilities.cpu().numpy()
            confident = unlabelled & (answer.max(axis=0) >= _CONFIDENT)
            field.stand_ins = np.where(confident, winner(answer) + 1, field.labels)
