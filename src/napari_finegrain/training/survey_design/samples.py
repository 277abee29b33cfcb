"""Annotated pixels of full scans, as surveys of several pixel sizes would see them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, has_data
from ...core.classes import TissueClass
from ...core.errors import FinegrainError
from ...core.modes import Mode
from ...core.progress import Progress
from ...core.windows import Window
from ...scan.regrid import Regridded
from ...scan.stack import Stack
from ..data import infrared
from ..data.fields import Field
from ..data.reading import CoreReader, OpenCore
from ..data.split import hold_out
from ..recipe import TrainOptions

_FIELD_VALUES = 2**25
_FIELD_SIDE = 640  # HI pixels
_FIELDS = 64
_PIXELS = 32_000  # of each size


class Pixels(NamedTuple):
    values: Array  # (band, pixel)
    around: Array  # the same, as the mean of each with its neighbours
    shares: Array  # (pixel, class)


@dataclass(frozen=True, eq=False)
class DesignSamples:
    is_infrared: bool
    training: list[Pixels]  # for each pixel size
    held_out: list[Pixels]  # the same again if no patient could be held out
    held_out_patients: int


def sample_pixels(
    cores: Sequence[OpenCore],
    hi: Mode,
    classes: Sequence[TissueClass],
    sizes_um: Sequence[float],
    options: TrainOptions,
    progress: Progress,
) -> DesignSamples:
    fields = infrared.sample_of(_fields(cores, hi, classes), max(_FIELDS, len(cores)))
    training, held_out, _ = hold_out(fields, len(classes), options.seed)
    rng = np.random.default_rng(options.seed)
    found = {}
    for done, field in enumerate(fields):
        progress(done / len(fields), "Reading the cores")
        one_hot = field.labels == np.arange(1, len(classes) + 1, dtype=np.uint8)[:, None, None]
        scan = Stack(field.read_hi())
        shares = Stack(one_hot)
        found[field] = [
            _pixels(scan, shares, size / hi.pixel_um, -(-_PIXELS // len(fields)), options, rng)
            for size in sizes_um
        ]

    def joined(own: Sequence[Field]) -> list[Pixels]:
        by_size = (zip(*each, strict=True) for each in zip(*(found[field] for field in own), strict=True))
        return [
            Pixels(np.hstack(values), np.hstack(around), np.vstack(shares))
            for values, around, shares in by_size
        ]

    is_infrared = infrared.is_infrared(training[:4], hi, cores[0].hi.signal, options)
    patients = len({field.patient for field in held_out})
    return DesignSamples(is_infrared, joined(training), joined(held_out or training), patients)


def _fields(cores: Sequence[OpenCore], hi: Mode, classes: Sequence[TissueClass]) -> list[Field]:
    """On the HI grid, with no survey."""
    fields = []
    side = min(_FIELD_SIDE, math.isqrt(_FIELD_VALUES // len(hi.bands)))
    for index, core in enumerate(cores):
        reader = CoreReader(core, replace(hi, simulated=True), hi, classes, "sparse")
        labels = reader.labels()
        row = core.row
        for window in Window.whole(labels.shape).even_tiles(side):
            if (own := labels[window.slices()]).any():
                read = partial(reader.hi.read, window)
                nothing = np.zeros((0, 0))
                fields.append(
                    Field(
                        index, row.patient or row.name, row.slide, window, nothing, read, own.copy(), nothing
                    )
                )
    if not fields:
        raise FinegrainError("Nothing is annotated. Annotate two classes or more.")
    return fields


def _pixels(
    scan: Stack, shares: Stack, step: float, most: int, options: TrainOptions, rng: np.random.Generator
) -> Pixels:
    window = Window(0, 0, max(1, int(scan.shape[1] / step + 1e-6)), max(1, int(scan.shape[2] / step + 1e-6)))
    values = Regridded(scan, tuple(range(scan.shape[0])), (step, step), options.coarse_sampling).read(window)
    own = Regridded(shares, tuple(range(shares.shape[0])), (step, step)).read(window)
    usable = np.flatnonzero(has_data(values) & (own.sum(axis=0) > 0))
    rows, cols = np.unravel_index(rng.permutation(usable)[:most], window.shape)
    steps = np.array([-1, 0, 1])
    near = values[
        :,
        (rows[:, None, None] + steps[:, None]).clip(0, window.bottom - 1),
        (cols[:, None, None] + steps).clip(0, window.right - 1),
    ]
    return Pixels(values[:, rows, cols], np.nanmean(near, axis=(2, 3)), own[:, rows, cols].T)
