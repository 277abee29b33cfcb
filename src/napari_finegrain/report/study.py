"""A study's report: each patient's measures as figures and a table, the array, and a paragraph of methods."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from urllib.parse import quote

from ..core.words import counted
from .array_layout import places_on_slides
from .measures import CALL_COLOURS, Measure
from .methods import methods_paragraph
from .study_summary import CoreSummary, MeasureRow, StudySummary
from .templating import rendered, write_page


def write_study_report(path: Path, study: StudySummary, pictures: Mapping[CoreSummary, str]) -> None:
    def asked_first(measure: Measure) -> tuple[bool, bool]:
        return measure.cut_off is None, measure.classes == (measure.name,)

    measures = sorted(study.measures, key=asked_first)
    conclusions = []
    figures = []
    for measure in measures:
        patients = study.patients_by_value(measure)
        if measure.cut_off is not None:
            conclusions.append(_calls_sentence(measure, patients))
        if svg := _bars(measure, patients):
            figures.append((measure, svg, quote(svg)))
    table = [
        (patient, sorted(rows, key=lambda row: asked_first(row.measure)))
        for patient, rows in groupby(study.patient_rows, lambda row: row.group)
    ]
    places = places_on_slides([(core.slide, core.name) for core in study.cores])
    write_page(
        path,
        "study.html",
        title=study.title,
        caveats=study.caveats,
        is_simulated=bool(study.simulated_cores),
        conclusions=conclusions,
        incomplete=study.incomplete_sentence,
        figures=figures,
        measures=measures,
        table=table,
        cores=[(core, pictures[core], place) for core, place in zip(study.cores, places, strict=True)],
        columns=1 + max((col for _, col in places), default=0),
        classes=study.summaries[0].model.classes if study.summaries else [],
        ranked=study.needing_eyes,
        methods=methods_paragraph(study),
    )


def _calls_sentence(measure: Measure, patients: Sequence[MeasureRow]) -> str:
    calls = Counter(patient.call or "not known" for patient in patients)
    listed = ", ".join(f"{count} {call}" for call, count in sorted(calls.items()))
    cut_off = f"{measure.cut_off:g}{'' if measure.per else '%'}"
    return f"Of {counted(len(patients), 'patient')}, against {cut_off} for {measure.name}: {listed}."


def _bars(measure: Measure, patients: Sequence[MeasureRow]) -> str:
    """Return a bar chart as SVG. A template draws it in milliseconds, so every save can renew the report."""
    known = [patient for patient in patients if patient.estimate.value is not None]
    if not known:
        return ""
    values = [patient.estimate.value or 0 for patient in known]
    highs = [patient.estimate.high or 0 for patient in known]
    # One ratio with almost nothing under its line must not flatten the rest.
    highest_whisker = min(max(highs), 2 * max(values))
    top = max(highest_whisker, *values, measure.cut_off or 0) or 1
    power = 10 ** math.floor(math.log10(top / 5))
    step = min(factor * power for factor in (1, 2, 5, 10) if 6 * factor * power >= top)
    ticks = [step * count for count in range(math.ceil(top / step) + 1)]
    return rendered("bars.svg", measure=measure, patients=known, ticks=ticks, colours=CALL_COLOURS)
