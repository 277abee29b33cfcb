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
from ..data.reading import CoreReader, OpenCore, patients_of
from ..data.split import hold_out
from ..recipe import TrainOptions

_FIELD_VALUES = 2**25  # the most bands times pixels in one field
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
    pixels_a_field = math.ceil(_PIXELS / len(fields))
    pixels_of = {}
    for done, field in enumerate(fields):
        progress(done / len(fields), "Reading the cores")
        one_hot = field.labels == np.arange(1, len(classes) + 1, dtype=np.uint8)[:, None, None]
        scan = Stack(field.read_hi())
        shares = Stack(one_hot)
        pixels_of[field] = [
            _pixels(scan, shares, size / hi.pixel_um, pixels_a_field, options, rng) for size in sizes_um
        ]

    def joined(group: Sequence[Field]) -> list[Pixels]:
        by_size = []
        for size_index in range(len(sizes_um)):
            samples = [pixels_of[field][size_index] for field in group]
            values, around, true_shares = zip(*samples, strict=True)
            by_size.append(Pixels(np.hstack(values), np.hstack(around), np.vstack(true_shares)))
        return by_size

    is_infrared = infrared.is_infrared(training[:4], hi, cores[0].hi.signal, options)
    patients = len({field.patient for field in held_out})
    return DesignSamples(is_infrared, joined(training), joined(held_out or training), patients)


def _fields(cores: Sequence[OpenCore], hi: Mode, classes: Sequence[TissueClass]) -> list[Field]:
    """Return the annotated fields, on the HI grid and with no survey."""
    patients = patients_of([core.row for core in cores])
    nothing = np.zeros((0, 0))
    fields = []
    side = min(_FIELD_SIDE, math.isqrt(_FIELD_VALUES // len(hi.bands)))
    for index, core in enumerate(cores):
        reader = CoreReader(core, replace(hi, simulated=True), hi, classes, "sparse")
        labels = reader.labels()
        for window in Window.whole(labels.shape).even_tiles(side):
            field_labels = labels[window.slices()]
            if not field_labels.any():
                continue
            field = Field(
                core=index,
                patient=patients[index],
                slide=core.row.slide,
                window=window,
                li=nothing,
                read_hi=partial(reader.hi.read, window),
                labels=field_labels.copy(),
                tissue=nothing,
            )
            fields.append(field)
    if not fields:
        raise FinegrainError("Nothing is annotated. Annotate two classes or more.")
    return fields


def _pixels(
    scan: Stack, shares: Stack, step: float, most: int, options: TrainOptions, rng: np.random.Generator
) -> Pixels:
    height = max(1, int(scan.shape[1] / step + 1e-6))
    width = max(1, int(scan.shape[2] / step + 1e-6))
    window = Window(0, 0, height, width)
    values = Regridded(scan, tuple(range(scan.shape[0])), (step, step), options.coarse_sampling).read(window)
    coarse_shares = Regridded(shares, tuple(range(shares.shape[0])), (step, step)).read(window)
    usable = np.flatnonzero(has_data(values) & (coarse_shares.sum(axis=0) > 0))
    rows, cols = np.unravel_index(rng.permutation(usable)[:most], window.shape)
    offsets = np.array([-1, 0, 1])
    near_rows = (rows[:, None, None] + offsets[:, None]).clip(0, height - 1)
    near_cols = (cols[:, None, None] + offsets).clip(0, width - 1)
    near = values[:, near_rows, near_cols]
    return Pixels(values[:, rows, cols], np.nanmean(near, axis=(2, 3)), coarse_shares[:, rows, cols].T)
