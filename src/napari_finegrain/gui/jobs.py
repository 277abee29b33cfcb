"""What the session's tasks do. Each imports its workflow when it runs, on the task's own thread."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.arrays import Array
from ..core.errors import FinegrainError
from ..core.progress import Progress, part
from ..planning.settings import Settings
from ..scan.stack import Stack
from . import unsaved

if TYPE_CHECKING:
    from ..analysis.maps import Analysis
    from ..model.trained import Model
    from ..rescan.fuse import Fused
    from ..review.reviewer import Case, Reviewer
    from .snapshot import ReviewSnapshot


def is_review(path: Path) -> bool:
    """A review folder, or its summary.json, which a file dialog can pick."""
    return path.name == "summary.json" or (path / "summary.json").is_file() or (path / ".saved").is_dir()


def load_model(path: Path) -> "Model":
    from ..model import file as model_file

    return model_file.load_model(path)


def carried_over(old: "Case", new: "Case") -> "Case | None":
    """The same survey under another model: with all the old work, if the two share their modes and
    classes."""
    before, after = old.analysis.model, new.analysis.model
    if (before.modes, before.classes) != (after.modes, after.classes):
        return None
    return replace(old, analysis=new.analysis, edits=replace(old.edits, tissue=None), saved_fused=None)


def fitting(settings: Settings, model: "Model") -> Settings:
    """Without an instrument profile that the model cannot serve."""
    try:
        if settings.instrument:
            settings.instrument.match(model.modes)
    except FinegrainError:
        return settings.changed(instrument=None, budget=Settings().budget)
    return settings


def read_survey(source: Path | Stack, details: Mapping[str, Any]) -> Stack:
    from ..io.images import read_stack, with_details
    from ..scan.regrid import described

    stack = read_stack(source, **details) if isinstance(source, Path) else with_details(source, **details)
    described(stack)
    return stack


def read_hi(path: Path, details: Mapping[str, Any], case: "Case | None") -> Stack:
    from ..review.starting import with_hi

    hi = read_survey(path, details)
    if case:
        with_hi(case, hi)
    return hi


def read_sample() -> tuple["Model", Stack, Stack]:
    from .. import sample

    return load_model(sample.MODEL), read_survey(sample.LI, {}), read_survey(sample.HI, {})


def analyse(
    model: "Model", stack: Stack, hi: Stack | None, progress: Progress, watch: Callable[["Analysis"], None]
) -> "Case":
    from ..analysis.maps import analyze
    from ..review.starting import new_case, with_hi

    return with_hi(new_case(analyze(model, stack, progress=progress, on_start=watch)), hi)


def open_review(folder: Path, model: "Model | None") -> Callable[[Progress], object]:
    def work(progress: Progress) -> tuple["Case", Path | None, Path | None]:
        from ..store import opening as reopen

        home, copy = unsaved.latest_work(folder)
        return reopen.open_review(copy or folder, model, progress=progress), home, copy

    return work


def with_mask(case: "Case", mask: Array | float | None, progress: Progress) -> "Case":
    from ..analysis.maps import find_tissue
    from ..review.starting import with_tissue

    tissue = (
        find_tissue(case.analysis.model, case.analysis.survey, mask)
        if isinstance(mask, float | int)
        else mask
    )
    return with_tissue(case, tissue, progress)


def add_rescans(case: "Case", paths: list[Path], details: Mapping[str, Any], progress: Progress) -> "Case":
    from ..store.opening import read_rescans, with_rescans

    return with_rescans(case, read_rescans(paths, details), progress)


def new_reviewer() -> "Reviewer":
    from ..review.reviewer import Reviewer

    return Reviewer()


def plan(
    case: "Case", reviewer: "Reviewer", before: "ReviewSnapshot | None", progress: Progress
) -> "ReviewSnapshot":
    from .snapshot import show

    to_fuse = case.hi or case.delivered.patches or case.saved_fused
    return show(reviewer.plan(case, progress), before, exact=not to_fuse)


def fuse(
    snapshot: "ReviewSnapshot",
    reviewer: "Reviewer",
    scans: tuple[tuple[object, object], Array | None] | None,
    first: tuple[float, float],
    watch: Callable[["Fused"], None],
    progress: Progress,
) -> tuple["ReviewSnapshot", Any]:
    from .snapshot import show, whole_scans

    case = snapshot.review.case
    if case.hi is not None and (scans is None or scans[0] != (case.analysis, case.hi)):
        scans = (case.analysis, case.hi), whole_scans(case.analysis, case.hi, part(progress, 0, 0.2))
    review = reviewer.fuse(snapshot.review, part(progress, 0.2, 1), first=first, on_start=watch)
    return show(review, snapshot, exact=True), scans


def save(
    case: "Case", reviewer: "Reviewer", folder: Path, own: Path | None, geojson: bool, progress: Progress
) -> "Case":
    """`own` is the folder that the case came from, which it may replace."""
    from ..store.opening import shared_model_of
    from ..store.saving import continuing, save_review
    from ..study.tables import update_batch_of

    if own is None or own.resolve() != folder.resolve():
        elsewhere = continuing(case, folder)
        if case.rounds and elsewhere.rounds is not case.rounds:
            raise FinegrainError(f"{folder} holds another plan for this core. Choose a new folder.")
        case = elsewhere
    review = reviewer.review(case, part(progress, 0, 0.4))
    shared = shared_model_of(folder, case)
    review = save_review(
        review, folder, edited=True, geojson=geojson, shared_model=shared, progress=part(progress, 0.4, 1)
    )
    update_batch_of(folder)
    return review.case
