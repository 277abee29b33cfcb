"""A survey as a model's networks take it, and where its tissue is."""

from torch import Tensor

from ..core.arrays import Array
from ..core.windows import Window
from ..model.trained import Model
from ..networks.runtime import PLAIN, Runtime
from ..scan.preprocess import FILL_REACH, fill_gaps
from ..scan.survey import Survey, is_tissue, with_levels

STRIP_PIXELS = 2**20


def levelled_for(model: Model, survey: Survey) -> Survey:
    return with_levels(
        survey, model.card.modes[0].preprocessing, model.card.usual_levels, model.card.sampling
    )


def li_bands(model: Model, survey: Survey, window: Window, runtime: Runtime = PLAIN) -> Tensor:
    """Return the LI bands of a window, levelled if the model levels its scans."""
    raw = runtime.tensor(survey.read(model.li.bands, window, 1, model.card.sampling))
    return survey.levelled(raw, model.li.bands, window)


def survey_input(model: Model, survey: Survey, window: Window, runtime: Runtime = PLAIN) -> Tensor:
    """Return the LI network's input for a window."""
    outer = window.grown(FILL_REACH, survey.grid.shape)
    bands = model.card.modes[0].preprocessing.apply(li_bands(model, survey, outer, runtime))
    return fill_gaps(bands)[:, *window.inside(outer).slices()]


def find_tissue(model: Model, survey: Survey, level: float | None = None, runtime: Runtime = PLAIN) -> Array:
    """Return the model's tissue mask, or the one for another Amide I level."""
    level = model.card.tissue_level if level is None else level
    tissue = survey.measured.copy()
    if level is not None:
        for strip in Window.whole(tissue.shape).strips(STRIP_PIXELS // survey.scale**2):
            bands = li_bands(model, survey, strip, runtime)
            tissue[strip.slices()] &= is_tissue(bands, model.card.modes[0].preprocessing, level).cpu().numpy()
    return tissue
