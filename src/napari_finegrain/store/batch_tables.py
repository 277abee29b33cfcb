"""A batch's own files: a row for each core, a row for each patient, and one plan for the slide."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ..core.errors import FinegrainError
from ..core.words import counted
from ..io.atomic_folder import atomic_folder
from ..io.files import relative_path
from ..io.sheets import write_table
from ..planning.settings import Settings
from ..report.array_layout import places_of
from ..report.measures import MeasureRow
from ..scan.stage import Landmark
from . import folder as stored
from .measures_table import MEASURES, measure_rows, write_measures
from .names import INDEX, REPORT, SHEET, is_batch, is_review
from .slide_plan import PlannedCore, slide_plan
from .study_pages import write_study_pages

BATCH_FILES = (INDEX, "cohort.csv", "patients.csv", "plan.csv", MEASURES, SHEET, REPORT)
_NO_RESULT = ("failed", "missing")


class Entry(NamedTuple):
    core: str
    patient: str
    folder: str
    error: str
    reached: bool = True  # else the batch was stopped first, and any results may be an earlier run's
    missing: bool = False  # on the microarray's map, and not on its slide


class BatchRecipe(NamedTuple):
    """How a batch was run, so that it can be run again."""

    table: Path
    model: Path
    settings: Settings
    share_budget: bool
    options: dict[str, Any]  # the other keyword arguments of `batch`
    measures: tuple[str, ...] = ()  # as they were typed
    for_question: bool = False
    landmarks: tuple[Landmark, ...] = ()  # from stage positions at the survey to today's


def read_entries(folder: Path) -> list[Entry]:
    with stored.reading_review(folder):
        entries = [Entry(**entry) for entry in stored.read_json(folder / INDEX)["cores"]]
    return [entry._replace(folder=Path(entry.folder).name) for entry in entries]


def read_recipe(folder: Path) -> BatchRecipe | None:
    """None for a batch of format 1, which did not keep it."""
    with stored.reading_review(folder):
        if (recipe := stored.read_json(folder / INDEX).get("recipe")) is None:
            return None
        settings = Settings.model_validate(recipe["settings"])
        return BatchRecipe(
            folder / recipe["table"],
            folder / recipe["model"],
            settings,
            recipe["share_budget"],
            recipe["options"],
            tuple(recipe.get("measures", ())),
            recipe.get("for_question", False),
            tuple(map(tuple, recipe.get("landmarks", ()))),
        )


def kept_recipe(folder: Path) -> BatchRecipe:
    if not is_batch(folder):
        raise FinegrainError(f"{folder} is not a study. Give the folder that `batch` wrote.")
    if (recipe := read_recipe(folder)) is None:
        raise FinegrainError(f"{folder} was made by release 0.1.0. Run its batch again first.")
    return recipe


def cohort_rows(folder: Path, entries: Sequence[Entry]) -> list[dict[str, Any]]:
    return [{"core": entry.core, "patient": entry.patient, **_figures(folder, entry)} for entry in entries]


def _figures(folder: Path, entry: Entry) -> dict[str, Any]:
    if entry.missing:
        return {"status": "missing", "note": "The map has this core, and the slide does not."}
    try:
        if entry.error:
            raise FinegrainError(entry.error)
        if not entry.reached and not is_review(folder / entry.folder):
            raise FinegrainError("The batch has not reached this core. Run it again.")
        summary = stored.read_summary(folder / entry.folder)
    except FinegrainError as error:
        return {"status": "failed", "note": str(error)}
    status = "analysed"
    note = "; ".join(summary["alarm"]["reasons"])
    if reason := summary["pathologist"]["core_excluded"]:
        status = "excluded"
        note = f"Excluded by the pathologist: {reason}"
    elif summary["edited"]:
        is_marked = any(summary["other_areas_mm2"].get(kind) for kind in ("relabelled", "excluded"))
        status = "re-scanned" if summary["rescans"] and not is_marked else "reviewed"
    elif not entry.reached:
        status = "interrupted"
    agreement = summary.get("agreement") or {}  # format 1 has none
    return {
        "status": status,
        "note": note,
        "unfamiliar": summary["unfamiliar"],
        "unfamiliar_score": summary["unfamiliar_score"],
        "cost": summary["cost"],
        **({} if summary["minutes"] is None else {"minutes": summary["minutes"]}),
        **summary["fractions"],
        **{f"current_{name}": share for name, share in summary["current"]["fractions"].items()},
        **{
            f"{kind}_{name}_mm2": "" if areas is None or areas[name] is None else areas[name]
            for kind, areas in summary["areas_mm2"].items()
            for name in areas or summary["areas_mm2"]["survey"]
        },
        **{f"{name}_mm2": area for name, area in summary["other_areas_mm2"].items()},
        **{
            f"{kind}_agreement": agreement[kind]
            for kind in ("survey", "fused")
            if agreement.get(kind) is not None
        },
        "unjudged": sum(summary["unjudged"].values()),
        "percent_of_hi": summary["percent_of_hi"],
        "fused_from": summary["fused_from"] or "",
        "simulated_model": summary["model"]["simulated"],
        "model_caveats": " ".join(summary["model"].get("caveats", ())),  # format 1 kept none
    }


def study_measures(
    folder: Path, entries: Sequence[Entry], rows: Sequence[dict[str, Any]], typed: Sequence[str]
) -> list[MeasureRow]:
    """`rows` are those of `cohort_rows`."""
    cores = [
        (
            entry.core,
            entry.patient,
            None if row["status"] in _NO_RESULT else stored.read_summary(folder / entry.folder),
        )
        for entry, row in zip(entries, rows, strict=True)
    ]
    return measure_rows(cores, typed)


def alarm_sentences(folder: Path) -> list[str]:
    """That name each core that raised the alarm."""
    rows = [row for row in cohort_rows(folder, read_entries(folder)) if row.get("unfamiliar")]
    heading = [f"{counted(len(rows), 'core')} raised the alarm:"] if rows else []
    return [*heading, *(f"  {row['core']}: {row['note']}" for row in rows)]


def plan_sentence(folder: Path) -> str:
    with stored.reading_review(folder):
        planned = _planned_cores(folder, read_entries(folder))
        recipe = read_recipe(folder)
        regions = slide_plan(planned)
    if not (to_do := [region for region in regions if not region["is_back"]]):
        return "All planned regions have come back." if regions else "No re-scans are planned."
    cores = {region["core"] for region in to_do}
    minutes = sum(region.get("minutes", 0) for region in to_do)
    time = f", {minutes:.1f} minutes in all" if minutes else ""
    sentence = f"The plan has {counted(len(to_do), 'region')} to scan in {counted(len(cores), 'core')}{time}."
    budget = (
        recipe.settings.budget if recipe and recipe.share_budget and recipe.settings.rounds == 1 else None
    )
    if budget and budget.unit == "min" and len(to_do) == len(regions) and minutes < budget.amount / 2:
        sentence += " More scanning is forecast to change little, so the rest of the budget is not used."
    return sentence


def _patient_rows(rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """A core with no patient is a patient of its own. A sum that would lack a core's part is left empty."""
    groups: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for row in rows:
        groups.setdefault((row["patient"], "" if row["patient"] else row["core"]), []).append(row)
    patients = []
    for (patient, core), own in groups.items():
        good = [row for row in own if row["status"] not in _NO_RESULT]
        areas = {
            name: [row.get(name, "") for row in good] for row in good for name in row if name.endswith("_mm2")
        }
        counts = {
            "cores": len(own),
            "failed_cores": sum(row["status"] == "failed" for row in own),
            "missing_cores": sum(row["status"] == "missing" for row in own),
            "excluded_cores": sum(row["status"] == "excluded" for row in good),
            "unfamiliar_cores": sum(row["unfamiliar"] for row in good),
        }
        sums = {name: "" if "" in values else sum(values) for name, values in areas.items()}
        sources = {
            name: "; ".join(dict.fromkeys(row[name] for row in good if row[name]))
            for name in ("fused_from", "model_caveats")
        }
        who = patient or f"unknown ({core})"
        patients.append({"patient": who, **counts, **_percents(sums), **sums, **sources})
    return patients


def _percents(areas: dict[str, Any]) -> dict[str, Any]:
    reviewed = {name: area for name, area in areas.items() if name.startswith("reviewed_")}
    total = sum(area or 0 for area in reviewed.values())
    return {
        f"{name.removeprefix('reviewed_').removesuffix('_mm2')}_percent": (
            round(100 * area / total, 1) if total and area != "" else ""
        )
        for name, area in reviewed.items()
    }


def write_tables(folder: Path, entries: Sequence[Entry], recipe: BatchRecipe) -> None:
    described = {
        "table": relative_path(recipe.table, folder),
        "model": recipe.model.name,
        "settings": recipe.settings.model_dump(mode="json"),
        "share_budget": recipe.share_budget,
        "options": recipe.options,
        "measures": recipe.measures,
        "for_question": recipe.for_question,
        "landmarks": recipe.landmarks,
    }
    cores = [entry._asdict() for entry in entries]
    with atomic_folder(folder, parents=False) as draft:
        _write_overview(draft, folder, entries, recipe)
        stored.write_json(
            draft / INDEX, {"format_version": stored.FORMAT_VERSION, "cores": cores, "recipe": described}
        )


def _write_overview(draft: Path, folder: Path, entries: Sequence[Entry], recipe: BatchRecipe | None) -> None:
    rows = cohort_rows(folder, entries)
    measures = study_measures(folder, entries, rows, recipe.measures if recipe else ())
    write_measures(draft, measures)
    with stored.reading_review(folder):
        cores = _planned_cores(folder, entries)
        regions = slide_plan(cores)
        write_study_pages(
            draft, folder.name, cores, rows, regions, measures, bool(recipe and recipe.for_question)
        )
    plan = [
        {name: own for name, own in region.items() if name not in ("later", "is_back")}
        | {"status": "came back" if region["is_back"] else "to scan"}
        for region in regions
    ]
    for name, table in {"cohort.csv": rows, "patients.csv": _patient_rows(rows), "plan.csv": plan}.items():
        header = list(dict.fromkeys(column for row in table for column in row)) or ["core", "region"]
        write_table(
            draft / name, header, ([_rounded(row.get(column, "")) for column in header] for row in table)
        )


def _planned_cores(folder: Path, entries: Sequence[Entry]) -> list[PlannedCore]:
    """A core that failed this time may have handed out its plan before."""
    cores = []
    for entry, place in zip(entries, places_of([entry.core for entry in entries]), strict=True):
        if not entry.missing:
            with suppress(FinegrainError):  # cohort.csv says why
                summary = stored.read_summary(folder / entry.folder)
                cores.append(PlannedCore(entry.core, folder / entry.folder, summary, place))
    return cores


def _rounded(cell: object) -> object:
    """Without the noise of adding up floats."""
    return float(f"{cell:.12g}") if isinstance(cell, float) else cell


def update_batch_of(review_folder: Path) -> None:
    """After a core's review was saved: if it belongs to a batch, that batch's tables follow."""
    parent = review_folder.absolute().parent
    if is_batch(parent) and any(entry.folder == review_folder.name for entry in read_entries(parent)):
        update_study(parent)


def update_study(folder: Path) -> None:
    with atomic_folder(folder) as draft:
        _write_overview(draft, folder, read_entries(folder), read_recipe(folder))


def set_measures(folder: Path, measures: Sequence[str]) -> None:
    """Nothing is analysed again."""
    write_tables(folder, read_entries(folder), kept_recipe(folder)._replace(measures=tuple(measures)))
