"""Training the one re-scan network, on random mixes of bands and pixel sizes."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..core.arrays import Array, block_mean, enlarge, has_data
from ..core.modes import Mode
from ..core.progress import Progress, part
from ..networks.cells import Cells
from ..networks.inference import Segmented, segment
from ..networks.mixed import Held, MixedInput, MixedScanNetwork
from ..networks.optimise import optimise
from ..networks.unet import fold_batch_norm
from ..scan.preprocess import fill_gaps
from .batches import crop_corners, crop_side
from .context import TrainingContext, in_turns
from .fields import HELD_BYTES, Field
from .infrared import sample_of
from .ladder import all_bands_at
from .mixes import in_tiles, random_holdings, random_mixes
from .recipe import Recipe

_SCORED_PIXELS = 4  # of each cell, drawn anew at each step


@dataclass(frozen=True, eq=False)
class Scans:
    """A field in all HI bands, at each scale that the network learns."""

    survey: Array  # the LI bands, before the preprocessing
    measured: Array  # LI grid: where the scans have data
    means: dict[int, Array]
    details: dict[int, Array]  # in half precision, for the scales that are finer than a cell

    def cropped(self, top: int, left: int, side: int) -> "Scans":
        """Past the field's edge, its last pixels repeat."""

        def crop(values: Array) -> Array:
            scale = values.shape[-1] // self.measured.shape[-1]
            return cropped(values, top * scale, left * scale, side * scale)

        means = {scale: crop(values) for scale, values in self.means.items()}
        details = {scale: crop(values) for scale, values in self.details.items()}
        return Scans(crop(self.survey), crop(self.measured), means, details)


def cropped(values: Array, top: int, left: int, side: int, *, blank: bool = False) -> Array:
    crop = values[..., top : top + side, left : left + side]
    if crop.shape[-2:] == (side, side):
        return crop
    widths = [(0, 0)] * (crop.ndim - 2) + [(0, side - size) for size in crop.shape[-2:]]
    return np.pad(crop, widths) if blank else np.pad(crop, widths, mode="edge")


def _fit_input(context: TrainingContext, fields: Sequence[Field]) -> MixedInput:
    hi = context.modes[-1]
    halved = (hi.scale >> times for times in range(hi.scale.bit_length()))
    scales = {1, min(2, hi.scale), *halved, *(mode.scale for mode in context.modes)}
    spreads = []
    for field in sample_of(fields, 8):
        _, details = Cells(hi.scale).describe(field.read_hi(), hi.scale)
        spreads.append(np.ones(len(hi.bands)) if details is None else (details[:, -1] ** 2).mean(axis=(1, 2)))
    spread = np.maximum(np.sqrt(np.mean(spreads, axis=0)) / 2, 1e-6)
    return MixedInput(tuple(sorted(scales)), context.preprocessing[-1], tuple(spread.tolist()))


def scans_of(context: TrainingContext, inputs: MixedInput, field: Field) -> Scans:
    means, details, bands = {}, {}, range(len(context.modes[-1].bands))
    measured = np.ones(field.tissue.shape, bool)
    for scale in inputs.scales:
        scan = all_bands_at(field, context.modes, scale, context.sampling)
        measured &= block_mean(has_data(scan), scale) >= 0.5
        means[scale], own = inputs.describe(scan, scale, bands)
        if own is not None:
            details[scale] = torch.from_numpy(own).half().numpy()
    return Scans(fill_gaps(field.li), measured, means, details)


def surveyed(modes: Sequence[Mode]) -> Array:
    """(band, 1, 1): the scale at which the survey holds each HI band."""
    return np.array([band in modes[0].bands for band in modes[-1].bands], np.uint8)[:, None, None]


def held_of(scans: Sequence[Scans], scales: Array) -> Held:
    """What would be held of each, if its bands had been acquired at these (image, band, row, col) scales."""
    scales = scales * np.stack([each.measured for each in scans])[:, None]
    first = scans[0]
    means = np.zeros((len(scans), *first.means[1].shape), np.float32)
    details = [np.zeros((len(scans), *own.shape), np.float16) for own in islice(first.details.values(), 1)]
    on_cells = enlarge(scales, means.shape[-1] // scales.shape[-1])
    for scale in first.means:
        chosen = on_cells == scale
        for k in np.flatnonzero(chosen.any(axis=(1, 2, 3))).tolist():
            np.copyto(means[k], scans[k].means[scale], where=chosen[k])
            if scale in first.details:
                np.copyto(details[0][k], scans[k].details[scale], where=chosen[k, :, None])
    return Held(scales, means, details[0] if details else None)


def _batches(
    context: TrainingContext, inputs: MixedInput, fields: Sequence[Field], recipe: Recipe, side: int
) -> Iterator[tuple[Tensor, Array]]:
    """Endless inputs, and their labels on the HI grid."""
    rng, cells, hi = context.rng, inputs.cells, context.modes[-1]
    scans = [scans_of(context, inputs, field) for field in fields]
    labelled = [block_mean(field.targets > 0, hi.scale) > 0 for field in fields]
    for corners in crop_corners(labelled, recipe.batch, side, rng):
        crops = [scans[k].cropped(top, left, side) for k, top, left in corners]
        labels = np.stack(
            [
                cropped(fields[k].targets, top * hi.scale, left * hi.scale, side * hi.scale, blank=True)
                for k, top, left in corners
            ]
        )
        mixes = random_mixes(recipe.batch, len(hi.bands), (side, side), inputs.scales, rng)
        held = held_of(crops, np.maximum(mixes, surveyed(context.modes)))
        survey, means = context.varied(np.stack([crop.survey for crop in crops]), held.means, -1)
        survey = context.preprocessing[0].apply(survey.swapaxes(0, 1)).swapaxes(0, 1)
        plain, details = [survey, held.scales, means, labels], held.details
        for change in ("flip", "transpose", "flip"):  # some of these give all eight orientations
            if rng.random() < 0.5:
                plain = [each[..., ::-1] if change == "flip" else each.swapaxes(-1, -2) for each in plain]
                if details is not None:
                    details = cells.flipped(details) if change == "flip" else cells.transposed(details)
        survey, scales, means, labels = plain
        yield inputs(survey, Held(scales, means, details)), labels


def train_mixed(
    context: TrainingContext,
    fields: Sequence[Field],
    recipe: Recipe,
    progress: Progress,
    on_loss: Callable[[float], None] | None = None,
) -> MixedScanNetwork:
    inputs = _fit_input(context, fields)
    cells, runtime, classes = inputs.cells, context.runtime, context.classes
    network = MixedScanNetwork(inputs, len(context.modes[0].bands), classes, recipe.widths)
    network.to(runtime.device, memory_format=runtime.layout)  # type: ignore[call-overload]
    counts = np.sum([np.bincount(field.targets.ravel(), minlength=classes + 1)[1:] for field in fields], 0)
    weights = torch.tensor(recipe.class_weights(counts), dtype=torch.float32, device=runtime.device)
    side, turns = crop_side(recipe.crop, cells.scale, network.grid), in_turns(context, fields, -1)

    def losses() -> Iterator[Tensor]:
        for turn, group in enumerate(turns):
            part(progress, turn / len(turns), 1)(0, "Training")
            for x, labels in islice(
                _batches(context, inputs, group, recipe, side), math.ceil(recipe.steps / len(turns))
            ):
                x = x.to(runtime.device, runtime.dtype, memory_format=runtime.layout)
                with torch.autocast(runtime.device.type, torch.bfloat16, enabled=runtime.reduced):
                    terms = network.terms(network(x), x)
                scored = context.rng.permutation(cells.side**2)[:_SCORED_PIXELS]
                logits = torch.einsum(
                    "icthw,tp->icphw",
                    terms.float(),
                    cells.basis[:, scored].to(runtime.device),
                )
                own = [labels[:, k // cells.side :: cells.side, k % cells.side :: cells.side] for k in scored]
                targets = torch.from_numpy(np.stack(own, axis=1)).to(runtime.device).long() - 1
                total = functional.cross_entropy(logits, targets, weights, ignore_index=-1, reduction="sum")
                yield total / (weights[targets] * (targets >= 0)).sum().clamp(min=1)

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
    """The trained network on whole fields, with any pattern of bands and scales acquired."""

    def __init__(self, context: TrainingContext, network: MixedScanNetwork, *, keep: bool = True) -> None:
        self.context, self.network, self.scales = context, network, network.inputs.scales
        self._kept: dict[Field, Scans] = {}
        self._room = HELD_BYTES if keep else 0

    def __call__(self, field: Field, scales: Array, *, centres_only: bool = False) -> Segmented:
        """`scales` is (band, row, col), or broadcasts to that."""
        held = held_of([self._scans(field)], self.with_survey(scales)[None])
        image = self.network.inputs(self.context.survey(field)[None], held)[0].numpy()
        return segment(self.network, image, self.context.runtime, centres_only=centres_only)

    def with_survey(self, scales: Array) -> Array:
        return np.asarray(np.maximum(scales, surveyed(self.context.modes)))

    def uniform(
        self, field: Field, scales: Sequence[int] | None = None, *, centres_only: bool = False
    ) -> Segmented:
        """With each band at its scale everywhere, or else all at HI."""
        hi = self.context.modes[-1]
        own = np.array(scales or [hi.scale] * len(hi.bands), np.uint8)
        return self(field, own[:, None, None], centres_only=centres_only)

    def mixed(self, field: Field, *, centres_only: bool = False) -> Segmented:
        bands, rng = len(self.context.modes[-1].bands), self.context.rng
        pattern = in_tiles(random_holdings((32,), bands, self.scales, rng), field.tissue.shape, 8, rng)
        return self(field, pattern, centres_only=centres_only)

    def _scans(self, field: Field) -> Scans:
        if field in self._kept:
            return self._kept[field]
        scans = scans_of(self.context, self.network.inputs, field)
        self._room -= sum(each.nbytes for each in (*scans.means.values(), *scans.details.values()))
        if self._room >= 0:
            self._kept[field] = scans
        return scans
