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
    """In place. None for data with no Amide I among its LI bands, which shows neither slide nor thickness."""
    if li.amide is None:
        return None
    cores = [list(own) for _, own in groupby(fields, lambda field: field.core)]
    values, _ = labelled_pixels(sample_of(fields), [field.li for field in sample_of(fields)])
    rough = max(float(np.quantile(li.without_baseline(values)[li.amide], 0.75)), 1e-3)
    backgrounds = []
    amides = []
    for own in cores:
        pixels, places = _pixels(own)
        levels = measure_levels(pixels, places, li, UsualLevels((0.0,) * len(li.bands), rough))
        background = levels.background(li.bands, *places)
        backgrounds += [background.mean(axis=1)] if levels.bare else []
        amides.append(tissue_amide(pixels - background, li, rough))
    background = np.median(backgrounds, axis=0) if backgrounds else np.zeros(len(li.bands))
    usual = UsualLevels(tuple(background.tolist()), float(np.median(amides)))
    for own in cores:
        _level_core(own, measure_levels(*_pixels(own), li, usual), modes)
    return usual


def _pixels(fields: Sequence[Field]) -> tuple[Array, Array]:
    values = [field.li.reshape(len(field.li), -1) for field in fields]
    return np.hstack(values), np.hstack([np.mgrid[field.window.slices()].reshape(2, -1) for field in fields])


def _level_core(fields: Sequence[Field], levels: Levels, modes: Sequence[Mode]) -> None:
    li = modes[0]
    hi = modes[-1]
    for field in fields:
        for k, read in {**field.scans, len(modes) - 1: field.read_hi}.items():
            shared = [band for band in li.bands if band in modes[k].bands]
            response = Response()
            if shared and not li.simulated:
                own = coarsened(
                    read(), [modes[k].bands.index(b) for b in shared], field.tissue.shape, 1, "average"
                )
                survey = field.li[[li.bands.index(band) for band in shared]]
                response = fit_response(own, survey, shared, infrared=True)
            levelled = partial(_levelled, read, modes[k].bands, response, levels, field.window)
            if modes[k] is hi:
                field.read_hi = levelled
            else:
                field.scans[k] = levelled
        field.li = levels.apply(field.li, li.bands, field.window)


def _levelled(
    read: ReadScan, bands: Sequence[Band], response: Response, levels: Levels, window: Window
) -> Array:
    return levels.apply(response.undone(read(), bands), bands, window)
