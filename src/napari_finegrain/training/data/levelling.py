"""Levelling the training scans as a survey and its re-scans will be."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby

import numpy as np

from ...core.arrays import Array
from ...core.bands import Band
from ...core.modes import Mode
from ...core.windows import Window
from ...scan.levelling import Levels, UsualLevels, measure_levels, tissue_amide
from ...scan.preprocess import Preprocessing
from ...scan.response import Response, fit_response
from .fields import Field, ReadScan
from .infrared import labelled_pixels, sample_of
from .ladder import coarsened


def level_fields(fields: Sequence[Field], modes: Sequence[Mode], li: Preprocessing) -> UsualLevels | None:
    """Level the fields in place, and return the usual levels.

    Return None for data with no Amide I among its LI bands, which shows neither slide nor thickness.
    """
    if li.amide is None:
        return None
    cores = [list(core_fields) for _, core_fields in groupby(fields, lambda field: field.core)]
    values, _ = labelled_pixels(sample_of(fields), [field.li for field in sample_of(fields)])
    rough_amide = max(float(np.quantile(li.without_baseline(values)[li.amide], 0.75)), 1e-3)
    backgrounds = []
    amides = []
    for core_fields in cores:
        pixels, places = _pixels(core_fields)
        levels = measure_levels(pixels, places, li, UsualLevels((0.0,) * len(li.bands), rough_amide))
        background = levels.background(li.bands, *places)
        if levels.bare:
            backgrounds.append(background.mean(axis=1))
        amides.append(tissue_amide(pixels - background, li, rough_amide))
    background = np.median(backgrounds, axis=0) if backgrounds else np.zeros(len(li.bands))
    usual = UsualLevels(tuple(background.tolist()), float(np.median(amides)))
    for core_fields in cores:
        pixels, places = _pixels(core_fields)
        _level_core(core_fields, measure_levels(pixels, places, li, usual), modes)
    return usual


def _pixels(fields: Sequence[Field]) -> tuple[Array, Array]:
    """Return the survey's (band, pixel) values, and each pixel's row and column in its core."""
    values = [field.li.reshape(len(field.li), -1) for field in fields]
    places = [np.mgrid[field.window.slices()].reshape(2, -1) for field in fields]
    return np.hstack(values), np.hstack(places)


def _level_core(fields: Sequence[Field], levels: Levels, modes: Sequence[Mode]) -> None:
    li = modes[0]
    hi = modes[-1]
    for field in fields:
        readers = {**field.scans, len(modes) - 1: field.read_hi}
        for index, read in readers.items():
            shared = [band for band in li.bands if band in modes[index].bands]
            response = Response()
            if shared and not li.simulated:
                channels = [modes[index].bands.index(band) for band in shared]
                rescan = coarsened(read(), channels, field.tissue.shape, 1, "average")
                survey = field.li[[li.bands.index(band) for band in shared]]
                response = fit_response(rescan, survey, shared, infrared=True)
            levelled = partial(_levelled, read, modes[index].bands, response, levels, field.window)
            if modes[index] is hi:
                field.read_hi = levelled
            else:
                field.scans[index] = levelled
        field.li = levels.apply(field.li, li.bands, field.window)


def _levelled(
    read: ReadScan, bands: Sequence[Band], response: Response, levels: Levels, window: Window
) -> Array:
    return levels.apply(response.undone(read(), bands), bands, window)
