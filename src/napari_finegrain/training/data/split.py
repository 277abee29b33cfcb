"""Which fields train the networks, and which are held out to calibrate them."""

from collections.abc import Callable, Sequence

import numpy as np

from .fields import Field, class_counts

_HELD_OUT = 0.25  # of the slides or patients
_DRAWS = 30


def hold_out(fields: Sequence[Field], classes: int, seed: int) -> tuple[list[Field], list[Field], str | None]:
    """Return the training fields, the held-out fields, and a note on what is left untested.

    Whole slides are held out if there are several, and else whole patients. No patient is on both sides, so
    with one patient nothing is held out.
    """
    # Corrections are there to learn from, so their patients are never held out.
    taught = {field.patient for field in fields if field.is_correction}
    free = [field for field in fields if field.patient not in taught]
    held = _held_out(free, lambda field: field.slide, classes, seed)
    seen = {field.patient for field in free if field not in held}
    unseen = [field for field in held if field.patient not in seen]
    if 2 * len(unseen) > len(held):
        return [field for field in fields if field not in held], unseen, None
    held = _held_out(free, lambda field: field.patient, classes, seed)
    if not held and any(field.patient in taught and not field.is_correction for field in fields):
        # The corrected patients have other annotation to train on, so the rest can be held out.
        held = free
    if not held:
        return (
            list(fields),
            [],
            "No patient could be held out, so the thresholds and forecasts are too hopeful.",
        )
    cause = "All cores come from one slide, as far as the table says"
    if len({field.slide for field in free}) > 1:
        cause = "The slides share their patients, so patients were held out and not slides"
    note = f"{cause}: the thresholds and the alarm are untested on a slide cut another day."
    return [field for field in fields if field not in held], held, note


def _held_out(fields: Sequence[Field], key: Callable[[Field], str], classes: int, seed: int) -> list[Field]:
    names = list(dict.fromkeys(map(key, fields)))
    if len(names) < 2:
        return []
    counts = np.array([class_counts(field.labels, classes) for field in fields])
    groups = np.array([names.index(key(field)) for field in fields])
    drawn = _best_draw(groups, counts, seed)
    return [field for field, is_held in zip(fields, drawn, strict=True) if is_held]


def _best_draw(groups: np.ndarray, counts: np.ndarray, seed: int) -> np.ndarray:
    """Return which fields to hold out, from a few random draws of whole groups.

    The best draw loses no class to training, and splits each class most evenly.
    """
    rng = np.random.default_rng(seed)
    size = groups.max() + 1
    held_groups = max(1, round(_HELD_OUT * size))
    draws = [np.isin(groups, rng.permutation(size)[:held_groups]) for _ in range(_DRAWS)]

    def imbalance(held: np.ndarray) -> tuple[int, float]:
        share = counts[held].sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
        return int((share == 1).sum()), float(np.abs(share - _HELD_OUT).sum())

    return min(draws, key=imbalance)
