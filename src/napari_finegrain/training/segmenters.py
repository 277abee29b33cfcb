"""Training one mode's Attention U-Net."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..core.arrays import Array, enlarge, winner
from ..core.modes import Mode, Sampling
from ..core.progress import Progress, part
from ..networks.inference import Segmented, rescan_input, segment
from ..networks.optimise import optimise
from ..networks.runtime import Runtime
from ..networks.unet import FEATURES, AttentionUNet, fold_batch_norm
from ..scan.levelling import UsualLevels
from ..scan.preprocess import Preprocessing, fill_gaps
from ..scan.survey import only_where
from ..scan.variation import Variation
from .batches import Example, Prepare, batches, crop_side
from .fields import HELD_BYTES, Field
from .ladder import coarsened, scan_of
from .recipe import Recipe

_CONFIDENT = 0.6
# How strongly sound scans are varied. More costs accuracy on clean ones, and the fine modes their detail.
_SURVEY_STRENGTH, _RESCAN_STRENGTH = 0.6, 0.2


@dataclass(frozen=True, eq=False)
class TrainingContext:
    """What every step of training shares."""

    modes: Sequence[Mode]
    preprocessing: Sequence[Preprocessing]
    classes: int
    sampling: Sampling
    runtime: Runtime
    rng: np.random.Generator
    usual_levels: UsualLevels | None  # of infrared scans, which are varied as sound ones vary

    def varying(self, mode: int) -> Prepare | None:
        """For examples that hold absorbance, and are varied and preprocessed crop by crop."""
        if (usual := self.usual_levels) is None:
            return None

        strength = _RESCAN_STRENGTH if mode else _SURVEY_STRENGTH

        def prepare(survey: Array, rescan: Array) -> tuple[Array, Array]:
            variation = Variation.drawn(len(survey), usual.amide, self.rng, strength)

            def prepared(crops: Array, k: int) -> Array:
                varied = variation.applied(crops.swapaxes(0, 1), self.modes[k].bands, self.rng)
                varied = varied if k else variation.noisier(varied, self.rng)
                return self.preprocessing[k].apply(varied).swapaxes(0, 1)

            return prepared(survey, 0), prepared(rescan, mode) if mode else rescan

        return prepare

    def survey(self, field: Field) -> Array:
        return fill_gaps(self.preprocessing[0].apply(field.li))

    def rescan(self, field: Field, mode: int) -> Array:
        return self.preprocessing[mode].apply(scan_of(field, self.modes, mode, self.sampling))

    def varied_survey(self, field: Field) -> Array:
        """As another sound scan might give it once levelled. Its thickness stays, so that folds stand out."""
        assert self.usual_levels is not None
        variation = Variation.drawn(
            1, self.usual_levels.amide, self.rng, _SURVEY_STRENGTH
        ).of_usual_thickness()
        varied = variation.applied(fill_gaps(field.li)[:, None], self.modes[0].bands, self.rng)
        return self.preprocessing[0].apply(variation.noisier(varied, self.rng)[:, 0])

    def shares(self, labels: Array, shape: tuple[int, ...], scale: int) -> Array:
        """(class, row, col): the share of each class under each pixel of a mode's grid."""
        one_hot = labels == np.arange(1, self.classes + 1, dtype=np.uint8)[:, None, None]
        return coarsened(one_hot, range(self.classes), shape, scale, "average")

    def segment(
        self, network: AttentionUNet, field: Field, mode: int, acquired: Array | None = None
    ) -> Segmented:
        if mode == 0:
            return segment(network, self.survey(field), self.runtime)
        rescan = self.rescan(field, mode)
        rescan = rescan if acquired is None else only_where(rescan, acquired)
        return segment(network, rescan_input(self.survey(field), rescan), self.runtime)


def examples_of(
    context: TrainingContext, fields: Sequence[Field], mode: int, progress: Progress
) -> list[Example]:
    examples = []
    for field in fields:
        progress(0, "Training")
        shares = context.shares(field.targets, field.tissue.shape, context.modes[mode].scale)
        if context.usual_levels:
            survey = fill_gaps(field.li)
            rescan = scan_of(field, context.modes, mode, context.sampling) if mode else None
        else:
            survey, rescan = context.survey(field), context.rescan(field, mode) if mode else None
        examples.append(Example(survey, rescan, (shares * 255 + 0.5).astype(np.uint8)))
    return examples


def in_turns(context: TrainingContext, fields: Sequence[Field], mode: int) -> list[Sequence[Field]]:
    """All the fields, in random groups whose examples each fit in memory."""
    own = context.modes[mode]
    size = sum(field.tissue.size for field in fields) * own.scale**2 * (4 * len(own.bands) + context.classes)
    if (count := min(len(fields), math.ceil(size / HELD_BYTES))) == 1:
        return [fields]
    groups = np.array_split(context.rng.permutation(len(fields)), count)
    return [[fields[k] for k in sorted(group)] for group in groups]


def train_segmenter(
    context: TrainingContext,
    fields: Sequence[Field],
    mode: int,
    recipe: Recipe,
    progress: Progress,
    on_loss: Callable[[float], None] | None = None,
) -> AttentionUNet:
    turns, device = in_turns(context, fields, mode), context.runtime.device
    examples = examples_of(context, turns[0], mode, progress)
    inputs = len(context.modes[0].bands) + (len(context.modes[mode].bands) + 1 if mode else 0)
    network = AttentionUNet(inputs, context.classes, recipe.widths)
    rebuilder = nn.Conv2d(FEATURES, inputs, 1)
    trained = nn.ModuleList([network, rebuilder])
    trained.to(device, memory_format=context.runtime.layout)  # type: ignore[call-overload]
    prevalence = sum(example.shares.sum(axis=(1, 2), dtype=float) for example in examples)
    weights = np.maximum(prevalence / np.sum(prevalence), 1e-3) ** -recipe.balance
    class_weights = torch.tensor(weights, dtype=torch.float32, device=device)[:, None, None]
    side = crop_side(recipe.crop, context.modes[mode].scale, network.grid)

    def crops() -> Iterator[tuple[Array, Array]]:
        for turn, group in enumerate(turns):
            if turn:
                examples.clear()
                examples.extend(examples_of(context, group, mode, part(progress, turn / len(turns), 1)))
            yield from islice(
                batches(
                    examples,
                    recipe.batch,
                    side,
                    context.rng,
                    context.varying(mode),
                    hi_alone=recipe.hi_alone,
                ),
                math.ceil(recipe.steps / len(turns)),
            )

    def losses() -> Iterator[Tensor]:
        for image, shares in crops():
            x = Runtime(device, torch.float32).batch(image)
            if recipe.pixel_dropout:
                x = x * (torch.rand(x[:, :1].shape).to(device) >= recipe.pixel_dropout)
            with torch.autocast(device.type, torch.bfloat16, enabled=context.runtime.reduced):
                features = network.decode(network.encode(x))
                logits = network.classifier(features)
                second_task = (
                    functional.smooth_l1_loss(rebuilder(features), x, beta=0.1) if recipe.rebuild else 0
                )
            logs = logits.float().contiguous().log_softmax(dim=1)
            if recipe.focus:
                logs = logs * (1 - logs.exp()) ** recipe.focus
            targets = torch.from_numpy(shares).to(device) * class_weights
            yield -(logs * targets).sum() / targets.sum().clamp(min=1) + recipe.rebuild * second_task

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
    if recipe.hi_alone:
        network.get_parameter("encoder.0.0.conv.weight")[:, : len(context.modes[0].bands)] = 0
    return network.cpu().half().float()  # as the model file will hold it


def add_stand_ins(
    context: TrainingContext,
    teacher: AttentionUNet,
    fields: Sequence[Field],
    progress: Progress,
) -> None:
    """On unlabelled tissue, let the HI network's confident answer stand in for the label."""
    for done, field in enumerate(fields):
        progress(done / len(fields), "Labelling the unannotated tissue")
        unlabelled = (field.labels == 0) & enlarge(field.tissue, context.modes[-1].scale)
        if unlabelled.any():
            answer = context.segment(teacher, field, len(context.modes) - 1).probabilities.cpu().numpy()
            confident = unlabelled & (answer.max(axis=0) >= _CONFIDENT)
            field.stand_ins = np.where(confident, winner(answer) + 1, field.labels)
