"""Whether re-scans are of the survey's tissue, and how far the stage drifted, from the bands they share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy import ndimage

from ..analysis.maps import Analysis
from ..core.arrays import Array
from ..core.bands import find_band
from ..core.windows import Window
from ..scan.regrid import Pair
from ..scan.response import Response, fit_response
from ..scan.stack import Stack
from ..scan.survey import matching, on_grid
from .delivered import Patch

MATCHES = 0.6  # correlation of files together
FILE_MATCHES = 0.7  # of one file, as a share of that of all together
ENOUGH_PIXELS = 80  # LI pixels; fewer can match other tissue by chance
_HI_MATCHES = 0.45  # lower, since no drift is allowed for
_COMPARED_REACH = 48  # LI pixels
_MOST_DRIFT = 8  # LI pixels
_MOST_PIXELS = 3000  # LI pixels, from which the drift is found
_LEAST_CONTRAST = 0.2  # of the training tissue's
_WORTHWHILE = 0.2  # a drift must mend this share of the mismatch


@dataclass(frozen=True, eq=False)
class Samples:
    """LI bands as re-scans show them (NaN for a band that one lacks), and where they are meant to lie."""

    values: Array  # (band, sample)
    places: Array  # (2, sample), in LI pixels


def is_other_tissue(analysis: Analysis, hi: Stack, planned: Callable[[], Array]) -> bool:
    """Return whether a whole HI stack is unlike the survey throughout: within the plan, and outside it."""
    model = analysis.model
    survey = analysis.survey
    shared = [band for band in model.li.bands if band in model.hi.bands]
    if not shared or not analysis.tissue.any():
        return False
    row = int(np.count_nonzero(analysis.tissue, axis=1).argmax())
    col = int(np.median(np.flatnonzero(analysis.tissue[row])))
    window = Window(row, col, row, col).grown(_COMPARED_REACH, analysis.shape)
    coarse = matching(hi, survey.stack, survey.grid, replace(model.hi, scale=1), shared, model.card.sampling)
    hi_bands = coarse.read(window)
    survey_bands = survey.read(shared, window, 1, model.card.sampling)

    def differs(where: Array) -> bool:
        correlations = []
        for hi_band, survey_band in zip(hi_bands, survey_bands, strict=True):
            both = where & ~np.isnan(hi_band + survey_band)
            if both.sum() < ENOUGH_PIXELS:
                continue
            scanned = hi_band[both]
            surveyed = survey_band[both]
            if np.ptp(scanned) > 0 and surveyed.std() > _LEAST_CONTRAST * abs(surveyed.mean()) / 4:
                correlations.append(np.corrcoef(scanned, surveyed)[0, 1])
        return bool(correlations) and float(np.median(correlations)) < _HI_MATCHES

    # The rims of any two cores are alike, so they are left out.
    tissue = ndimage.binary_erosion(analysis.tissue[window.slices()], border_value=1)
    if not differs(tissue):
        return False
    in_plan = planned()[window.slices()]
    if not differs(tissue & in_plan):
        return False
    outside = tissue & ~in_plan
    return differs(outside) or int(np.count_nonzero(outside)) < ENOUGH_PIXELS


class Matcher:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        model = analysis.model
        # Only the preprocessing that needs no other band is used, since a re-scan may hold a single LI band.
        self._rooted = np.array(model.card.modes[0].preprocessing.rooted)[:, None, None]
        strips = Window.whole(analysis.shape).strips(2**18)
        raw = [analysis.survey.read(model.li.bands, strip, 1, model.card.sampling) for strip in strips]
        self._survey = self._scaled(np.concatenate(raw, axis=1))
        self._survey[:, ~analysis.tissue] = np.nan  # any two cores have bare slide around them
        self._wildest = 10 * float(np.fmax.reduce(np.abs(self._survey), axis=None, initial=0))
        self._spread = np.array(
            [band[analysis.tissue].std() if analysis.tissue.any() else 0 for band in self._survey]
        )

    def sample(self, patch: Patch) -> Samples:
        model = self._analysis.model
        grid = self._analysis.survey.grid
        shared = [band for band in model.li.bands if find_band(band, patch.stack.bands or ()) is not None]
        rows, cols = (patch.extent_um / grid.pixel_um + 1e-6).astype(int).tolist()
        window = Window(rows // 2, cols // 2, rows // 2 + 1, cols // 2 + 1).grown(64, (rows, cols))
        if not shared or not min(window.shape):
            return Samples(np.zeros((len(model.li.bands), 0)), np.zeros((2, 0)))
        values = np.full((len(model.li.bands), *window.shape), np.nan, np.float32)
        view = on_grid(patch.stack, shared, grid, 1, model.card.sampling)
        values[[model.li.bands.index(band) for band in shared]] = view.read(window)
        places = np.mgrid[window.slices()].reshape(2, -1) + np.divide(patch.corner_um, grid.pixel_um)[:, None]
        scaled = self._scaled(values).reshape(len(values), -1)
        # A file in other units would swamp the rest. It is found out later, as a fault.
        return Samples(np.where(np.abs(scaled) > self._wildest, np.nan, scaled), places)

    def correlations(self, samples: Samples, drift: Array) -> list[float]:
        """Return the correlation with the survey, for each band on which there is enough to judge by."""
        by_band = self._correlations(samples, drift[None])[:, 0]
        return [float(correlation) for correlation in by_band if not np.isnan(correlation)]

    def _correlations(self, samples: Samples, drifts: Array) -> Array:
        """Return the (band, drift) correlations, with NaN where there is too little to judge by."""
        places = samples.places[:, None] + drifts.T[:, :, None]
        correlations = np.full((len(self._survey), len(drifts)), np.nan)
        for band, values in enumerate(samples.values):
            held = ~np.isnan(values)
            if held.sum() < ENOUGH_PIXELS:
                continue
            survey_values = ndimage.map_coordinates(
                self._survey[band], places[..., held], order=1, cval=np.nan
            )
            both = ~np.isnan(survey_values)
            counts = both.sum(axis=1)
            scanned = _centred(values[held], both)
            surveyed = _centred(survey_values, both)
            scanned_norm = np.linalg.norm(scanned, axis=1)
            surveyed_norm = np.linalg.norm(surveyed, axis=1)
            telling = surveyed_norm > _LEAST_CONTRAST * self._spread[band] * np.sqrt(counts)
            telling &= counts >= ENOUGH_PIXELS
            telling &= scanned_norm > 0  # a dead band is a fault, and no sign of other tissue
            products = np.einsum("ij,ij->i", scanned, surveyed)
            np.divide(products, scanned_norm * surveyed_norm, out=correlations[band], where=telling)
        return correlations

    def response(self, files: Sequence[Samples], drift: Array, start: Response) -> Response:
        """Return the response of some files together. A file has NaN for the bands that it lacks."""
        model = self._analysis.model
        samples = _joined(files)
        places = samples.places + drift[:, None]
        surveyed = np.stack(
            [ndimage.map_coordinates(band, places, order=1, cval=np.nan) for band in self._survey]
        )
        infrared = model.card.modes[0].preprocessing.amide is not None
        return fit_response(
            self._unscaled(samples.values),
            self._unscaled(surveyed),
            model.li.bands,
            infrared=infrared,
            start=start,
        )

    def register(self, files: Sequence[Samples]) -> tuple[Pair, float | None]:
        """Return the drift in µm and the match score, which is None if there is too little to check."""
        joined = _joined(files)
        step = max(1, joined.values.shape[1] // _MOST_PIXELS)
        samples = Samples(joined.values[:, ::step], joined.places[:, ::step])

        drift = np.zeros(2)
        at_rest = self.correlations(samples, np.zeros(2))
        if not at_rest:
            return (0.0, 0.0), None
        score = float(np.mean(at_rest))
        whole_pixels = np.arange(-_MOST_DRIFT, _MOST_DRIFT + 1)
        tenths = np.arange(-5, 6) / 10
        for steps in (whole_pixels, tenths):
            drifts = drift + np.array(list(product(steps, steps)))
            scores = np.ma.masked_invalid(self._correlations(samples, drifts)).mean(axis=0).filled(-1)
            if scores.max() - score > _WORTHWHILE * (1 - score):
                drift = drifts[scores.argmax()]
                score = float(scores.max())
        down, across = (drift * self._analysis.survey.grid.pixel_um).tolist()
        return (down, across), score

    def _scaled(self, raw: Array) -> Array:
        return np.where(self._rooted, np.sqrt(np.abs(raw)), raw)

    def _unscaled(self, samples: Array) -> Array:
        return np.where(self._rooted[:, 0], samples**2, samples)


def _joined(files: Sequence[Samples]) -> Samples:
    values = np.concatenate([samples.values for samples in files], axis=1)
    places = np.concatenate([samples.places for samples in files], axis=1)
    return Samples(values, places)


def _centred(values: Array, where: Array) -> Array:
    """Return each row less its mean, and 0 outside `where`. In 64 bits, a flat row gives exactly 0."""
    kept = np.where(where, values, 0).astype(np.float64)
    means = kept.sum(axis=1, keepdims=True) / where.sum(axis=1, keepdims=True).clip(1)
    return np.asarray((kept - means) * where)
