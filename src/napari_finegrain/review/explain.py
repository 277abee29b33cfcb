"""Why one pixel has its category, and what a re-scan would bring."""

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from ..core.windows import Window
from ..planning.gains import ACCURACY, WORTH, pixel_gains
from ..planning.plan_legend import scan_label, survey_need
from ..uncertainty.thresholds import Category
from .reviewer import Review

_LIKELY = 0.15  # the probability from which a class counts as likely
_NEARLY_ALL = 0.8  # of the best gain, for a cheaper mode to be named instead


@dataclass(frozen=True, eq=False)
class Explanation:
    spectrum: Array  # in the LI bands
    probabilities: Array
    scores: dict[str, tuple[float, float]]  # value and threshold
    category: Category
    sentence: str


def explain(review: Review, row: int, col: int) -> Explanation | None:
    """Explain an LI pixel from all that is known now. Return None if it lies off the tissue."""
    analysis = review.case.analysis
    current = review.current
    limits = review.sorting.thresholds
    model = analysis.model
    pixel = Window(row, col, row + 1, col + 1)
    is_inside = 0 <= row < analysis.shape[0] and 0 <= col < analysis.shape[1]
    if not (is_inside and analysis.tissue[row, col]):
        return None
    probabilities = current.probabilities(pixel).ravel()
    category = Category(current.categories[row, col])
    likely_count = int(np.count_nonzero(probabilities >= _LIKELY))
    likeliest = np.argsort(-probabilities)[: np.clip(likely_count, 2, 3)]
    likely = [model.classes[index].name for index in likeliest]
    scores = {
        "Unfamiliarity (EU)": (float(current.eu[row, col]), limits.eu),
        "Doubt (AU)": (float(current.au[row, col]), limits.au),
        "Oddness (DRUE)": (float(current.drue[row, col]), limits.drue),
    }
    spectrum = analysis.survey.read(model.li.bands, pixel, 1, model.card.sampling).ravel()
    sentence = _sentence(review, pixel, category, likely, is_mixed=likely_count > 1)
    return Explanation(spectrum, probabilities, scores, category, sentence)


def _sentence(review: Review, pixel: Window, category: Category, likely: list[str], *, is_mixed: bool) -> str:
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
        after = f"After the {kind} with {scan_label(review.case.analysis, mode)}, this"
        if category == Category.C:
            # Its finer pixels may each be certain, and of different classes.
            answer = f"mostly {likely[0]}, with some {likely[1]}" if is_mixed else likely[0]
            return f"{after} is {answer}, and needs no further scan."
        if category == Category.UAI:
            return f"{after} still {doubt}. Another scan is unlikely to help: look at it yourself."
        return f"{after} still {doubt}. A richer scan settled tissue like it{_remedy(review, pixel)}."
    if category == Category.C:
        return f"The survey is enough to call this {likely[0]}, so it needs no re-scan."
    if category == Category.UAI:
        return (
            f"This {doubt}, and tissue like it stayed uncertain even in a full scan, "
            "so a re-scan is unlikely to help."
        )
    return f"This {doubt}, and a better scan settled tissue like it{_remedy(review, pixel)}."


def _remedy(review: Review, pixel: Window) -> str:
    """Return a clause that names the mode to scan in next, and what it is forecast to bring.

    It is never a mode that the pixel's re-scans already hold. If they hold all, the clause is empty.
    """
    analysis = review.case.analysis
    current = review.current
    cost_model = review.planner.cost_model
    offered = (cost_model.modes[option.mode] for option in cost_model.scan_options)
    modes = [mode for mode in offered if not current.holds(mode, *pixel.slices()).all()]
    if not modes:
        return ""
    gains_by_pixel = pixel_gains(current, *pixel.slices(), modes, review.planner.gains.weights)[0]
    gains = gains_by_pixel[..., 0].numpy()
    planned = review.plan.scans.get(review.plan.modes[pixel.top, pixel.left])
    names = [mode.name for mode in modes]
    if planned and planned.name in names:
        chosen = names.index(planned.name)
        in_plan = "in the plan"
    else:
        enough = gains[WORTH] >= _NEARLY_ALL * gains[WORTH].max()
        chosen = int(enough.argmax()) if enough.any() else -1
        in_plan = "not in the plan"
    need = survey_need(analysis, modes[chosen])
    return (
        f": {need} ({scan_label(analysis, modes[chosen])}, {in_plan}) are forecast to "
        f"change the chance of being right by {100 * gains[ACCURACY, chosen]:+.0f} points"
    )
