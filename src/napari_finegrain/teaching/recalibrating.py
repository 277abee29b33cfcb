"""A taught model's thresholds, scores and forecast, worked out again on its own calibration pixels."""

import copy
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from ..core.arrays import Array
from ..core.metrics import class_f1, confusion
from ..core.modes import scales_in
from ..model.trained import ModeCard, Model
from ..networks.expected_gain.by_band import ScanGain
from ..uncertainty.entropy import probabilities_and_entropy
from ..uncertainty.thresholds import best_tau_au
from .last_layer import Layer

_CORRECTION_RANGE = (0.5, 2.0)  # of the factor by which one lesson may change the forecast


def usual_weights(model: Model) -> Array:
    """Return weights for the calibration pixels, which undo their being drawn alike from each class."""
    labels = model.calibration.labels
    return np.asarray(np.array(model.card.prevalence)[labels] / np.bincount(labels)[labels])


def calibration_accuracy(model: Model, mode: int = 0) -> float:
    return float(np.average(model.calibration.correct[mode], weights=usual_weights(model)))


def recalibrated(old: Model, new: Model) -> Model:
    """Return the new model with a calibration of its own, in place of the old one that it still has.

    That was measured on the HI grid, and moves here by as much as the answers on the LI grid have moved.
    """
    measured = old.calibration
    au = measured.au.copy()
    eu = measured.eu.copy()
    correct = measured.correct.copy()
    cards = []
    for mode, card in enumerate(new.card.modes):
        before, au_before, eu_before = _answers(old, mode)
        after, au_after, eu_after = _answers(new, mode)
        au[mode] = (au[mode] + au_after - au_before).clip(0, 1)
        eu[mode] = eu[mode] + eu_after - eu_before
        correct[mode] = np.where(after == before, correct[mode], after == measured.labels)
        f1_before = class_f1(confusion(measured.labels + 1, before + 1, len(new.classes)))
        f1_after = class_f1(confusion(measured.labels + 1, after + 1, len(new.classes)))
        card = _with_f1_moved(card, np.nan_to_num(f1_after - f1_before))
        cards.append(
            _with_thresholds(card, measured.au[mode], au[mode], is_survey=not mode, correct=correct[mode])
        )
    new = replace(new, card=replace(new.card, modes=tuple(cards)))
    keep_rank = partial(_at_the_same_rank, before=measured.au[1:], after=au[1:])
    new = replace(new, card=new.rescan_networks.card_with_shared_tau_au(keep_rank))
    hi = new.rescan_card(new.hi)
    calibration = replace(
        measured, au=au, eu=eu, correct=correct, certain_at_hi=(eu[-1] < hi.tau_eu) & (au[-1] < hi.tau_au)
    )
    new = replace(new, calibration=calibration)
    return _with_forecast(old, new)


def _with_f1_moved(card: ModeCard, changes: Array) -> ModeCard:
    scores = [
        None if f1 is None else min(1, max(0, f1 + change))
        for f1, change in zip(card.f1, changes.tolist(), strict=True)
    ]
    return replace(card, f1=tuple(scores))


def _answers(model: Model, mode: int) -> tuple[Array, Array, Array]:
    """Return the class, AU and EU of each calibration pixel."""
    segmenter = model.segmenter(mode)
    features = torch.from_numpy(model.calibration.features[mode]).float()
    logits = Layer.of(segmenter.network)(features)
    if mode and model.card.added_classes:
        # Only the survey's network knows the added classes, and the others share what those leave.
        survey_logits = Layer.of(model.segmenters[0].network)(model.calibration.features[0])
        added = survey_logits.softmax(dim=1)[:, model.card.trained_classes :]
        trained = logits.softmax(dim=1) * (1 - added.sum(dim=1, keepdim=True))
        logits = torch.cat([trained, added], dim=1).clamp(min=1e-12).log()
    probabilities, au = probabilities_and_entropy(logits.T.contiguous())
    return probabilities.argmax(dim=0).numpy(), au.numpy(), segmenter.eu_distance(features).numpy()


def _with_thresholds(
    card: ModeCard, before: Array, after: Array, *, is_survey: bool, correct: Array
) -> ModeCard:
    if is_survey:
        tau = best_tau_au(after, correct, as_shares=True)
        return replace(card, tau_au=tau, survey_tau_au=tau)
    return replace(
        card,
        tau_au=_at_the_same_rank(card.tau_au, before, after),
        survey_tau_au=_at_the_same_rank(card.survey_tau_au, before, after),
    )


def _at_the_same_rank(tau: float, before: Array, after: Array) -> float:
    return tau if np.array_equal(before, after) else float(np.quantile(after, np.mean(before < tau)))


def _with_forecast(old: Model, new: Model) -> Model:
    """Return the new model, with its forecast for a full scan still in proportion to what that does gain."""
    gain = old.segmenters[0].gain
    if not isinstance(gain, ScanGain):
        return new
    real = []
    forecast = []
    for model in (old, new):
        features = torch.from_numpy(model.calibration.features[0]).float()
        logits = Layer.of(model.segmenters[0].network)(features)
        probabilities, au = probabilities_and_entropy(logits.T.contiguous())
        held, full = (torch.tensor(scales_in(mode, model.hi.bands)) for mode in (model.li, model.hi))
        doubts = gain(features, probabilities[: model.card.trained_classes].T, au, held.expand(len(au), -1))
        expected = (gain.settled(doubts, full[None])[..., 0] * doubts.stakes.sum(dim=2)).sum(dim=1)
        forecast.append(float(np.average(expected.numpy(), weights=usual_weights(model))))
        real.append(calibration_accuracy(model, -1) - calibration_accuracy(model))
    if min(*real, *forecast) <= 0:
        return new
    gain = copy.deepcopy(gain)
    gain.correction *= float(np.clip(real[1] / real[0] * forecast[0] / forecast[1], *_CORRECTION_RANGE))
    return replace(new, segmenters=(replace(new.segmenters[0], gain=gain), *new.segmenters[1:]))
