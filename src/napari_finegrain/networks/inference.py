"""Running a segmenter on one piece of an image."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from ..core.arrays import Array, enlarge
from ..core.windows import Window
from ..uncertainty.distances import Mahalanobis, project
from ..uncertainty.entropy import probabilities_and_entropy
from .drue import DrueDecoders
from .runtime import Runtime
from .unet import FEATURES, AttentionUNet


@dataclass(frozen=True)
class Segmented:
    """Float32 tensors on the network's device. Its answer may be on a finer grid than its features."""

    features: Tensor  # (row, col, feature)
    probabilities: Tensor  # (class, row, col)
    au: Tensor  # (row, col)
    drue: Tensor | None  # (row, col), when decoders were given
    judged: Tensor | None = None  # on the features' grid: how much of the answer is this network's own

    def eu(self, distance: Mahalanobis) -> Array:
        eu = distance(self.features.view(-1, FEATURES)).view(self.features.shape[:2])
        return (eu if self.judged is None else eu * self.judged).cpu().numpy()

    @torch.inference_mode()
    def with_classes_of(self, other: Tensor) -> "Segmented":
        """With further classes, whose (class, row, col) probabilities a coarser network gives."""

        def enlarged(values: Tensor, shape: torch.Size) -> Tensor:
            return functional.interpolate(values[None], size=shape, mode="bilinear")[0]

        added = enlarged(other, self.au.shape)
        both = torch.cat([self.probabilities * (1 - added.sum(dim=0)), added]).clamp(min=1e-12)
        judged = 1 - enlarged(other, self.features.shape[:2]).sum(dim=0)
        return Segmented(self.features, *probabilities_and_entropy(both.log()), self.drue, judged)


def rescan_input(survey: Array, rescan: Array) -> Array:
    """A re-scan network's channels: the survey, what was acquired (NaN elsewhere), and where that is."""
    acquired = ~np.isnan(rescan).any(axis=-3, keepdims=True)
    context = enlarge(survey, rescan.shape[-1] // survey.shape[-1])
    return np.concatenate([context, np.where(acquired, rescan, 0), acquired], axis=-3, dtype=np.float32)


def with_context(
    window: Window, shape: tuple[int, int], network: AttentionUNet, scale: int, more: int = 0
) -> Window:
    """All that the network looks at for this window, cut on its pooling grid, so tiling changes nothing."""
    return window.grown(
        -(-(network.reach + more) // scale), shape, network.grid // math.gcd(network.grid, scale)
    )


@torch.inference_mode()
def segment(
    network: AttentionUNet,
    image: Array,
    runtime: Runtime,
    keep: tuple[slice, slice] | None = None,
    decoders: DrueDecoders | None = None,
    *,
    centres_only: bool = False,
) -> Segmented:
    """Segment a (channel, row, col) input, and keep the given rows and columns."""
    _, height, width = image.shape
    rows, cols = keep or (slice(0, height), slice(0, width))
    if height % network.grid or width % network.grid:
        image = np.pad(image, ((0, 0), (0, -height % network.grid), (0, -width % network.grid)), mode="edge")
    x, running = runtime.batch(image[None]), runtime.ready(network)
    with runtime.precise():
        blocks = running.encode(x)
        features = running.decode(blocks)[0].permute(1, 2, 0)[rows, cols]
        drue = runtime.ready(decoders)(x, blocks)[0, :, rows, cols].abs().mean(dim=0) if decoders else None
    features = features.to(torch.float32, memory_format=torch.contiguous_format).contiguous()
    head = Runtime(runtime.device, torch.float32).ready(network.classifier)  # AU needs the full precision
    assert head.bias is not None
    outputs = project(features.view(-1, FEATURES), head.weight.flatten(1), head.bias).T
    logits = network.logits(
        outputs.unflatten(1, features.shape[:2]), x[0, :, rows, cols], centres_only
    ).contiguous()
    return Segmented(features, *probabilities_and_entropy(logits), drue)


def pooled_features(features: Tensor, shape: tuple[int, ...]) -> Tensor:
    """(row, col, feature) averaged onto the LI grid of this shape."""
    (rows, cols), scale = shape, len(features) // shape[0]
    return features if scale == 1 else features.view(rows, scale, cols, scale, FEATURES).mean(dim=(1, 3))


@torch.inference_mode()
def on_finer_grid(probabilities: Tensor, shape: tuple[int, ...]) -> Array:
    """(class, row, col), bilinear. Fusion gives the same, for chosen pixels only."""
    if probabilities.shape[1:] == shape:
        return probabilities.float().cpu().numpy()
    return functional.interpolate(probabilities.float()[None], size=shape, mode="bilinear")[0].cpu().numpy()


def sharpened(probabilities: Array) -> Array:
    """(class, row, col). Each is a mean over its pixel, and interpolating means would blur them again."""
    blurred = probabilities
    for axis in (1, 2):
        blurred = ndimage.convolve1d(blurred, [0.25, 0.5, 0.25], axis, mode="nearest")
    values = (2 * probabilities - blurred).clip(min=0)
    return np.asarray(values / np.maximum(values.sum(axis=0), 1e-6))
