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
from .patches import Patch

MATCHES = 0.6  # correlation of files together
FILE_MATCHES = 0.7  # of one file, as a share of that of all together
ENOUGH_PIXELS = 80  # LI pixels; fewer can match other tissue by chance
_HI_MATCHES = 0.45  # lower, since no drift is allowed for
_COMPARED_REACH = 48  # LI pixels
_MOST_DRIFT = 8  # LI pixels
_MOST_PIXELS = 3000
_LEAST_CONTRAST = 0.2  # of the training tissue's
_WORTHWHILE = 0.2  # a drift must mend this share of the mismatch


@dataclass(frozen=True, eq=False)
class Samples:
    """LI bands as re-scans show them (NaN for a band that one lacks), and where they are meant to lie."""

    values: Array  # (band, sample)
    places: Array  # (2, sample), in LI pixels


def is_other_tissue(analysis: Analysis, hi: Stack, planned: Callable[[], Array]) -> bool:
    """Whether a whole HI stack is unlike the survey throughout: within the plan, and outside it."""
    model = analysis.model
    survey = analysis.survey
    shared = [band for band in model.li.bands if band in model.hi.bands]
    if not shared or not analysis.tissue.any():
        return False
    row = int(np.count_nonzero(analysis.tissue, axis=1).argmax())
    col = int(np.median(np.flatnonzero(analysis.tissue[row])))
    window = Window(row, col, row, col).grown(_COMPARED_REACH, analysis.shape)
    coarse = matching(hi, survey.stack, survey.grid, replace(model.hi, scale=1), shared, model.card.sampling)
    own = coarse.read(window)
    theirs = survey.read(shared, window, 1, model.card.sampling)

    def differs(where: Array) -> bool:
        pairs = (
            (a[both], b[both])
            for a, b in zip(own, theirs, strict=True)
            if (both := where & ~np.isnan(a + b)).sum() >= ENOUGH_PIXELS
        )
        found = [
            np.corrcoef(a, b)[0, 1]
            for a, b in pairs
            if np.ptp(a) > 0 and b.std() > _LEAST_CONTRAST * abs(b.mean()) / 4
        ]
        return bool(found) and float(np.median(found)) < _HI_MATCHES

    tissue = ndimage.binary_erosion(analysis.tissue[window.slices()], border_value=1)  # all rims are alike
    if not differs(tissue):
        return False
    inside = planned()[window.slices()]
    return differs(tissue & inside) and (
        differs(tissue & ~inside) or int(np.count_nonzero(tissue & ~inside)) < ENOUGH_PIXELS
    )


class Matcher:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        model = analysis.model
        # Of the preprocessing, only what needs no other band: a re-scan may hold a single LI band.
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
        """For each band on which there is enough to judge by."""
        return [float(own) for own in self._correlations(samples, drift[None])[:, 0] if not np.isnan(own)]

    def _correlations(self, samples: Samples, drifts: Array) -> Array:
        """(band, drift), with NaN where there is too little to judge by."""
        places = samples.places[:, None] + drifts.T[:, :, None]
        found = np.full((len(self._survey), len(drifts)), np.nan)
        for band, own in enumerate(samples.values):
            if (held := ~np.isnan(own)).sum() < ENOUGH_PIXELS:
                continue
            theirs = ndimage.map_coordinates(self._survey[band], places[..., held], order=1, cval=np.nan)
            both = ~np.isnan(theirs)
            counts = both.sum(axis=1)
            scanned = _centred(own[held], both)
            surveyed = _centred(theirs, both)
            own_norm = np.linalg.norm(scanned, axis=1)
            their_norm = np.linalg.norm(surveyed, axis=1)
            telling = their_norm > _LEAST_CONTRAST * self._spread[band] * np.sqrt(counts)
            telling &= counts >= ENOUGH_PIXELS
            telling &= own_norm > 0  # a dead band is a fault, and no sign of other tissue
            products = np.einsum("ij,ij->i", scanned, surveyed)
            np.divide(products, own_norm * their_norm, out=found[band], where=telling)
        return found

    def response(self, each: Sequence[Samples], drift: Array, start: Response) -> Response:
        """Of some files together. Files with different bands have NaN for those that they lack."""
        model = self._analysis.model
        own = np.concatenate([samples.values for samples in each], axis=1)
        places = np.concatenate([samples.places for samples in each], axis=1) + drift[:, None]
        theirs = np.stack(
            [ndimage.map_coordinates(band, places, order=1, cval=np.nan) for band in self._survey]
        )
        own, theirs = (np.where(self._rooted[:, 0], values**2, values) for values in (own, theirs))
        infrared = model.card.modes[0].preprocessing.amide is not None
        return fit_response(own, theirs, model.li.bands, infrared=infrared, start=start)

    def register(self, each: Sequence[Samples]) -> tuple[Pair, float | None]:
        """The drift in µm, and the match score; None if there is too little to check."""
        values, places = (
            np.concatenate(c, axis=1) for c in zip(*((s.values, s.places) for s in each), strict=True)
        )
        step = max(1, values.shape[1] // _MOST_PIXELS)
        samples = Samples(values[:, ::step], places[:, ::step])

        drift = np.zeros(2)
        at_rest = self.correlations(samples, np.zeros(2))
        if not at_rest:
            return (0.0, 0.0), None
        score = float(np.mean(at_rest))
        for steps in (np.arange(-_MOST_DRIFT, _MOST_DRIFT + 1), np.arange(-5, 6) / 10):
            drifts = drift + np.array(list(product(steps, steps)))
            scores = np.ma.masked_invalid(self._correlations(samples, drifts)).mean(axis=0).filled(-1)
            if scores.max() - score > _WORTHWHILE * (1 - score):
                drift = drifts[scores.argmax()]
                score = float(scores.max())
        down, across = (drift * self._analysis.survey.grid.pixel_um).tolist()
        return (down, across), score

    def _scaled(self, raw: Array) -> Array:
        return np.where(self._rooted, np.sqrt(np.abs(raw)), raw)


def _centred(values: Array, where: Array) -> Array:
    """Each row less its mean, and 0 outside `where`. In 64 bits, so that a flat row gives exactly 0."""
    kept = np.where(where, values, 0).astype(np.float64)
    means = kept.sum(axis=1, keepdims=True) / where.sum(axis=1, keepdims=True).clip(1)
    return np.asarray((kept - means) * where)
