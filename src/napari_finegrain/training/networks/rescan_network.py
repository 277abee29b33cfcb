"""Training the one re-scan network, on random mixes of bands and pixel sizes."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...core.arrays import Array, block_mean, has_data
from ...core.modes import Mode
from ...core.progress import Progress, part
from ...networks.inference import Segmented, segment
from ...networks.optimise import optimise
from ...networks.rescan_network.cells import Cells
from ...networks.rescan_network.network import Held, MixedInput, MixedScanNetwork
from ...networks.unet import fold_batch_norm
from ...scan.preprocess import fill_gaps
from ...scan.tensors import enlarged
from ..context import TrainingContext, in_turns
from ..data.batches import crop_corners, crop_side, cropped
from ..data.fields import HELD_BYTES, Field, class_counts
from ..data.infrared import sample_of
from ..data.ladder import all_bands_at
from ..data.mixes import in_tiles, random_holdings, random_mixes
from ..recipe import Recipe

_SCORED_PIXELS = 4  # of each cell, drawn anew at each step


@dataclass(frozen=True, eq=False)
class Scans:
    """These hold a field in all HI bands, at each scale that the network learns, on the device."""

    survey: Tensor  # the LI bands, before the preprocessing
    measured: Tensor  # LI grid: where the scans have data
    means: dict[int, Tensor]
    details: dict[int, Tensor]  # in half precision, for the scales that are finer than a cell

    def cropped(self, corner: Sequence[int], side: int) -> Scans:
        def crop(values: Tensor) -> Tensor:
            return cropped(values, corner, side, values.shape[-1] // self.measured.shape[-1])

        means = {scale: crop(values) for scale, values in self.means.items()}
        details = {scale: crop(values) for scale, values in self.details.items()}
        return Scans(crop(self.survey), crop(self.measured), means, details)


def _fit_input(context: TrainingContext, fields: Sequence[Field]) -> MixedInput:
    hi = context.modes[-1]
    halved = (hi.scale >> times for times in range(hi.scale.bit_length()))
    scales = {1, min(2, hi.scale), *halved, *(mode.scale for mode in context.modes)}
    spreads = []
    for field in sample_of(fields, 8):
        _, details = Cells(hi.scale).describe(context.runtime.tensor(field.read_hi()), hi.scale)
        squares = torch.ones(len(hi.bands)) if details is None else (details[:, -1] ** 2).mean(dim=(1, 2))
        spreads.append(squares.cpu().numpy())
    spread = np.maximum(np.sqrt(np.mean(spreads, axis=0)) / 2, 1e-6)
    return MixedInput(tuple(sorted(scales)), context.preprocessing[-1], tuple(spread.tolist()))


def scans_of(context: TrainingContext, inputs: MixedInput, field: Field) -> Scans:
    means = {}
    details = {}
    bands = range(len(context.modes[-1].bands))
    measured = np.ones(field.tissue.shape, bool)
    to_device = context.runtime.tensor
    for scale in inputs.scales:
        scan = all_bands_at(field, context.modes, scale, context.sampling)
        measured &= block_mean(has_data(scan), scale) >= 0.5
        means[scale], detail = inputs.describe(to_device(scan), scale, bands)
        if detail is not None:
            details[scale] = detail.half()
    return Scans(fill_gaps(to_device(field.li)), to_device(measured), means, details)


def surveyed(modes: Sequence[Mode]) -> Array:
    """Return the scale at which the survey holds each HI band, 1 or 0, as (band, 1, 1)."""
    return np.array([band in modes[0].bands for band in modes[-1].bands], np.uint8)[:, None, None]


def held_of(scans: Sequence[Scans], acquired: Array) -> Held:
    """Return what would be held of each image, were its bands acquired at (image, band, row, col) scales."""
    first = scans[0]
    measured = torch.stack([image.measured for image in scans])[:, None]
    scales = torch.tensor(acquired, device=measured.device) * measured
    means = first.means[1].new_zeros((len(scans), *first.means[1].shape))
    details = None
    if first.details:
        any_detail = next(iter(first.details.values()))
        details = any_detail.new_zeros((len(scans), *any_detail.shape))
    on_cells = enlarged(scales, means.shape[-1] // scales.shape[-1])
    for scale in first.means:
        if not (acquired == scale).any():
            continue
        chosen = (on_cells == scale).float()  # a product is several times as fast as `where`
        means.addcmul_(torch.stack([image.means[scale] for image in scans]), chosen)
        if details is not None and scale in first.details:
            details.addcmul_(
                torch.stack([image.details[scale] for image in scans]), chosen.half()[:, :, None]
            )
    return Held(scales, means, details)


def mixed_batches(
    context: TrainingContext, inputs: MixedInput, fields: Sequence[Field], recipe: Recipe, side: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield endless batches of inputs, with their labels on the HI grid."""
    rng = context.rng
    cells = inputs.cells
    hi = context.modes[-1]
    scans = [scans_of(context, inputs, field) for field in fields]
    labelled = [block_mean(field.targets > 0, hi.scale) > 0 for field in fields]
    targets = [context.runtime.tensor(field.targets) for field in fields]
    for corners in crop_corners(labelled, recipe.batch, side, rng):
        crops = [scans[index].cropped(corner, side) for index, *corner in corners]
        labels = torch.stack(
            [cropped(targets[index], corner, side, hi.scale, blank=True) for index, *corner in corners]
        )
        mixes = random_mixes(recipe.batch, len(hi.bands), (side, side), inputs.scales, rng)
        held = held_of(crops, np.maximum(mixes, surveyed(context.modes)))
        survey, means = context.varied(torch.stack([crop.survey for crop in crops]), held.means, -1)
        survey = context.preprocessing[0].apply(survey.swapaxes(0, 1)).swapaxes(0, 1)
        images = [survey, held.scales, means, labels]
        details = held.details
        for change in ("flip", "transpose", "flip"):  # some of these give all eight orientations
            if rng.random() < 0.5:
                images = [image.flip(-1) if change == "flip" else image.swapaxes(-1, -2) for image in images]
                if details is not None:
                    details = cells.flipped(details) if change == "flip" else cells.transposed(details)
        survey, scales, means, labels = images
        yield inputs(survey, Held(scales, means, details), context.runtime.dtype), labels


def train_mixed(
    context: TrainingContext,
    fields: Sequence[Field],
    recipe: Recipe,
    progress: Progress,
    on_loss: Callable[[float], None] | None = None,
) -> MixedScanNetwork:
    inputs = _fit_input(context, fields)
    cells = inputs.cells
    runtime = context.runtime
    classes = context.classes
    network = MixedScanNetwork(inputs, len(context.modes[0].bands), classes, recipe.widths)
    network.to(runtime.device, memory_format=runtime.layout)  # type: ignore[call-overload]
    counts = np.sum([class_counts(field.targets, classes) for field in fields], axis=0)
    weights = torch.tensor(recipe.class_weights(counts), dtype=torch.float32, device=runtime.device)
    side = crop_side(recipe.crop, cells.scale, network.grid)
    turns = in_turns(context, fields, -1)

    def losses() -> Iterator[Tensor]:
        for turn, group in enumerate(turns):
            part(progress, turn / len(turns), 1)(0, "Training")
            batches = mixed_batches(context, inputs, group, recipe, side)
            for x, labels in islice(batches, math.ceil(recipe.steps / len(turns))):
                x = runtime.batch(x)
                with torch.autocast(runtime.device.type, torch.bfloat16, enabled=runtime.reduced):
                    terms = network.terms(network(x), x)
                scored = context.rng.permutation(cells.side**2)[:_SCORED_PIXELS]
                basis = cells.basis[:, torch.as_tensor(scored)].to(runtime.device)
                # The axes are image, class, term, height, width and scored pixel.
                logits = torch.einsum("icthw,tp->icphw", terms.float(), basis)
                scored_labels = []
                for pixel in scored:
                    row, col = divmod(pixel, cells.side)
                    scored_labels.append(labels[:, row :: cells.side, col :: cells.side])
                targets = torch.stack(scored_labels, dim=1).long() - 1
                total = functional.cross_entropy(logits, targets, weights, ignore_index=-1, reduction="sum")
                total_weight = (weights[targets] * (targets >= 0)).sum()
                yield total / total_weight.clamp(min=1)

    optimise(
        network.parameters(),
        losses(),
        recipe.steps,
        progress,
        rate=recipe.rate,
        decay=recipe.decay,
        on_loss=on_loss,
    )
    fold_batch_norm(network)
    return network.cpu().half().float()  # as the model file will hold it


class MixedRuns:
    """This runs the trained network on whole fields, with any pattern of bands and scales acquired."""

    def __init__(self, context: TrainingContext, network: MixedScanNetwork, *, keep: bool = True) -> None:
        self.context = context
        self.network = network
        self.scales = network.inputs.scales
        self._kept: dict[Field, Scans] = {}
        self._room = HELD_BYTES if keep else 0

    def __call__(self, field: Field, scales: Array, *, centres_only: bool = False) -> Segmented:
        """Segment the field as if acquired at `scales`, which is (band, row, col) or broadcasts to that."""
        held = held_of([self._scans(field)], self.with_survey(scales)[None])
        image = self.network.inputs(self.context.survey(field)[None], held)[0]
        return segment(self.network, image, self.context.runtime, centres_only=centres_only)

    def with_survey(self, scales: Array) -> Array:
        return np.asarray(np.maximum(scales, surveyed(self.context.modes)))

    def uniform(
        self, field: Field, scales: Sequence[int] | None = None, *, centres_only: bool = False
    ) -> Segmented:
        """Segment the field with each band at its scale everywhere, or else with all at HI."""
        hi = self.context.modes[-1]
        band_scales = np.array(scales or [hi.scale] * len(hi.bands), np.uint8)
        return self(field, band_scales[:, None, None], centres_only=centres_only)

    def mixed(self, field: Field, *, centres_only: bool = False) -> Segmented:
        bands = len(self.context.modes[-1].bands)
        rng = self.context.rng
        pattern = in_tiles(random_holdings((32,), bands, self.scales, rng), field.tissue.shape, 8, rng)
        return self(field, pattern, centres_only=centres_only)

    def _scans(self, field: Field) -> Scans:
        if field in self._kept:
            return self._kept[field]
        scans = scans_of(self.context, self.network.inputs, field)
        self._room -= sum(tensor.nbytes for tensor in (*scans.means.values(), *scans.details.values()))
        if self._room >= 0:
            self._kept[field] = scans
        return scans
