"""Random crops of training fields, cut on the device, with random patterns of what was acquired."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...core.arrays import Array, enlarge
from ...networks.inference import rescan_input
from ...scan.tensors import enlarged

# It takes crops of the survey and the re-scan, and returns them ready for the network.
Prepare = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]

_FULLY_ACQUIRED = 0.4  # of the crops
_OUTSIDE_WEIGHT = 0.1  # interpolation reaches just past what was acquired, so that is learned too


@dataclass(frozen=True, eq=False)
class Example:
    survey: Tensor  # the LI network's input, or what `prepare` makes that from
    rescan: Tensor | None  # a mode's standardised bands; None for LI itself
    shares: Tensor  # (class, row, col) on the mode's grid, in 255ths; all zero where unlabelled
    labelled: Array  # on the LI grid


def cropped(
    values: Tensor, corner: Sequence[int], side: int, scale: int = 1, *, blank: bool = False
) -> Tensor:
    """Return a square crop, whose `corner` and `side` are in LI pixels.

    Past the edge it is zero if `blank`, and else the last pixels repeat.
    """
    top = corner[0] * scale
    left = corner[1] * scale
    side = side * scale
    crop = values[..., top : top + side, left : left + side]
    height, width = crop.shape[-2:]
    if height == width == side:
        return crop
    if blank:
        return functional.pad(crop, (0, side - width, 0, side - height))
    along = torch.arange(side, device=crop.device)
    rows = along.clamp(max=height - 1)
    cols = along.clamp(max=width - 1)
    return crop[..., rows[:, None], cols]


def random_tiles(shape: tuple[int, ...], side: int, coverage: float, rng: np.random.Generator) -> Array:
    tiles = rng.random((shape[0] // side + 2, shape[1] // side + 2)) < coverage
    top, left = rng.integers(side, size=2)
    return enlarge(tiles, side)[top : top + shape[0], left : left + shape[1]]


def crop_side(pixels: float, scale: int, grid: int) -> int:
    """Return a crop's side in LI pixels: two or more, and a whole number of the network's pooling cells."""
    unit = grid // math.gcd(grid, scale)
    return unit * max(round(pixels / scale / unit), math.ceil(2 / unit))


def crop_corners(
    labelled: Sequence[Array], size: int, side: int, rng: np.random.Generator
) -> Iterator[list[tuple[int, int, int]]]:
    """Yield endless batches of crops around the true pixels of the fields' masks.

    Each crop is given as its field's position in the list, its top and its left.
    """
    spots = [np.argwhere(mask) for mask in labelled]
    jitter = (side - 1) // 2
    owners = np.repeat(np.arange(len(spots)), [len(field_spots) for field_spots in spots])
    furthest = np.maximum(0, np.array([mask.shape for mask in labelled]) - side)
    centres = np.concatenate(spots)
    while True:
        chosen = rng.integers(len(owners), size=size)
        corners = centres[chosen] - side // 2 + rng.integers(-jitter, jitter + 1, size=(size, 2))
        tops, lefts = corners.clip(0, furthest[owners[chosen]]).T.tolist()
        yield list(zip(owners[chosen].tolist(), tops, lefts, strict=True))


def batches(
    examples: Sequence[Example],
    size: int,
    side: int,
    rng: np.random.Generator,
    prepare: Prepare | None = None,
    *,
    hi_alone: bool = False,
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield endless (input, target) batches. Every crop holds a labelled pixel.

    With `hi_alone`, all is acquired and the survey is blank.
    """
    scale = examples[0].shares.shape[-1] // examples[0].survey.shape[-1]

    def crops_of(example: Example, corner: Sequence[int]) -> tuple[Tensor, Tensor, Tensor]:
        survey = cropped(example.survey, corner, side)
        rescan = survey if example.rescan is None else cropped(example.rescan, corner, side, scale)
        return survey, rescan, cropped(example.shares, corner, side, scale, blank=True)

    for corners in crop_corners([example.labelled for example in examples], size, side, rng):
        crops = [crops_of(examples[index], corner) for index, *corner in corners]
        survey, rescan, shares = (torch.stack(column) for column in zip(*crops, strict=True))
        if prepare:
            survey, rescan = prepare(survey, rescan)
        inputs = survey
        targets = shares * (1 / 255)
        if hi_alone:
            inputs = rescan_input(0 * survey, rescan)
        elif examples[0].rescan is not None:
            coverages = np.where(rng.random(size) < _FULLY_ACQUIRED, 1, rng.uniform(0.15, 0.85, size))
            masks = []
            for coverage in coverages:
                tile_side = int(rng.choice([1, 2, 3, 3, 5]))
                masks.append(random_tiles((side, side), tile_side, coverage, rng))
            acquired = torch.from_numpy(np.stack(masks)[:, None]).to(survey.device)
            acquired = enlarged(acquired, scale)
            inputs = rescan_input(survey, rescan.where(acquired, math.nan))
            targets *= torch.where(acquired, 1, _OUTSIDE_WEIGHT)
        turns = int(rng.integers(4))
        mirrored_axes = [3] if rng.choice([-1, 1]) < 0 else []
        inputs = inputs.rot90(turns, (2, 3)).flip(mirrored_axes).contiguous()
        targets = targets.rot90(turns, (2, 3)).flip(mirrored_axes).contiguous()
        yield inputs, targets
