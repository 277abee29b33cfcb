"""One folder of re-scans for a whole study: each file finds its own core."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core.errors import FinegrainError
from ..core.progress import Progress, part, silent
from ..report.plan_table import plan_columns, rows_of
from ..report.study_summary import StudySummary
from ..rescan.rounds import parse_identifier, with_regions
from ..review.changing import with_rescans
from ..review.reviewer import Reviewer
from ..scan.stack import Stack
from ..scan.stage import stage_of
from ..store.opening import open_review
from ..store.record_files import read_rounds
from ..store.saving import save
from ..store.study_record import StudyCore, read_study
from ..store.study_tables import write_tables
from .cluster import Cluster
from .core_jobs import shared_model
from .folders import record_in
from .running import Outcome, carry_out, only_run_in

_SAME_SIZE = 0.1  # as a share of a region's sides


class _Region(NamedTuple):
    folder: str  # its core's
    stage_centre: tuple[float, float]  # y and x, in µm
    size: tuple[float, float]


type _Regions = dict[tuple[str, int, int] | None, list[_Region]]  # by their parsed identifiers


def fuse_study(
    study: Path,
    stacks: Sequence[Stack],
    slide: str | None = None,
    *,
    device: str = "auto",
    progress: Progress = silent,
) -> Outcome:
    """Give each file to its core, on one `slide` or any. One file with no clear core stops them all."""
    study = study.absolute()
    record = read_study(study)
    slides = [record.slide_named(slide)] if slide is not None else record.slides
    with only_run_in(study):
        outcome = carry_out(study, None, device=device, progress=part(progress, 0, 0))
        record = read_study(study)
        cores = {core.folder: core for core in record.cores if core.row.slide in {one.name for one in slides}}
        regions = _regions(study, list(cores.values()))
        by_core = defaultdict[str, list[Stack]](list)
        for stack in stacks:
            by_core[_core_of(stack, regions)].append(stack)
        folders = list(by_core)
        model = shared_model(record.model_file(study))

        def fuse_core(folder: str, core_progress: Progress) -> tuple[str, ...]:
            case = with_rescans(
                open_review(study / folder, model, device=device), by_core[folder], core_progress
            )
            reviewer = Reviewer()
            return save(reviewer.review(case), study / folder, reviewer, by_study=True).notes

        def take(position: int, result: tuple[str, ...] | FinegrainError) -> None:
            title = cores[folders[position]].title
            if isinstance(result, FinegrainError):
                outcome.failures[title] = str(result)
            else:
                outcome.done[title] = result

        # If the run is killed, the tables then show no numbers for these cores, and not their old ones.
        write_tables(study, changing=by_core)
        outcome.done.clear()
        try:
            Cluster(None, device).run(fuse_core, folders, take, progress)
        finally:
            outcome.summary = _tables_after_fusing(study)
    return outcome


def _tables_after_fusing(study: Path) -> StudySummary:
    try:
        return write_tables(study)
    except FinegrainError as error:
        cause = str(error).removesuffix(" Nothing was changed.")
        raise FinegrainError(
            f"The re-scans are kept, but the study's tables do not show them yet. {cause} "
            "Then open the study, or give the same files again."
        ) from error


def _regions(study: Path, cores: Sequence[StudyCore]) -> _Regions:
    """Return the regions of the present plans, and of all that were handed out before."""
    regions: _Regions = defaultdict(list)
    for core in cores:
        stored = record_in(study / core.folder)
        if stored is None:
            continue
        for handed_out in with_regions(read_rounds(study / core.folder, stored)):
            for row in rows_of(plan_columns(handed_out, stored.input.empty_stack)):
                centre = row["stage_centre_y_um"], row["stage_centre_x_um"]
                size = row["height_um"], row["width_um"]
                regions[parse_identifier(row["region"])].append(_Region(core.folder, centre, size))
    return regions


def _core_of(stack: Stack, regions: _Regions) -> str:
    """Return the folder of the core whose region the file's name gives, or else its stage position.

    Two cores' regions of format 2 may share an identifier, and then the file's place and size decide.
    """
    identifier = parse_identifier(stack.name)
    if identifier:
        fitting = regions.get(identifier, [])
    else:
        fitting = [region for alike in regions.values() for region in alike]
    is_unclear = identifier is None or len({region.folder for region in fitting}) > 1
    if stack.pixel_size_um and is_unclear:
        extent = np.multiply(stack.shape[1:], stack.pixel_size_um)
        if stack.origin_um:
            centre = stage_of(stack).to_stage(extent / 2)
            fitting = [
                region
                for region in fitting
                if (2 * np.abs(centre - region.stage_centre) <= region.size).all()
            ]
        elif identifier:
            fitting = [region for region in fitting if np.allclose(extent, region.size, rtol=_SAME_SIZE)]
    folders = {region.folder for region in fitting}
    if len(folders) != 1 or not (identifier or stack.origin_um):
        raise FinegrainError(
            f"{stack.name} fits {'more than one' if folders else 'no'} core of this study, "
            "so nothing was added. Name it after its region in plan.csv, or add it to its core's folder."
        )
    return folders.pop()
