"""Opening a review folder again, and adding real re-scans to it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..analysis.maps import run_analysis
from ..core.errors import FinegrainError
from ..core.progress import Progress, silent
from ..io.images import find_stacks, read_stack
from ..io.ome_writer import read_map
from ..model.file import load_model, model_digest
from ..model.trained import Model
from ..networks.runtime import choose_runtime
from ..planning.settings import Settings
from ..rescan.fuse import Fused
from ..rescan.receive import receive
from ..rescan.rounds import parse_identifier
from ..review.reviewer import Case
from ..review.starting import with_hi
from ..scan.stack import Stack
from ..scan.survey import load_survey
from . import folder as stored


def shared_model_of(folder: Path, case: Case) -> Path | None:
    """A batch's copy of the case's model, if one lies beside this folder."""
    path = folder.absolute().parent / stored.shared_model_name(model_digest(case.analysis.model))
    return path if path.is_file() else None


def open_review(
    folder: str | Path, model: Model | None = None, *, device: str = "auto", progress: Progress = silent
) -> Case:
    """The case as it was saved. `model` is needed only for a core that was moved out of its batch."""
    folder = Path(folder)
    summary = stored.read_summary(folder)
    with stored.reading_review(folder):
        model, given = _model_of(folder, summary, model), summary["input"]
        survey = load_survey(read_stack(folder / stored.SURVEY), model.modes, model.card.sampling)
        down, across = given["file_pixel_um"]
        survey = replace(survey, file_pixel_um=(down, across), notes=tuple(given["notes"]))
        edits = stored.read_edits(folder, summary)
        settings = Settings.model_validate(summary["settings"])
        rounds, delivered = stored.read_rounds(folder), stored.read_delivered(folder)
        if survey.digest != given["digest"] or any(
            each.shape != survey.grid.shape for each in edits.maps.values()
        ):
            raise ValueError("its files do not belong together")
    runtime = choose_runtime(device, "float32" if given["precision"] == "float32" else "auto")
    analysis = run_analysis(model, survey, runtime, tissue=edits.tissue, progress=progress)
    source = Path(given["file"]) if given["file"] else None
    case = Case(
        summary["core"], analysis, settings, edits, None, rounds, delivered, summary["patient"], source
    )
    case = _with_saved_hi(case, folder, given["hi"])
    if case.hi is None and not delivered.patches and summary["fused_from"]:
        fused = Fused(
            read_map(folder / "fused.ome.tif"),
            None,
            np.zeros(analysis.shape, bool),
            np.ones(analysis.shape, bool),
        )
        case = replace(case, saved_fused=(case.plan_key, fused))
    return case


def _model_of(folder: Path, summary: dict[str, Any], given: Model | None) -> Model:
    if given is not None and model_digest(given) == summary["model"]["digest"]:
        return given
    shared = folder.absolute().parent / Path(stored.shared_model_name(summary["model"]["digest"])).name
    path = folder / stored.MODEL if summary["model"]["file"] == stored.MODEL else shared
    if not path.is_file():
        raise FinegrainError(
            f"{folder} lacks its model, {path.name}. A batch keeps one copy beside "
            "its cores' folders: put that beside this folder, or choose the same model."
        )
    return load_model(path)


def _with_saved_hi(case: Case, folder: Path, reference: dict[str, Any] | None) -> Case:
    for path in reference["paths"] if reference else ():
        try:
            return with_hi(case, read_stack(folder / path, **reference["details"] if reference else {}))
        except FinegrainError:
            continue  # moved or changed; the saved fused map stands in
    return case


def read_rescans(paths: Iterable[str | Path], details: Mapping[str, Any] | None = None) -> list[Stack]:
    """Files, or folders of them. `details` are those of `read_stack`, for files that lack them."""
    stacks = []
    for path in map(Path, paths):
        is_collection = path.is_dir() and path.suffix != ".zarr" and parse_identifier(path.name) is None
        files = find_stacks(path) if is_collection else [path]
        if not files:
            raise FinegrainError(f"There are no scans in {path}.")
        stacks += [read_stack(file, **details or {}) for file in files]
    return stacks


def with_rescans(case: Case, stacks: list[Stack], progress: Progress = silent) -> Case:
    """Landmarks given since a round was written hold for it too, unless it is over and done with."""
    begun, landmarks = {patch.round for patch in case.delivered.patches}, case.settings.landmarks
    rounds = tuple(
        replace(each, landmarks=landmarks)
        if landmarks and (each.number not in begun or each is case.rounds[-1])
        else each
        for each in case.rounds
    )
    return replace(
        case, rounds=rounds, delivered=receive(case.analysis, rounds, case.delivered, stacks, progress)
    )
