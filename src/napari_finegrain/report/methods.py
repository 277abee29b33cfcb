"""A study's paragraph of methods. Each sentence comes from what its cores' records show was done."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ..core.words import counted
from ..review.facts import ModelFacts
from .study_summary import StudySummary
from .summary import Summary

_POLICIES = {
    "gain": "for the greatest forecast gain in accuracy",
    "uar": "where the doubt was judged resolvable (Oh et al.)",
    "max-au": "where the aleatoric uncertainty was highest",
    "random": "at random",
}


def methods_paragraph(study: StudySummary) -> str:
    summaries = study.summaries
    if not summaries:
        return ""
    model = summaries[0].model  # A core under another model has no summary in a study.
    sentences = [_cores_sentence(study), *_model_sentences(model), *_rescan_sentences(study)]
    if changed := sum(bool(summary.other_areas_mm2.relabelled) for summary in summaries):
        sentences.append(f"A pathologist set or confirmed classes in {counted(changed, 'core')}.")
    if trimmed := sum(
        bool(summary.other_areas_mm2.excluded) and not summary.core_excluded for summary in summaries
    ):
        sentences.append(f"A pathologist excluded some of the tissue in {counted(trimmed, 'core')}.")
    if alarms := sum(summary.unfamiliar for summary in summaries):
        sentences.append(f"{counted(alarms, 'core')} raised the alarm for a damaged or unfamiliar scan.")
    reasons = Counter(core.why_not_counted for core in study.cores if core.why_not_counted)
    if reasons:
        listed = ", ".join(f"{reason} ({count})" for reason, count in reasons.items())
        sentences.append(f"Of {counted(len(study.cores), 'core')}, these do not count: {listed}.")
    sentences.append(
        "A patient's measures are taken over the classified area of the cores that count. A patient was "
        "called only if all their cores count, or a pathologist had excluded the others."
    )
    if any(summary.share_margins.points for summary in summaries):
        sentences += _interval_sentences(model)
    return " ".join(sentences)


def _cores_sentence(study: StudySummary) -> str:
    summaries = study.summaries
    patients = {core.patient for core in study.cores if core.summary and core.patient}
    slides = f" on {len(study.slides)} slides" if len(study.slides) > 1 else ""
    software = " and ".join(dict.fromkeys(summary.software for summary in summaries))
    return (
        f"{counted(len(summaries), 'tissue core')} from {counted(len(patients), 'named patient')}{slides} "
        f"{'was' if len(summaries) == 1 else 'were'} analysed with {software}."
    )


def _model_sentences(model: ModelFacts) -> list[str]:
    facts = model.facts
    if facts is None:
        return [f"Surveys were segmented into {len(model.classes)} classes by model {model.digest}."]
    tissue = "simulated tissue" if model.simulated else counted(facts.patients, "patient")
    sentences = [
        f"Surveys ({facts.survey}) were segmented into {len(model.classes)} classes by an Attention U-Net "
        f"(model {model.digest}), trained on {tissue} and calibrated on "
        f"{counted(facts.held_out_cores, 'held-out core')}."
    ]
    if facts.taught:
        sentences.append("Its last layer was then taught from further labels.")
    if facts.recalibrated:
        sentences.append("Its thresholds and alarm were then recalibrated on confirmed cores of a new slide.")
    return sentences


def _rescan_sentences(study: StudySummary) -> list[str]:
    real = [summary for summary in study.summaries if summary.fused_from == "re-scans"]
    simulated = [summary for summary in study.summaries if summary.fused_from == "simulated re-scans"]
    if not real and not simulated:
        return ["No re-scans have been fused."]
    fused_rounds = _returned_rounds(real) | {summary.round for summary in simulated}
    ways = " or ".join(dict.fromkeys(map(_way_of_choosing, real + simulated)))
    is_favoured = bool(fused_rounds & set(study.favoured_rounds))
    aim = ", favouring the patients who were least settled" if is_favoured else ""
    sentences = [f"Regions to re-scan were chosen {ways}{aim}."]
    if real:
        rounds = counted(len(_returned_rounds(real)), "round")
        sentences.append(f"Re-scans were acquired in {rounds}, and fused in {counted(len(real), 'core')}.")
    if simulated:
        cost = np.mean([summary.percent_of_hi for summary in simulated])
        sentences.append(
            f"In {counted(len(simulated), 'core')} they were simulated, by cutting them from a full scan, "
            f"at a mean of {cost:.2g}% of its cost."
        )
    return sentences


def _returned_rounds(summaries: Sequence[Summary]) -> set[int]:
    return {returned.round for summary in summaries if summary.rescans for returned in summary.rescans.rounds}


def _way_of_choosing(summary: Summary) -> str:
    return (
        "to cover all the tissue in one mode"
        if summary.settings.uniform
        else _POLICIES[summary.settings.policy]
    )


def _interval_sentences(model: ModelFacts) -> list[str]:
    sentences = [
        "The 90% intervals are split-conformal, calibrated on whole held-out cores and scaled by each core's "
        "uncertainty. They cover the model's error on the scanned tissue, and not the sampling of the tumour."
    ]
    if model.facts and (model.facts.taught or model.facts.recalibrated):
        sentences.append("They were not calibrated again after the model was changed.")
    return sentences
