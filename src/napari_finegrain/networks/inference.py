"""Running a segmenter on one piece of an image."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from ..core.arrays import Array
from ..core.windows import Window
from ..scan.tensors import enlarged
from ..uncertainty.distances import Mahalanobis, in_cached_parts, project
from ..uncertainty.entropy import probabilities_and_entropy
from .drue import DrueDecoders
from .rescan_network.network import MixedScanNetwork
from .runtime import Runtime
from .unet import FEATURES, AttentionUNet

_ROW = 2**9  # pixels, to a multiple of which `features_from` pads


@dataclass(frozen=True)
class Segmented:
    """Float32 tensors on the network's device. Its answer may be on a finer grid than its features."""

    raw_features: Tensor  # (row, col, feature), in the network's own precision
    probabilities: Tensor  # (class, row, col)
    au: Tensor  # (row, col)
    drue: Tensor | None  # (row, col), when decoders were given
    judged: Tensor | None = None  # on the features' grid: how much of the answer is this network's own
    winners: Tensor | None = None  # of a brief answer: each HI pixel's class, by its position
    stem: Tensor | None = None  # (row, col, width): what the features are made from

    @cached_property
    def features(self) -> Tensor:
        return self.raw_features.float().contiguous()

    def eu(self, distance: Mahalanobis) -> Array:
        eu = distance(self.raw_features)
        return (eu if self.judged is None else eu * self.judged).cpu().numpy()

    @torch.inference_mode()
    def with_classes_of(self, coarse: Tensor) -> Segmented:
        """Return the answer with further classes, from a coarser (class, row, col) map of their chances."""

        def resized(values: Tensor, shape: torch.Size) -> Tensor:
            return functional.interpolate(values[None], size=shape, mode="bilinear")[0]

        added = resized(coarse, self.au.shape)
        both = torch.cat([self.probabilities * (1 - added.sum(dim=0)), added]).clamp(min=1e-12)
        judged = 1 - resized(coarse, self.raw_features.shape[:2]).sum(dim=0)
        return Segmented(self.raw_features, *probabilities_and_entropy(both.log()), self.drue, judged)


def rescan_input(survey: Tensor, rescan: Tensor) -> Tensor:
    """Return a re-scan network's channels: the survey, what was acquired, and where that is.

    `rescan` is NaN where nothing was acquired.
    """
    acquired = ~rescan.sum(dim=-3, keepdim=True).isnan()
    context = enlarged(survey, rescan.shape[-1] // survey.shape[-1])
    return torch.cat([context, rescan.where(acquired, 0), acquired.float()], dim=-3)


def with_context(
    window: Window, shape: tuple[int, int], network: AttentionUNet, scale: int, more: int = 0
) -> Window:
    """Return all that the network looks at for this window.

    It is cut on the network's pooling grid, so that tiling changes nothing.
    """
    margin = math.ceil((network.reach + more) / scale)
    alignment = network.grid // math.gcd(network.grid, scale)
    return window.grown(margin, shape, alignment)


@torch.inference_mode()
def segment(
    network: AttentionUNet,
    image: Array | Tensor,
    runtime: Runtime,
    keep: tuple[slice, slice] | None = None,
    decoders: DrueDecoders | None = None,
    *,
    centres_only: bool = False,
    brief: bool = False,
) -> Segmented:
    """Segment a (channel, row, col) input, and keep the given rows and columns.

    If `brief`, a network for any mix gives only its winners on the HI grid, and the rest on its cells.
    """
    _, height, width = image.shape
    rows, cols = keep or (slice(0, height), slice(0, width))
    x = runtime.tensor(image)[None]
    running = runtime.ready(network)
    if height % network.grid or width % network.grid:
        x = functional.pad(x, (0, -width % network.grid, 0, -height % network.grid), mode="replicate")
    x = runtime.batch(x)
    with runtime.precise():
        blocks = running.encode(x)
        merged = running.merge(blocks)
        features = running.feature(merged)[0].permute(1, 2, 0)[rows, cols]
        stem = merged[0].permute(1, 2, 0)[rows, cols]
        drue = None
        if decoders:
            difference = runtime.ready(decoders)(x, blocks)[0, :, rows, cols]
            drue = difference.contiguous().abs_().mean(dim=0)
    head = runtime.exactly(network.classifier)  # AU needs the full precision
    assert head.bias is not None
    parts = in_cached_parts(features)
    outputs = torch.cat([project(part, head.weight.flatten(1), head.bias) for part in parts], dim=1)
    outputs = outputs.unflatten(1, features.shape[:2])
    x = x[0, :, rows, cols]
    exact = runtime.exactly(network)
    if brief and isinstance(exact, MixedScanNetwork):
        probabilities, au, winners = exact.brief_answer(outputs, x)
        return Segmented(features, probabilities, au, drue, winners=winners)
    logits = exact.logits(outputs, x, centres_only).contiguous()
    return Segmented(features, *probabilities_and_entropy(logits), drue, stem=stem)


def pooled_features(features: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Return (row, col, feature) values averaged onto the LI grid of this shape."""
    scale = len(features) // shape[0]
    if scale == 1:
        return features
    return functional.avg_pool2d(features[None].permute(0, 3, 1, 2), scale)[0].permute(1, 2, 0)


@torch.inference_mode()
def on_finer_grid(probabilities: Tensor, shape: tuple[int, ...]) -> Array:
    """Return (class, row, col) values interpolated bilinearly. Fusion does so for chosen pixels only."""
    if probabilities.shape[1:] == shape:
        return probabilities.float().cpu().numpy()
    return functional.interpolate(probabilities.float()[None], size=shape, mode="bilinear")[0].cpu().numpy()


def sharpened(probabilities: Array) -> Array:
    """Return sharper (class, row, col) probabilities.

    Each is a mean over its pixel, and interpolating means would blur them again.
    """
    blurred = probabilities
    for axis in (1, 2):
        blurred = ndimage.convolve1d(blurred, [0.25, 0.5, 0.25], axis, mode="nearest")
    values = (2 * probabilities - blurred).clip(min=0)
    return np.asarray(values / np.maximum(values.sum(axis=0), 1e-6))


@torch.inference_mode()
def features_from(stem: Tensor, network: AttentionUNet, runtime: Runtime) -> Tensor:
    """Return (pixel, feature) float32 features, from the (pixel, width) values that they are made from."""
    if not len(stem):
        return stem.new_zeros((0, FEATURES), dtype=torch.float32)
    # oneDNN keeps a kernel for each shape, so the pixels are padded to whole rows.
    rows = functional.pad(stem, (0, 0, 0, -len(stem) % _ROW)).unflatten(0, (1, -1, _ROW))
    with runtime.precise():
        features: Tensor = runtime.ready(network).feature(runtime.batch(rows.permute(0, 3, 1, 2)))
    return features.permute(0, 2, 3, 1).flatten(0, 2)[: len(stem)].float()
