"""Writing a review folder. The command line and the dock both come here."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..core.classes import TissueClass
from ..core.errors import FinegrainError
from ..core.progress import Progress, silent
from ..io.atomic import check_writable, refuse_to_replace
from ..io.atomic_folder import atomic_folder
from ..io.geojson_writer import write_label_geojson
from ..io.ome_writer import write_map, write_stack
from ..io.sheets import write_table
from ..model.file import model_bytes, model_digest
from ..report.pages import write_report, write_sheet
from ..report.plan_files import plan_columns, write_plan_csv, write_plan_geojson
from ..report.summary import summarise_review
from ..rescan.rounds import with_round
from ..review.rescan_status import Status, statuses
from ..review.reviewer import Case, Review
from ..uncertainty.thresholds import Category
from . import folder as stored

_MAPS = ("classes", "categories", "eu", "au", "uar", "drue", "fused")
_GEOJSON = ("classes", "categories", "pathologist-classes", "pathologist-excluded")
_OURS = (
    *(f"{name}.ome.tif" for name in _MAPS),
    *(f"{name}.geojson" for name in (*_GEOJSON, "plan")),
    *stored.EDIT_FILES.values(),
    *(stored.SUMMARY, stored.SURVEY, stored.ROUNDS, stored.PATCHES),
    *("plan.csv", "plan.html", "report.html", "rescans.csv"),
)


def is_edited(summary: dict[str, Any]) -> bool:
    """Whether a folder holds a person's work, which no new analysis may replace."""
    return bool(summary["edited"])


def continuing(case: Case, folder: Path) -> Case:
    """A new analysis bound for `folder`. If that holds rounds of the same survey, their numbers stay
    taken."""
    check_writable(folder, folder=True)
    if not stored.is_review(folder):
        if foreign := [name for name in _OURS if (folder / name).exists()]:
            raise FinegrainError(
                f"{folder} has a {foreign[0]} but is no review folder. Choose another folder."
            )
        return case
    summary = stored.read_summary(folder)
    with stored.reading_review(folder):
        if is_edited(summary):
            raise FinegrainError(
                f"{folder} holds a review that a person has worked on. Open it, or choose another folder."
            )
        ours = case.analysis.survey.digest, model_digest(case.analysis.model)
        if (summary["input"]["digest"], summary["model"]["digest"]) != ours:
            return case
        return replace(case, rounds=stored.read_rounds(folder))


def save_review(
    review: Review,
    folder: str | Path,
    *,
    edited: bool = False,
    as_round: bool = True,
    geojson: bool = False,
    shared_model: Path | None = None,
    job: str | None = None,
    progress: Progress = silent,
) -> Review:
    """Write the folder, whole or not at all. The result holds the plan, frozen `as_round`.

    `edited` marks it as a person's work. `shared_model` is a batch's copy of the model, beside `folder`.
    """
    folder, case = Path(folder), review.case
    analysis, model, survey = case.analysis, case.analysis.model, case.analysis.survey
    inputs = [case.source, case.hi.path if case.hi else None]
    refuse_to_replace([folder, *(folder / name for name in _OURS)], inputs)
    if stored.is_review(folder) and stored.delivered_digests(folder) - {
        p.digest for p in case.delivered.patches
    }:
        raise FinegrainError(
            f"{folder} holds re-scans that this review lacks. Open it again, or save elsewhere."
        )
    own_model = folder / stored.MODEL
    if own_model.is_file() and not stored.is_review(folder) and own_model.read_bytes() != model_bytes(model):
        raise FinegrainError(f"{folder} holds another {stored.MODEL}. Choose another folder.")
    if as_round:
        review = replace(review, case=replace(case, rounds=with_round(case.rounds, review.round)))
    summary = {"format_version": stored.FORMAT_VERSION, **summarise_review(review)}
    summary["model"]["file"] = f"../{shared_model.name}" if shared_model else stored.MODEL
    summary["input"]["hi"] = _hi_reference(case, folder)
    summary |= {"edited": edited or case.edits.any or bool(case.delivered.patches), "job": job}
    maps = [
        analysis.classes,
        review.sorting.categories,
        analysis.eu,
        analysis.au,
        review.sorting.uar,
        analysis.drue,
    ]
    with atomic_folder(folder, obsolete=_OURS) as draft:
        for done, (name, array) in enumerate(zip(_MAPS, maps, strict=False)):
            progress(done / 12, "Saving")
            write_map(draft / f"{name}.ome.tif", array, survey.grid.pixel_um, name=name)
        if review.fused:
            progress(0.5, "Saving")
            pixel_um = survey.grid.fine_pixel_um(model.hi.scale)
            write_map(
                draft / "fused.ome.tif",
                review.fused.classes,
                pixel_um,
                name=f"fused with {summary['fused_from']}",
            )
        progress(0.65, "Saving")
        _write_plan(draft, folder, review)
        write_plan_geojson(draft / "plan.geojson", review.round, model, survey)
        progress(0.8, "Saving")
        write_report(draft / "report.html", review, summary)
        if geojson or (folder / "classes.geojson").exists():
            _write_outlines(draft, review)
        if case.delivered.patches:
            write_table(draft / "rescans.csv", Status._fields[:-1], (row[:-1] for row in statuses(review)))
        progress(0.9, "Saving")
        write_stack(draft / stored.SURVEY, survey.stack)
        if shared_model is None and not (
            own_model.is_file() and own_model.read_bytes() == model_bytes(model)
        ):
            (draft / stored.MODEL).write_bytes(model_bytes(model))
        stored.write_rounds(draft, review.case.rounds)
        stored.write_edits(draft, case.edits, survey.grid)
        stored.write_delivered(draft, folder, case.delivered)
        stored.write_json(draft / stored.SUMMARY, summary)
    return review


def _write_plan(draft: Path, folder: Path, review: Review) -> None:
    model, survey = review.case.analysis.model, review.case.analysis.survey
    for earlier in review.case.rounds:  # whose regions may still be on their way
        name = f"plan-{earlier.tag}-r{earlier.number}.csv"
        if earlier.number != review.round.number and not (folder / name).exists():
            write_plan_csv(draft / name, plan_columns(earlier, model, survey))
    columns = plan_columns(review.round, model, survey)
    write_plan_csv(draft / "plan.csv", columns)
    write_sheet(draft / "plan.html", review, columns)


def _hi_reference(case: Case, folder: Path) -> dict[str, Any] | None:
    """The HI stack is not copied, so it is looked for where it was and, failing that, beside the folder."""
    if case.hi is None or case.hi.path is None:
        return None
    path = case.hi.path.absolute()
    relative = (
        os.path.relpath(path, folder.absolute()) if path.anchor == folder.absolute().anchor else path.name
    )
    details = {"pixel_um": case.hi.pixel_size_um, "bands": case.hi.bands, "signal": case.hi.signal}
    return {"paths": [str(path), Path(relative).as_posix()], "details": details}


def _write_outlines(draft: Path, review: Review) -> None:
    analysis, edits = review.case.analysis, review.case.edits
    down, across = (
        a / b for a, b in zip(analysis.survey.grid.pixel_um, analysis.survey.file_pixel_um, strict=True)
    )
    legends = (
        analysis.model.classes,
        [TissueClass(c.value, c.meaning, c.colour) for c in Category],
        [replace(entry, name=f"{entry.name} (pathologist)") for entry in analysis.model.classes],
        [
            TissueClass(k, f"Excluded by the pathologist: {why}", "#444444")
            for k, why in enumerate(edits.reasons, 1)
        ],
    )
    maps = analysis.classes, review.sorting.categories, edits.classes, edits.excluded
    for name, labels, legend in zip(_GEOJSON, maps, legends, strict=True):
        if labels is not None:
            write_label_geojson(draft / f"{name}.geojson", labels, legend, scale=(down, across))
