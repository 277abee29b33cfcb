"""Running a segmenter on one piece of an image."""

import math
from dataclasses import dataclass

import numpy as np
import torch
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
    """Float32 tensors on the network's grid and device."""

    features: Tensor  # (row, col, feature)
    probabilities: Tensor  # (class, row, col)
    au: Tensor  # (row, col)
    drue: Tensor | None  # (row, col), when decoders were given

    def eu(self, distance: Mahalanobis) -> Array:
        return distance(self.features.view(-1, FEATURES)).view(self.au.shape).cpu().numpy()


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
    logits = project(features.view(-1, FEATURES), head.weight.flatten(1), head.bias).T.contiguous()
    probabilities, au = probabilities_and_entropy(logits)
    grid = features.shape[:2]
    return Segmented(features, probabilities.view(-1, *grid), au.view(grid), drue)


def pooled_features(features: Tensor, scale: int) -> Tensor:
    """(row, col, feature) averaged onto the LI grid."""
    rows, cols, _ = features.shape
    if scale == 1:
        return features
    return features.view(rows // scale, scale, cols // scale, scale, FEATURES).mean(dim=(1, 3))


@torch.inference_mode()
def on_finer_grid(probabilities: Tensor, shape: tuple[int, ...]) -> Array:
    """(class, row, col), bilinear. Fusion gives the same, for chosen pixels only."""
    return functional.interpolate(probabilities.float()[None], size=shape, mode="bilinear")[0].cpu().numpy()
