"""Why one pixel has its category, and what a re-scan would bring."""

from dataclasses import dataclass

import numpy as np
import torch

from ..core.arrays import Array
from ..core.windows import Window
from ..planning.gains import ACCURACY, WORTH, covered, pixel_gains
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
    """From all that is known now. None off the tissue."""
    analysis, current, limits = review.case.analysis, review.current, review.sorting.thresholds
    model, pixel = analysis.model, Window(row, col, row + 1, col + 1)
    if not (0 <= row < analysis.shape[0] and 0 <= col < analysis.shape[1] and analysis.tissue[row, col]):
        return None
    probabilities = current.probabilities(pixel).ravel()
    category = Category(current.categories[row, col])
    count = np.clip(np.count_nonzero(probabilities >= _LIKELY), 2, 3)
    likely = [model.classes[k].name for k in np.argsort(-probabilities)[:count]]
    scores = {
        "Unfamiliarity (EU)": (float(current.eu[row, col]), limits.eu),
        "Doubt (AU)": (float(current.au[row, col]), limits.au),
        "Oddness (DRUE)": (float(current.drue[row, col]), limits.drue),
    }
    spectrum = analysis.survey.read(model.li.bands, pixel, 1, model.card.sampling).ravel()
    return Explanation(spectrum, probabilities, scores, category, _sentence(review, pixel, category, likely))


def _sentence(review: Review, pixel: Window, category: Category, likely: list[str]) -> str:
    if review.set_aside[pixel.top, pixel.left]:
        reasons = "; ".join(review.case.analysis.verdict.reasons)
        return f"The alarm was raised here, so the class is not to be trusted: {reasons}."
    if category == Category.UE:
        return (
            "This is unlike the tissue that the model was trained on, "
            "so its class is not to be trusted and a re-scan would not mend that: look at it yourself."
        )
    doubt = f"could be {' or '.join(likely)}"
    if mode := review.current.mode_at(pixel.top, pixel.left):
        kind = "re-scan" if review.case.delivered.patches else "simulated re-scan"
        after = f"After the {kind} with {review.case.analysis.model.modes[mode].label}, this"
        if category == Category.C:
            return f"{after} is {likely[0]}, and needs no further scan."
        if category == Category.UAI:
            return f"{after} still {doubt}. Another scan is unlikely to help: look at it yourself."
        return f"{after} still {doubt}. A richer scan settled tissue like it{_remedy(review, pixel, mode)}."
    if category == Category.C:
        return f"The survey is enough to call this {likely[0]}, so it needs no re-scan."
    if category == Category.UAI:
        return (
            f"This {doubt}, and tissue like it stayed uncertain even in a full scan, "
            "so a re-scan is unlikely to help."
        )
    return f"This {doubt}, and a better scan settled tissue like it{_remedy(review, pixel, 0)}."


def _remedy(review: Review, pixel: Window, acquired: int) -> str:
    """The mode to scan in next, which is never one that the pixel's re-scan already holds."""
    analysis = review.case.analysis
    held = covered(analysis.model)[:, acquired]
    modes = [option.mode for option in review.planner.cost_model.scan_options if not held[option.mode]]
    if not modes:
        return ""
    features = torch.tensor(analysis.features[pixel.slices()][0]).float()
    probabilities, au = analysis.li_probabilities(pixel)[:, 0], analysis.au[pixel.slices()][0]
    found, _ = pixel_gains(analysis, features, probabilities, au, review.planner.gains.weights)
    gains = found[..., 0].numpy()
    if acquired:
        gains = gains - gains[:, [acquired]]
    best = gains[WORTH, modes].max()
    mode = int(review.plan.modes[pixel.top, pixel.left])
    in_plan = "in the plan" if mode in modes else "not in the plan"
    if mode not in modes:
        mode = next((k for k in modes if gains[WORTH, k] >= _NEARLY_ALL * best), modes[-1])
    need = mode_needs(analysis.model, acquired or analysis.survey.start)[mode]
    return (
        f": {need} ({analysis.model.modes[mode].label}, {in_plan}) are forecast to "
        f"change the chance of being right by {100 * gains[ACCURACY, mode]:+.0f} points"
    )
