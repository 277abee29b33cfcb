"""How far the classes' shares are from the truth after the default plan, on held-out cores.

A plan picks the bands that each place needs, so it errs less than a fixed mode with as much doubt.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...analysis.maps import run_analysis
from ...core.progress import Progress
from ...model.trained import Model
from ...networks.runtime import Runtime
from ...review.areas import class_areas
from ...review.case import Case
from ...review.margins import share_doubt
from ...review.reviewer import Reviewer
from ...scan.survey import load_survey
from ...uncertainty.share_intervals import WHOLLY_LABELLED, fit_interval_scale
from ..data.reading import CoreReader

_MOST_CORES = 24
_MOST_PIXELS = 2**16  # of the survey; larger cores would take minutes


def with_offers_reach(
    model: Model, held_out: Sequence[CoreReader], runtime: Runtime, progress: Progress
) -> Model:
    if not model.rescan_networks.further_offers or model.card.modes[0].reach is None:
        return model
    readers = [reader for reader in held_out if math.prod(reader.grid.shape) <= _MOST_PIXELS][:_MOST_CORES]
    centres = []
    truths = []
    doubts = []
    for done, reader in enumerate(readers):
        progress(done / len(readers), "Calibrating the intervals")
        survey = load_survey(reader.li_stack(), model.modes, model.card.sampling)
        analysis = run_analysis(model, survey, runtime, drue=False)
        review = Reviewer().review(Case("", analysis, hi=reader.core.hi))
        assert review.fused is not None
        labels = reader.labels()
        classes = np.asarray(review.fused.classes)
        known = (labels > 0) & (classes > 0)
        if np.count_nonzero(known) > WHOLLY_LABELLED * np.count_nonzero(classes):
            doubt = share_doubt(review, class_areas(review))
            shares = [np.mean(classes[known] == value) for value in model.class_values]
            centres.append(shares + doubt.centre_offset)
            truths.append([np.mean(labels[known] == label) for label in range(1, len(model.classes) + 1)])
            doubts.append(sum(doubt.by_scan.values()))
    reach = fit_interval_scale(np.array(centres), np.array(truths), np.array(doubts))
    return replace(model, card=model.rescan_networks.card_with_offers_reach(reach))
