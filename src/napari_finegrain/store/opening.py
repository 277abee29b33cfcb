"""Opening a review folder again."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..analysis.maps import run_analysis
from ..core.errors import FinegrainError
from ..core.progress import Progress, silent
from ..io.atomic_folder import read_whole
from ..io.images import read_stack
from ..io.ome_writer import read_map
from ..model.trained import Model
from ..networks.runtime import choose_runtime
from ..rescan.fuse import Fused
from ..rescan.usable import usable_regions
from ..review.case import Case
from ..review.changing import with_hi, with_stain_of
from ..review.merging import on_hi_grid
from ..scan.survey import Survey, load_survey
from .attachment_files import with_image
from .folder import model_in, reading_review
from .names import SUMMARY
from .work import SavedWork, read_work


def open_review(
    folder: str | Path, model: Model | None = None, *, device: str = "auto", progress: Progress = silent
) -> Case:
    """The case as it was saved. `model` is needed only for a core that was moved out of its batch."""
    folder = Path(folder)
    work, own_model, survey = read_whole(folder, SUMMARY, lambda: _read(folder, model))
    summary = work.summary
    given = work.summary["input"]
    runtime = choose_runtime(device, "float32" if given["precision"] == "float32" else "auto")
    marks = on_hi_grid(work.marks, own_model.hi.scale)
    case = Case(
        summary["core"],
        run_analysis(own_model, survey, runtime, tissue=work.marks.tissue, progress=progress),
        work.settings,
        marks,
        rounds=work.rounds,
        delivered=work.delivered,
        patient=summary["patient"],
        source=Path(given["file"]) if given["file"] else None,
        last_saved=work.as_last_saved(marks),
    )
    case = _with_saved_hi(case, folder, given["hi"])
    case = with_stain_of(replace(case, annotation=work.annotation), with_image(work.stain, progress))
    if case.hi is None and case.rounds and summary.get("fused_from") == "simulated re-scans":
        nowhere = np.zeros(survey.grid.shape, bool)
        fused = Fused(read_map(folder / "fused.ome.tif"), None, nowhere, ~nowhere)
        case = replace(case, saved_fused=(usable_regions(case.rounds[-1], case.analysis), fused))
    return case


def _read(folder: Path, given_model: Model | None) -> tuple[SavedWork, Model, Survey]:
    work = read_work(folder, given_model)
    return work, *model_and_survey(work, given_model)


def model_and_survey(work: SavedWork, given_model: Model | None = None) -> tuple[Model, Survey]:
    with reading_review(work.folder):
        model = model_in(work.folder, work.summary, given_model)
        given = work.summary["input"]
        stack = replace(work.survey, in_file_um=tuple(own) if (own := given.get("in_file_um")) else None)
        survey = load_survey(stack, model.modes, model.card.sampling)
        survey = replace(survey, file_pixel_um=tuple(given["file_pixel_um"]), notes=tuple(given["notes"]))
        fits = all(marked_pixels.shape == survey.grid.shape for marked_pixels in work.marks.maps.values())
        if survey.digest != given["digest"] or not fits:
            raise ValueError("its files do not belong together")
    return model, survey


def _with_saved_hi(case: Case, folder: Path, reference: dict[str, Any] | None) -> Case:
    if reference is None:
        return case
    for path in reference["paths"]:
        try:
            return with_hi(case, read_stack(folder / path, **reference["details"]))
        except FinegrainError:
            continue  # moved or changed; the saved fused map stands in
    return case
