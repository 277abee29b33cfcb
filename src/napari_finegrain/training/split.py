"""Which fields train the networks, and which are held out to calibrate them."""

from collections.abc import Callable, Sequence

import numpy as np

from .fields import Field

_HELD_OUT = 0.25
_DRAWS = 30


def hold_out(fields: Sequence[Field], classes: int, seed: int) -> tuple[list[Field], list[Field], str | None]:
    """Whole slides if there are several, else whole patients. Returns a note on what that leaves untested."""
    taught = [field for field in fields if field.is_correction]
    if 0 < len(taught) < len(fields):  # corrections are there to be learned from
        training, rest, note = hold_out([field for field in fields if not field.is_correction], classes, seed)
        return [*training, *taught], rest, note
    levels: list[tuple[Callable[[Field], object], str | None]] = [
        (lambda field: field.slide, None),
        (
            lambda field: field.patient,
            "All cores come from one slide, as far as the table says, so the thresholds and the alarm are "
            "untested on a slide cut another day.",
        ),
        (id, "All cores come from one patient, so the scores and thresholds are untested on new patients."),
    ]
    counts = np.array([np.bincount(field.labels.ravel(), minlength=classes + 1)[1:] for field in fields])
    for key, note in levels:
        names = list(dict.fromkeys(map(key, fields)))
        if len(names) > 1:
            held = _best_draw(np.array([names.index(key(field)) for field in fields]), counts, seed)
            training = [field for field, out in zip(fields, held, strict=True) if not out]
            rest = [field for field, out in zip(fields, held, strict=True) if out]
            seen = {field.patient for field in training}
            return training, [field for field in rest if field.patient not in seen] or rest, note
    note = "There is one core, so nothing could be held out: the scores and thresholds are too hopeful."
    return list(fields), list(fields), note


def _best_draw(groups: np.ndarray, counts: np.ndarray, seed: int) -> np.ndarray:
    """Of some random draws, the one that loses no class to training and splits each most evenly."""
    rng, size = np.random.default_rng(seed), groups.max() + 1
    draws = [np.isin(groups, rng.permutation(size)[: max(1, round(_HELD_OUT * size))]) for _ in range(_DRAWS)]

    def imbalance(held: np.ndarray) -> tuple[int, float]:
        share = counts[held].sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
        return int((share == 1).sum()), float(np.abs(share - _HELD_OUT).sum())

    return min(draws, key=imbalance)
