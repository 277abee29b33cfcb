"""A study's report: each patient's measures as figures and a table, the array, and a paragraph of methods."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np

from ..core.words import counted
from .array_layout import needing_eyes, places_of
from .measures import CALL_COLOURS, Measure, MeasureRow, Summary, patients_of
from .pages import rendered, write_page

_POLICIES = {
    "gain": "for the greatest forecast gain in accuracy",
    "uar": "where the doubt was judged resolvable (Oh et al.)",
    "max-au": "where the aleatoric uncertainty was highest",
    "random": "at random",
}


class StudyCore(NamedTuple):
    row: dict[str, Any]  # of cohort.csv
    summary: Summary | None  # None if it is missing or failed
    picture: str  # a data URL, or empty


def write_study_report(
    path: Path, title: str, cores: Sequence[StudyCore], measures: Sequence[MeasureRow], for_question: bool
) -> None:
    by_measure: dict[Measure, list[MeasureRow]] = {}
    for own in measures:
        by_measure.setdefault(own.measure, []).append(own)
    asked_first = sorted(by_measure, key=lambda own: (own.cut_off is None, own.classes == (own.name,)))
    patients = {measure: patients_of(by_measure[measure]) for measure in asked_first}
    table: dict[str, list[MeasureRow]] = {}
    for measure in asked_first:
        for own in by_measure[measure]:
            if not own.core or not own.patient:
                table.setdefault(own.who, []).append(own)
    rows = [core.row for core in cores]
    summaries = [core.summary for core in cores if core.summary]
    places = places_of([row["core"] for row in rows])
    write_page(
        path,
        "study.html",
        title=title,
        caveats=list(dict.fromkeys(row["model_caveats"] for row in rows if row.get("model_caveats"))),
        is_simulated=any(own["fused_from"] == "simulated re-scans" for own in summaries),
        conclusions=[
            _calls_sentence(measure, own) for measure, own in patients.items() if measure.cut_off is not None
        ],
        figures=[
            (measure, svg, quote(svg)) for measure, own in patients.items() if (svg := _bars(measure, own))
        ],
        measures=asked_first,
        table=table,
        cores=list(zip(cores, places, strict=True)),
        columns=1 + max((col for _, col in places), default=0),
        classes=summaries[0]["model"]["classes"] if summaries else [],
        ranked=[rows[k] for k in needing_eyes(rows)],
        methods=methods_paragraph(rows, summaries, for_question) if summaries else "",
    )


def _calls_sentence(measure: Measure, patients: Sequence[MeasureRow]) -> str:
    calls = Counter(own.call or "not known" for own in patients)
    listed = ", ".join(f"{count} {call}" for call, count in sorted(calls.items()))
    cut_off = f"{measure.cut_off:g}{'' if measure.per else '%'}"
    return f"Of {counted(len(patients), 'patient')}, against {cut_off} for {measure.name}: {listed}."


def _bars(measure: Measure, patients: Sequence[MeasureRow]) -> str:
    """As SVG. A template draws it in milliseconds, so that every saved core can renew the report."""
    known = [own for own in patients if own.estimate.value is not None]
    if not known:
        return ""
    # One ratio with almost nothing under its line must not flatten the rest.
    values = [own.estimate.value or 0 for own in known]
    highs = [own.estimate.high or 0 for own in known]
    most = max(min(max(highs), 2 * max(values)), *values, measure.cut_off or 0) or 1
    power = 10 ** math.floor(math.log10(most / 5))
    step = min(each * power for each in (1, 2, 5, 10) if 6 * each * power >= most)
    ticks = [step * k for k in range(math.ceil(most / step) + 1)]
    return rendered("bars.svg", measure=measure, patients=known, ticks=ticks, colours=CALL_COLOURS)


def methods_paragraph(
    rows: Sequence[dict[str, Any]], summaries: Sequence[Summary], for_question: bool
) -> str:
    statuses = Counter(row["status"] for row in rows)
    first = summaries[0]
    patients = {own["patient"] for own in summaries if own["patient"]}
    sentences = [
        f"{counted(len(summaries), 'tissue core')} from {counted(len(patients), 'named patient')} "
        f"{'was' if len(summaries) == 1 else 'were'} analysed with {first['software']}."
    ]
    models = {own["model"]["digest"]: own["model"] for own in summaries}
    for digest, model in models.items():
        if facts := model.get("facts"):  # format 1 kept none
            tissue = "simulated tissue" if model["simulated"] else counted(facts["patients"], "patient")
            sentences.append(
                f"Surveys ({facts['survey']}) were segmented into {len(model['classes'])} classes by an "
                f"Attention U-Net (model {digest}), trained on {tissue} and calibrated on "
                f"{counted(facts['held_out_cores'], 'held-out core')}."
            )
    sentences.append(_rescans_sentence(summaries, for_question))
    if changed := sum(bool(own["other_areas_mm2"]["relabelled"]) for own in summaries):
        sentences.append(f"A pathologist set or confirmed classes in {counted(changed, 'core')}.")
    left_out = [f"{statuses[own]} {own}" for own in ("missing", "failed", "excluded") if statuses[own]]
    if left_out:
        sentences.append(
            f"Of {counted(len(rows), 'core')} in all, these do not count: {', '.join(left_out)}."
        )
    if alarms := sum(own["unfamiliar"] for own in summaries):
        sentences.append(f"{counted(alarms, 'core')} raised the alarm for a damaged or unfamiliar scan.")
    sentences.append("A patient's measures are taken over the classified area of all their cores.")
    if any(own["share_margins"]["points"] for own in summaries):
        sentences.append(
            "The 90% intervals are split-conformal, calibrated on whole held-out cores and scaled by each "
            "core's uncertainty. They cover the model's error on the scanned tissue, and not the sampling of "
            "the tumour."
        )
    return " ".join(sentences)


def _rescans_sentence(summaries: Sequence[Summary], for_question: bool) -> str:
    kinds = Counter(own["fused_from"] for own in summaries if own["fused_from"])
    if not kinds:
        return "No re-scans have been fused."
    policies = " or ".join(dict.fromkeys(_POLICIES[own["settings"]["policy"]] for own in summaries))
    aim = ", favouring the patients who were least settled" if for_question else ""
    sentences = [f"Regions to re-scan were chosen {policies}{aim}."]
    if kinds["re-scans"]:
        sentences.append(f"Re-scans were acquired and fused in {counted(kinds['re-scans'], 'core')}.")
    if simulated := [own["percent_of_hi"] for own in summaries if own["fused_from"] == "simulated re-scans"]:
        sentences.append(
            f"In {counted(len(simulated), 'core')} they were simulated, by cutting them from a full scan, "
            f"at a mean of {np.mean(simulated):.2g}% of its cost."
        )
    return " ".join(sentences)
