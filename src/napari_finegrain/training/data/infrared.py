"""Choosing the preprocessing and the tissue mask from the training tissue."""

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
    """(band, pixel) values under a sample of the annotation, and the labels there."""
    rng = np.random.default_rng(0)
    values = []
    labels = []
    for field, scan in zip(fields, scans, strict=True):
        spots = np.flatnonzero(field.labels)
        spots = rng.choice(spots, min(len(spots), _PIXELS_A_FIELD), replace=False)
        rows, cols = np.array(np.unravel_index(spots, field.labels.shape)) * len(scan[0]) // len(field.labels)
        usable = has_data(scan[:, rows, cols])
        values.append(scan[:, rows, cols][:, usable])
        labels.append(field.labels.ravel()[spots][usable])
    return np.concatenate(values, axis=1), np.concatenate(labels)


def sample_of(fields: Sequence[Field], most: int = _SAMPLED_FIELDS) -> Sequence[Field]:
    return fields[:: -(-len(fields) // most)]


def is_infrared(fields: Sequence[Field], hi: Mode, signal: Signal, options: TrainOptions) -> bool:
    """Many formats do not name their signal: then Amide I must be there, at a tissue's absorbance."""
    if options.preprocessing != "auto" or options.anchors:
        return options.preprocessing != "none"
    if any(isinstance(band, str) for band in hi.bands):
        return False
    if signal != "other" or (amide := amide_index(hi.bands)) is None:
        return signal != "other"
    values, _ = labelled_pixels(sample_of(fields), (field.read_hi() for field in sample_of(fields)))
    typical = np.median(values, axis=1)
    return bool(
        _PLAUSIBLE_AMIDE[0] < typical[amide] < _PLAUSIBLE_AMIDE[1] and typical[amide] >= np.median(typical)
    )


def fit_mode(
    fields: Sequence[Field], modes: Sequence[Mode], mode: int, infrared: bool, options: TrainOptions
) -> Preprocessing:
    fields = sample_of(fields)
    values, _ = labelled_pixels(fields, (scan_of(f, modes, mode, options.coarse_sampling) for f in fields))
    if not values.size:
        raise FinegrainError("No annotated pixel has data. Check that the labels lie on the tissue.")
    return fit_preprocessing(modes[mode].bands, values, infrared=infrared, anchors=_anchors(modes, options))


def _anchors(modes: Sequence[Mode], options: TrainOptions) -> tuple[Band, ...]:
    measured = [*modes[0].bands, *modes[-1].bands]
    if options.anchors is None:
        return silent_bands(list(dict.fromkeys(measured)))
    if absent := [band for band in options.anchors if find_band(band, measured) is None]:
        raise FinegrainError(f"The anchor {band_names(absent)} is in no mode. Add it to the HI or LI bands.")
    if any(isinstance(band, str) for band in measured):
        raise FinegrainError("A baseline needs wavenumbers, and these bands have names. Leave out --anchors.")
    return options.anchors


def tissue_level(fields: Sequence[Field], li: Preprocessing, options: TrainOptions) -> float | None:
    """Well under typical tissue, and under the faintest annotated class, which may be fat or mucin."""
    if li.amide is None:
        if options.tissue_level:
            raise FinegrainError("A tissue mask needs Amide I (1655 cm⁻¹) among the LI bands of IR data.")
        return None
    if options.tissue_level is not None:
        return options.tissue_level or None
    values, labels = labelled_pixels(sample_of(fields), [field.li for field in sample_of(fields)])
    amide = li.without_baseline(values)[li.amide]
    typical = float(np.quantile(amide, 0.75))
    faintest = min(float(np.quantile(amide[labels == k], 0.1)) for k in np.unique(labels))
    return float(np.clip(0.7 * faintest, 0.04 * typical, 0.15 * typical))


def apply_mask(fields: Sequence[Field], li: Preprocessing, level: float | None, classes: int) -> Array:
    """Take bare slide out of the fields. Returns the share of each annotated class that went with it."""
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
