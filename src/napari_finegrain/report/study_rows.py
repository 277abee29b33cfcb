"""A study's summary as the rows of its four tables."""

from collections.abc import Mapping, Sequence

from .study_summary import CoreGroup, CoreSummary, MeasureRow, StudySummary
from .summary import Summary

type Row = dict[str, object]

MEASURE_COLUMNS = ("core", "patient", "measure", "value", "low", "high", "source", "cut_off", "call")


def cohort_rows(study: StudySummary) -> list[Row]:
    rows = []
    for core in study.cores:
        row: Row = {"core": core.name, "patient": core.patient, "status": core.status, "note": core.note}
        if core.summary:
            row |= _figures(core.summary)
        rows.append(row | {"slide": core.slide})
    return _with_own_columns(rows, [core.data for core in study.cores])


def _figures(summary: Summary) -> Row:
    row: Row = {"unfamiliar": summary.unfamiliar, "unfamiliar_score": summary.unfamiliar_score}
    row["cost"] = summary.cost
    if summary.minutes is not None:
        row["minutes"] = summary.minutes
    row |= summary.fractions
    row |= {f"current_{category}": share for category, share in summary.current.fractions.items()}
    row |= _class_areas(summary)
    row |= _other_areas(summary)
    if summary.agreement:
        row["survey_agreement"] = summary.agreement.survey
        if summary.agreement.fused is not None:
            row["fused_agreement"] = summary.agreement.fused
    return row | {
        "unjudged": sum(summary.unjudged.values()),
        "percent_of_hi": summary.percent_of_hi,
        "fused_from": summary.fused_from,
        "simulated_model": summary.model.simulated,
        "model_caveats": " ".join(summary.model.caveats),
    }


def _class_areas(summary: Summary) -> dict[str, float | None]:
    areas = summary.areas_mm2
    by_map = {
        "survey": areas.survey,
        "fused": areas.fused or dict.fromkeys(areas.survey),
        "reviewed": areas.reviewed,
    }
    return {
        f"{kind}_{name}_mm2": area for kind, by_class in by_map.items() for name, area in by_class.items()
    }


def _other_areas(summary: Summary) -> dict[str, float | None]:
    return {f"{name}_mm2": area for name, area in summary.other_areas_mm2}


def patient_rows(study: StudySummary) -> list[Row]:
    rows = [_patient_row(patient) for patient in study.patients]
    return _with_own_columns(rows, [_shared_data(patient.cores) for patient in study.patients])


def _patient_row(patient: CoreGroup) -> Row:
    statuses = [core.status for core in patient.cores]
    analysed = [core.summary for core in patient.cores if core.summary]
    class_areas = _sums([_class_areas(summary) for summary in patient.counted])
    sources = [summary.fused_from for summary in patient.counted if summary.fused_from]
    return {
        "patient": patient.who,
        "cores": len(patient.cores),
        "failed_cores": statuses.count("failed"),
        "missing_cores": statuses.count("missing"),
        "excluded_cores": statuses.count("excluded"),
        "unfamiliar_cores": sum(summary.unfamiliar for summary in analysed),
        "counted_cores": len(patient.counted),
        "not_counted": patient.not_counted,
        **_percents(class_areas),
        **class_areas,
        **_sums([_other_areas(summary) for summary in analysed]),
        "fused_from": "; ".join(dict.fromkeys(sources)),
        "model_caveats": " ".join(analysed[0].model.caveats) if analysed else "",
    }


def _sums(cores: Sequence[Mapping[str, float | None]]) -> dict[str, float | None]:
    """A sum that would lack a core's part is left empty."""
    sums: dict[str, float | None] = {}
    for column in dict.fromkeys(column for areas in cores for column in areas):
        parts = [areas.get(column) for areas in cores]
        sums[column] = None if None in parts else sum(part or 0 for part in parts)
    return sums


def _percents(areas: Mapping[str, float | None]) -> Row:
    reviewed = {column: area for column, area in areas.items() if column.startswith("reviewed_")}
    total = sum(area or 0 for area in reviewed.values())
    percents: Row = {}
    for column, area in reviewed.items():
        name = column.removeprefix("reviewed_").removesuffix("_mm2")
        percents[f"{name}_percent"] = round(100 * area / total, 1) if total and area is not None else None
    return percents


def _shared_data(cores: Sequence[CoreSummary]) -> dict[str, str]:
    """Where a patient's cores differ in a column, all their values are listed."""
    headings = dict.fromkeys(heading for core in cores for heading in core.data)
    return {
        heading: "; ".join(dict.fromkeys(core.data[heading] for core in cores if core.data.get(heading)))
        for heading in headings
    }


def _with_own_columns(rows: Sequence[Row], data: Sequence[Mapping[str, str]]) -> list[Row]:
    """The table's own columns come last. One that has the heading of one of ours is marked as the table's."""
    blank: Row = dict.fromkeys(column for row in rows for column in row)
    return [
        blank
        | row
        | {f"table_{heading}" if heading in blank else heading: text for heading, text in cells.items()}
        for row, cells in zip(rows, data, strict=True)
    ]


def plan_rows(study: StudySummary) -> list[Row]:
    rows = []
    for slide in study.slides:
        for region in slide.regions:
            row = {
                column: cell for column, cell in region.items() if column not in ("later", "is_back", "slide")
            }
            rows.append(
                row | {"status": "came back" if region["is_back"] else "to scan", "slide": slide.name}
            )
    return rows


def measure_rows(study: StudySummary) -> list[Row]:
    """Return a row for each core and measure, and then for each named patient and measure."""
    named = [row for row in study.patient_rows if row.group.patient]
    return [_measure_row(row) for row in (*study.core_rows, *named)]


def _measure_row(row: MeasureRow) -> Row:
    group = row.group
    digits = 3 if row.measure.per else 1
    value, low, high = (None if end is None else round(end, digits) for end in row.estimate)
    return {
        "core": "" if group.is_patient else group.cores[0].name,
        "patient": group.patient,
        "measure": row.measure.name,
        "value": value,
        "low": low,
        "high": high,
        "source": row.source,
        "cut_off": row.measure.cut_off,
        "call": row.call,
        "slide": group.slides,
        "cores": len(group.cores),
        "counted_cores": len(group.counted),
        "not_counted": group.not_counted,
    }
