"""Choosing the preprocessing and the tissue mask from the training tissue."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from ...core.arrays import Array, enlarge, has_data
from ...core.bands import Band, band_names, find_band
from ...core.errors import FinegrainError
from ...core.modes import Mode
from ...scan.preprocess import Preprocessing, amide_index, fit_preprocessing, silent_bands
from ...scan.stack import Signal
from ...scan.survey import is_tissue
from ..recipe import TrainOptions
from .fields import Field
from .ladder import scan_of

_SAMPLED_FIELDS = 64
_PIXELS_A_FIELD = 4000
_PLAUSIBLE_AMIDE = (0.02, 4.0)  # absorbance of a tissue section


def labelled_pixels(fields: Sequence[Field], scans: Iterable[Array]) -> tuple[Array, Array]:
    """Return the (band, pixel) values under a sample of the annotation, and the labels there."""
    rng = np.random.default_rng(0)
    values = []
    labels = []
    for field, scan in zip(fields, scans, strict=True):
        spots = np.flatnonzero(field.labels)
        spots = rng.choice(spots, min(len(spots), _PIXELS_A_FIELD), replace=False)
        on_hi_grid = np.array(np.unravel_index(spots, field.labels.shape))
        rows, cols = on_hi_grid * len(scan[0]) // len(field.labels)
        pixels = scan[:, rows, cols]
        usable = has_data(pixels)
        values.append(pixels[:, usable])
        labels.append(field.labels.ravel()[spots][usable])
    return np.concatenate(values, axis=1), np.concatenate(labels)


def sample_of(fields: Sequence[Field], most: int = _SAMPLED_FIELDS) -> Sequence[Field]:
    step = math.ceil(len(fields) / most)
    return fields[::step]


def is_infrared(fields: Sequence[Field], hi: Mode, signal: Signal, options: TrainOptions) -> bool:
    """Return whether to preprocess the scans as infrared absorbance.

    Many formats do not name their signal. Then Amide I must be there, at a tissue's absorbance.
    """
    if options.preprocessing != "auto" or options.anchors:
        return options.preprocessing != "none"
    if any(isinstance(band, str) for band in hi.bands):
        return False
    if signal != "other":
        return True
    amide = amide_index(hi.bands)
    if amide is None:
        return False
    fields = sample_of(fields)
    values, _ = labelled_pixels(fields, (field.read_hi() for field in fields))
    typical = np.median(values, axis=1)
    lowest, highest = _PLAUSIBLE_AMIDE
    return bool(lowest < typical[amide] < highest and typical[amide] >= np.median(typical))


def fit_mode(
    fields: Sequence[Field], modes: Sequence[Mode], mode: int, infrared: bool, options: TrainOptions
) -> Preprocessing:
    fields = sample_of(fields)
    scans = (scan_of(field, modes, mode, options.coarse_sampling) for field in fields)
    values, _ = labelled_pixels(fields, scans)
    if not values.size:
        raise FinegrainError("No annotated pixel has data. Check that the labels lie on the tissue.")
    return fit_preprocessing(modes[mode].bands, values, infrared=infrared, anchors=_anchors(modes, options))


def _anchors(modes: Sequence[Mode], options: TrainOptions) -> tuple[Band, ...]:
    measured = [*modes[0].bands, *modes[-1].bands]
    if options.anchors is None:
        return silent_bands(list(dict.fromkeys(measured)))
    absent = [band for band in options.anchors if find_band(band, measured) is None]
    if absent:
        raise FinegrainError(f"The anchor {band_names(absent)} is in no mode. Add it to the HI or LI bands.")
    if any(isinstance(band, str) for band in measured):
        raise FinegrainError("A baseline needs wavenumbers, and these bands have names. Leave out --anchors.")
    return options.anchors


def tissue_level(fields: Sequence[Field], li: Preprocessing, options: TrainOptions) -> float | None:
    """Return the absorbance at Amide I under which a pixel is bare slide, or None for no mask.

    It lies well under typical tissue, and under the faintest annotated class, which may be fat or mucin.
    """
    if li.amide is None:
        if options.tissue_level:
            raise FinegrainError("A tissue mask needs Amide I (1655 cm⁻¹) among the LI bands of IR data.")
        return None
    if options.tissue_level is not None:
        return options.tissue_level or None
    values, labels = labelled_pixels(sample_of(fields), [field.li for field in sample_of(fields)])
    amide = li.without_baseline(values)[li.amide]
    typical = float(np.quantile(amide, 0.75))
    faintest = min(float(np.quantile(amide[labels == label], 0.1)) for label in np.unique(labels))
    return float(np.clip(0.7 * faintest, 0.04 * typical, 0.15 * typical))


def apply_mask(fields: Sequence[Field], li: Preprocessing, level: float | None, classes: int) -> Array:
    """Take bare slide out of the fields. Return the share of each annotated class that went with it."""
    before = np.zeros(classes + 1)
    after = np.zeros(classes + 1)
    for field in fields:
        scale = len(field.labels) // len(field.tissue)
        field.labels[~enlarge(field.tissue, scale)] = 0
        before += np.bincount(field.labels.ravel(), minlength=classes + 1)
        field.tissue &= is_tissue(field.li, li, level)
        field.labels[~enlarge(field.tissue, scale)] = 0
        after += np.bincount(field.labels.ravel(), minlength=classes + 1)
    return np.asarray((before - after)[1:] / np.maximum(before[1:], 1))
