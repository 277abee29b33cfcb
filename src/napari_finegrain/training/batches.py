"""Random crops of training fields, with random patterns of what was acquired."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array, block_mean, enlarge
from ..networks.inference import rescan_input

Prepare = Callable[[Array, Array], tuple[Array, Array]]  # crops of the survey and the re-scan, in and out

_FULLY_ACQUIRED = 0.4
_OUTSIDE_WEIGHT = 0.1  # interpolation reaches just past what was acquired, so that is learned too


@dataclass(frozen=True, eq=False)
class Example:
    survey: Array  # the LI network's input, or what `prepare` makes that from
    rescan: Array | None  # a mode's standardised bands; None for LI itself
    shares: Array  # (class, row, col) on the mode's grid, in 255ths; all zero where unlabelled

    @property
    def scale(self) -> int:
        return int(self.shares.shape[-1] // self.survey.shape[-1])

    def padded(self, side: int) -> "Example":
        rows, cols = (max(0, side - size) for size in self.survey.shape[1:])
        if not rows + cols:
            return self
        fine = ((0, 0), (0, rows * self.scale), (0, cols * self.scale))
        rescan = None if self.rescan is None else np.pad(self.rescan, fine, mode="edge")
        return Example(
            np.pad(self.survey, ((0, 0), (0, rows), (0, cols)), mode="edge"),
            rescan,
            np.pad(self.shares, fine),
        )


def random_tiles(shape: tuple[int, ...], side: int, coverage: float, rng: np.random.Generator) -> Array:
    tiles = rng.random((shape[0] // side + 2, shape[1] // side + 2)) < coverage
    top, left = rng.integers(side, size=2)
    return enlarge(tiles, side)[top : top + shape[0], left : left + shape[1]]


def crop_side(pixels: float, scale: int, grid: int) -> int:
    """In LI pixels, such that the crop is a whole number of the network's pooling cells."""
    unit = grid // math.gcd(grid, scale)
    return unit * max(round(pixels / scale / unit), -(-2 // unit))


def crop_corners(
    labelled: Sequence[Array], size: int, side: int, rng: np.random.Generator
) -> Iterator[list[tuple[int, int, int]]]:
    """Endless batches of a field's position and a crop's top and left, around the true pixels of its mask."""
    spots, jitter = [np.argwhere(mask) for mask in labelled], (side - 1) // 2
    owners = np.repeat(np.arange(len(spots)), [len(each) for each in spots])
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
) -> Iterator[tuple[Array, Array]]:
    """Endless (input, target) batches. Every crop holds a labelled pixel.

    With `hi_alone`, all is acquired and the survey is blank.
    """
    examples = [example.padded(side) for example in examples]
    scale = examples[0].scale
    labelled = [block_mean(example.shares.max(axis=0), scale) > 0 for example in examples]
    corners = crop_corners(labelled, size, side, rng)

    def draw() -> tuple[Array, Array, Array]:
        crops = []
        for k, top, left in next(corners):
            example = examples[k]
            fine = (
                slice(None),
                slice(top * scale, (top + side) * scale),
                slice(left * scale, (left + side) * scale),
            )
            survey = example.survey[:, top : top + side, left : left + side]
            crops.append(
                (survey, survey if example.rescan is None else example.rescan[fine], example.shares[fine])
            )
        survey, rescan, shares = (np.stack(column) for column in zip(*crops, strict=True))
        return survey, rescan, shares

    while True:
        survey, rescan, shares = draw()
        if prepare:
            survey, rescan = prepare(survey, rescan)
        inputs, targets = survey, shares * np.float32(1 / 255)
        if hi_alone:
            inputs = rescan_input(0 * survey, rescan)
        elif examples[0].rescan is not None:
            coverages = np.where(rng.random(size) < _FULLY_ACQUIRED, 1, rng.uniform(0.15, 0.85, size))
            masks = [random_tiles((side, side), rng.choice([1, 2, 3, 3, 5]), each, rng) for each in coverages]
            acquired = enlarge(np.stack(masks)[:, None], scale)
            inputs = rescan_input(survey, np.where(acquired, rescan, np.float32("nan")))
            targets *= np.where(acquired, np.float32(1), np.float32(_OUTSIDE_WEIGHT))
        turns, mirror = int(rng.integers(4)), int(rng.choice([-1, 1]))
        inputs, targets = (np.rot90(each, turns, axes=(2, 3))[..., ::mirror] for each in (inputs, targets))
        yield np.ascontiguousarray(inputs), np.ascontiguousarray(targets)
