"""The modes between LI and HI, and their scans simulated from HI."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...core.arrays import Array, enlarge, has_data
from ...core.bands import Band, band_names
from ...core.errors import FinegrainError
from ...core.modes import Mode, Sampling, named_among, richness, scale_of
from ...core.windows import Window
from ...scan.regrid import Regridded
from ...scan.stack import Stack
from ..recipe import TrainOptions
from ..survey_design.band_choice import BandChooser
from .fields import Field
from .reading import as_in

_SELECTION_FIELDS = 48
_SELECTION_PIXELS = 600  # from each field


def coarsened(
    fine: Array, channels: Sequence[int], shape: tuple[int, ...], scale: int, how: Sampling
) -> Array:
    """Return some channels of an HI-grid array, on a grid `scale` times as fine as the LI grid `shape`."""
    step = fine.shape[-1] / (shape[-1] * scale)
    return Regridded(Stack(fine), tuple(channels), (step, step), how).read(Window.whole(shape), scale)


def scan_of(field: Field, modes: Sequence[Mode], index: int, sampling: Sampling) -> Array:
    """Return the field's raw bands in a mode.

    Bands that the survey holds at that pixel size come from the survey.
    """
    li = modes[0]
    mode = modes[index]
    hi = modes[-1]
    if index == 0:
        return field.li
    if mode.scale == hi.scale > 1 and mode.bands == hi.bands:
        return field.read_hi()
    channels = [hi.bands.index(band) for band in mode.bands]
    if index in field.scans:
        scan = field.scans[index]().copy()
    else:
        scan = coarsened(field.read_hi(), channels, field.tissue.shape, mode.scale, sampling)
    for channel, band in enumerate(mode.bands):
        if mode.scale == 1 and band in li.bands:
            scan[channel] = field.li[li.bands.index(band)]
    return scan


def all_bands_at(field: Field, modes: Sequence[Mode], scale: int, sampling: Sampling) -> Array:
    """Return the field's raw HI bands at a scale: from real scans where it has them, else simulated."""
    hi = modes[-1]
    real_modes = [index for index in (*field.scans, 0) if modes[index].scale == scale]
    if scale == hi.scale and not real_modes:
        return field.read_hi()
    scan = coarsened(field.read_hi(), range(len(hi.bands)), field.tissue.shape, scale, sampling)
    for index in real_modes:
        real_scan = field.li if index == 0 else field.scans[index]()
        for band, values in zip(modes[index].bands, real_scan, strict=True):
            if band in hi.bands:
                scan[hi.bands.index(band)] = values
    return scan


def build_ladder(
    li: Mode, hi: Mode, real: Sequence[Mode], fields: Sequence[Field], options: TrainOptions
) -> tuple[Mode, ...]:
    """Return LI, the middle modes from the poorest to the richest, and HI."""
    wanted = options.modes
    if wanted is None and options.instrument:
        wanted = tuple((offered.bands or "hi", offered.pixel) for offered in options.instrument.modes)
    if wanted is not None:
        middle = [_requested_mode(bands, pixel_um, li, hi) for bands, pixel_um in wanted]
    elif options.preset == "paper":
        middle = []
    else:
        middle = _default_steps(li, hi, fields, options.coarse_sampling)
    modes: list[Mode] = []
    for mode in sorted([*real, *middle], key=richness):
        is_repeat = any(mode.covers(kept) and kept.covers(mode) for kept in (*modes, hi))
        if not li.covers(mode) and not is_repeat:
            modes.append(replace(named_among(mode, modes), simulated=True))
    return (li, *modes, hi)


def _requested_mode(bands: Sequence[Band] | str, pixel_um: float, li: Mode, hi: Mode) -> Mode:
    bands_of = {"li": li.bands, "hi": hi.bands}
    named = bands_of[bands] if isinstance(bands, str) else as_in(hi, bands)
    mode = Mode("", named, pixel_um, scale_of(pixel_um, li.pixel_um))
    if not (mode.scale >= 1 and (hi.covers(mode) or li.covers(mode))):
        raise FinegrainError(
            f"The mode {band_names(named)} at {pixel_um:g} µm cannot be simulated from HI. Its bands must be "
            f"among HI's, and its pixels between {hi.pixel_um:g} and {li.pixel_um:g} µm."
        )
    return mode


def _default_steps(li: Mode, hi: Mode, fields: Sequence[Field], sampling: Sampling) -> list[Mode]:
    """Return modes with more bands, finer pixels, and both. The gain regressor learns which pays."""

    def step(bands: Sequence[Band], scale: int) -> Mode:
        return Mode("", tuple(band for band in hi.bands if band in bands), li.pixel_um / scale, scale)

    finer = [scale for scale in sorted({2, hi.scale // 2}) if 1 < scale < hi.scale]
    steps = []
    for scale in finer or [hi.scale]:
        steps += [step(li.bands, scale), step(hi.bands, scale)]
    steps.append(step(hi.bands, 1))
    extra = [band for band in hi.bands if band not in li.bands]
    if len(extra) >= 4:
        chosen = _most_telling(extra, 2 * len(extra) // 3, 1, hi, fields, sampling)
        steps.append(step([*li.bands, *chosen], 1))
        if finer:
            chosen = _most_telling(hi.bands, len(hi.bands) // 2, finer[0], hi, fields, sampling)
            steps.append(step(chosen, finer[0]))
    return [mode for mode in steps if mode.bands]


def _most_telling(
    bands: Sequence[Band], count: int, scale: int, hi: Mode, fields: Sequence[Field], sampling: Sampling
) -> list[Band]:
    """Return the `count` bands that best help a linear discriminant that already has the survey."""
    rng = np.random.default_rng(0)
    channels = [hi.bands.index(band) for band in bands]
    samples = []
    answers = []
    step = math.ceil(len(fields) / _SELECTION_FIELDS)
    for field in fields[::step]:
        shape = field.tissue.shape
        candidates = coarsened(field.read_hi(), channels, shape, scale, sampling)
        values = np.concatenate([enlarge(field.li, scale), candidates])
        labels = coarsened(field.labels[None], [0], shape, scale, "sparse")[0]
        usable = rng.permutation(np.flatnonzero((labels > 0) & has_data(values)))[:_SELECTION_PIXELS]
        samples.append(values.reshape(len(values), -1).T[usable])
        answers.append(labels.ravel()[usable])
    x = np.concatenate(samples)
    y = np.concatenate(answers)
    survey_bands = len(fields[0].li)
    if len(x) < 2:
        return list(bands[:count])
    chooser = BandChooser(np.sign(x) * np.sqrt(np.abs(x)), y[:, None] == np.unique(y))
    # The survey's bands come first, among the columns and among those chosen.
    columns = chooser.best(survey_bands + count, kept=range(survey_bands))
    return [bands[column - survey_bands] for column in columns[survey_bands:]]
