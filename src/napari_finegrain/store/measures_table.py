"""A study's measures.csv: a row for each core and measure, then for each patient and measure."""

from collections.abc import Sequence
from pathlib import Path

from ..io.sheets import write_table
from ..report.measures import MeasureRow, Summary, estimate, measures_of, source_of

MEASURES = "measures.csv"
_HEADER = ("core", "patient", "measure", "value", "low", "high", "source", "cut_off", "call")


def measure_rows(cores: Sequence[tuple[str, str, Summary | None]], typed: Sequence[str]) -> list[MeasureRow]:
    """`cores` are name, patient and summary. A core with no result has rows, with no values."""
    areas = [own["areas_mm2"] for *_, own in cores if own]
    known, marked = (
        dict.fromkeys(name for own in areas for name in own[kind]) for kind in ("survey", "reviewed")
    )
    measures = measures_of(list(known), typed) if known else []
    measures += measures_of([name for name in marked if name not in {own.name for own in measures}])
    groups = {(core, patient): [own] if own else [] for core, patient, own in cores}
    for _, patient, own in cores:
        if patient:
            groups.setdefault(("", patient), []).extend([own] if own else [])
    return [
        MeasureRow(core, patient, measure, estimate(measure, own), source_of(own))
        for (core, patient), own in groups.items()
        for measure in measures
    ]


def write_measures(folder: Path, rows: Sequence[MeasureRow]) -> None:
    cells = [
        [
            core,
            patient,
            measure.name,
            *("" if end is None else round(end, 3 if measure.per else 1) for end in found),
            source,
            "" if measure.cut_off is None else measure.cut_off,
            found.call(measure.cut_off),
        ]
        for core, patient, measure, found, source in rows
    ]
    # Excel needs the mark to read UTF-8, and old versions of R take it for part of the first name.
    is_plain = all(str(cell).isascii() for row in cells for cell in row)
    write_table(folder / MEASURES, _HEADER, cells, "utf-8" if is_plain else "utf-8-sig")
