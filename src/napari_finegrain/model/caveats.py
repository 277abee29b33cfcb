"""What must be said of a model wherever its results are shown."""

from .trained import SIMULATED_MODEL, Model

_UNFOUND = 0.05  # held-out F1
_WEAK = 0.3  # of the way from guessing to always right
UNCALIBRATED = "Its thresholds, alarm and forecasts are uncalibrated until a patient can be held out."
EARLY_MODEL = (
    "This model is of format 1. Its alarm lacks the checks for misaligned, mixed, blurred, noisy and striped "
    "bands, and it does not level a scan's background or thickness. Train it again to get them."
)


def model_caveats(model: Model, mode: int = 0) -> list[str]:
    """Return all that must be said of the model, for a survey in this mode."""
    caveats = []
    if model.card.simulated:
        caveats.append(SIMULATED_MODEL)
    caveats += score_caveats(model, mode)
    if model.damage is None:
        caveats.append(EARLY_MODEL)
    return caveats


def score_caveats(model: Model, mode: int = 0) -> list[str]:
    card = model.card.modes[mode]
    caveats = []
    if card.macro_f1 is None:
        unscored = "This model is untested: too little was held out from training to score it."
        return [unscored] if model.card.held_out_cores else [unscored, UNCALIBRATED]
    guessing = 1 / len(model.classes)
    if card.macro_f1 < guessing + _WEAK * (1 - guessing):
        caveats.append(
            f"This model is weak: its F1 on held-out patients is {100 * card.macro_f1:.0f}. "
            "Its classes, its certainty and its forecasts are not to be relied on."
        )
    scored = list(zip(model.classes, card.f1, strict=True))
    if unfound := [entry.name for entry, f1 in scored if f1 is not None and f1 < _UNFOUND]:
        caveats.append(f"In the survey, this model cannot find {', '.join(unfound)}.")
    if untested := [entry.name for entry, f1 in scored if f1 is None]:
        caveats.append(
            f"This model may not find {', '.join(untested)}: too little was annotated to test that."
        )
    return caveats


def proven_classes(model: Model, mode: int) -> list[bool]:
    """Return, for each class, whether finding none of it means that there is none."""
    return [f1 is not None and f1 >= _UNFOUND for f1 in model.card.modes[mode].f1]
