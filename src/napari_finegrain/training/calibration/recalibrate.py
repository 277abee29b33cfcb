"""Thresholds and an alarm for a new slide, from a few of its cores that a person has confirmed are sound."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...analysis.maps import analyze
from ...core.errors import FinegrainError
from ...core.memory import explaining_lack_of_memory
from ...core.progress import Progress, silent
from ...model.trained import Model
from ...scan.stack import Stack
from ...uncertainty.thresholds import familiar_limit

LEAST_CORES = 2


@explaining_lack_of_memory()
def recalibrate(
    model: Model, stacks: Sequence[Stack], *, device: str = "auto", progress: Progress = silent
) -> Model:
    """Return a new model, whose τ_EU and τ_DRUE let 95% of these cores' tissue through.

    Its alarm is centred on them. τ_AU needs labels and stays, as do the networks.
    """
    analyses = []
    for done, stack in enumerate(stacks):
        progress(done / len(stacks), "Analysing the confirmed cores")
        analysis = analyze(model, stack, device=device)
        if analysis.tissue.any():
            analyses.append(analysis)
    if len(analyses) < LEAST_CORES:
        raise FinegrainError(f"Recalibration needs {LEAST_CORES} or more confirmed cores with tissue.")
    cards = list(model.card.modes)
    for start in {analysis.survey.start for analysis in analyses}:
        eu = np.concatenate(
            [analysis.eu[analysis.tissue] for analysis in analyses if analysis.survey.start == start]
        )
        cards[start] = replace(cards[start], tau_eu=familiar_limit(eu))
    tau_drue = familiar_limit(np.concatenate([analysis.drue[analysis.tissue] for analysis in analyses]))
    measured = [analysis.verdict.measurements for analysis in analyses if analysis.verdict.measurements.size]
    damage = model.damage
    if damage and measured:
        damage = damage.centred_on(np.concatenate(measured))
    note = (
        f"τ_EU, τ_DRUE and the alarm were recalibrated on {len(analyses)} "
        "confirmed cores of a new slide. The scores were not measured again."
    )
    card = replace(model.card, modes=tuple(cards), tau_drue=tau_drue, notes=(*model.card.notes, note))
    return replace(model, card=card, damage=damage)
