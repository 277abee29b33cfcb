"""Why one pixel has its category, and what a re-scan would bring."""

from dataclasses import dataclass

import numpy as np
import torch

from ..core.arrays import Array
from ..core.windows import Window
from ..planning.gains import ACCURACY, WORTH, pixel_gains
from ..planning.needs import mode_needs
from ..uncertainty.thresholds import Category
from .reviewer import Review

_LIKELY = 0.15
_NEARLY_ALL = 0.8  # of the best gain, for a cheaper mode to be named instead


@dataclass(frozen=True, eq=False)
class Explanation:
    spectrum: Array  # in the LI bands
    probabilities: Array
    scores: dict[str, tuple[float, float]]  # value and threshold
    category: Category
    sentence: str


def explain(review: Review, row: int, col: int) -> Explanation | None:
    """None off the tissue."""
    analysis, limits = review.case.analysis, review.sorting.thresholds
    model, pixel = analysis.model, Window(row, col, row + 1, col + 1)
    if not (0 <= row < analysis.shape[0] and 0 <= col < analysis.shape[1] and analysis.tissue[row, col]):
        return None
    probabilities = analysis.li_probabilities(pixel).ravel()
    category = Category(review.sorting.categories[row, col])
    order = np.argsort(-probabilities)
    likely = [model.classes[k].name for k in order[: max(2, np.count_nonzero(probabilities >= _LIKELY))][:3]]
    if category == Category.UE:
        sentence = (
            "This is unlike the tissue that the model was trained on, "
            "so its class is not to be trusted and a re-scan would not mend that: look at it yourself."
        )
    elif category == Category.C:
        sentence = f"The survey is enough to call this {likely[0]}, so it needs no re-scan."
    elif category == Category.UAI:
        sentence = (
            f"This could be {' or '.join(likely)}, and tissue like it stayed "
            "uncertain even in a full scan, so a re-scan is unlikely to help."
        )
    else:
        sentence = (
            f"This could be {' or '.join(likely)}, "
            f"and a better scan settled tissue like it{_remedy(review, pixel)}."
        )
    scores = {
        "Unfamiliarity (EU)": (float(analysis.eu[row, col]), limits.eu),
        "Doubt (AU)": (float(analysis.au[row, col]), limits.au),
        "Oddness (DRUE)": (float(analysis.drue[row, col]), limits.drue),
    }
    spectrum = analysis.survey.read(model.li.bands, pixel, 1, model.card.sampling).ravel()
    return Explanation(spectrum, probabilities, scores, category, sentence)


def _remedy(review: Review, pixel: Window) -> str:
    analysis, modes = review.case.analysis, [option.mode for option in review.planner.cost_model.scan_options]
    if not modes:
        return ""
    features = torch.tensor(analysis.features[pixel.slices()][0]).float()
    probabilities = analysis.li_probabilities(pixel)[:, 0]
    au = analysis.au[pixel.slices()][0]
    gains = pixel_gains(analysis, features, probabilities, au, review.planner.gains.weights)[0][
        ..., 0
    ].numpy()
    best = gains[WORTH, modes].max()
    planned = int(review.plan.modes[pixel.top, pixel.left])
    mode = planned or next((k for k in modes if gains[WORTH, k] >= _NEARLY_ALL * best), modes[-1])
    need = mode_needs(analysis.model, analysis.survey.start)[mode]
    return (
        f": {need} ({analysis.model.modes[mode].label}, "
        f"{'' if planned else 'not '}in the plan) are forecast to "
        f"change the chance of being right by {100 * gains[ACCURACY, mode]:+.0f} points"
    )
