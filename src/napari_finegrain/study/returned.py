"""One folder of re-scans for a whole study: each file finds its own core."""

import csv
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core.errors import FinegrainError
from ..core.progress import Progress, silent
from ..model.file import load_model
from ..rescan.rounds import parse_identifier
from ..review.changing import with_rescans
from ..review.reviewer import Reviewer
from ..scan.stack import Stack
from ..scan.stage import stage_of
from ..store.batch_tables import read_entries, read_recipe, update_study
from ..store.folder import reading_review
from ..store.opening import open_review
from ..store.saving import save
from .cluster import Cluster

_SAME_SIZE = 0.1


class _Request(NamedTuple):
    folder: Path
    identifier: tuple[str, int, int] | None
    stage_centre: tuple[float, float]  # y and x, in µm
    size: tuple[float, float]


def fuse_study(
    study: Path, stacks: Sequence[Stack], *, device: str = "auto", progress: Progress = silent
) -> dict[str, tuple[str, ...] | FinegrainError]:
    """Each core's notes, or why it refused its files. One file with no clear core stops them all."""
    names = {study / entry.folder: entry.core for entry in read_entries(study)}
    requests = [request for folder in names for request in _requests(folder)]
    delivered = defaultdict[Path, list[Stack]](list)
    for stack in stacks:
        delivered[_owner(stack, requests)].append(stack)
    recipe = read_recipe(study)
    model = load_model(recipe.model) if recipe and recipe.model.exists() else None

    def fuse_core(folder: Path, told: Progress) -> tuple[str, ...]:
        case = with_rescans(open_review(folder, model, device=device), delivered[folder], told)
        reviewer = Reviewer()
        return save(reviewer.review(case), folder, reviewer, updates_tables=False).notes

    results: dict[int, tuple[str, ...] | FinegrainError] = {}
    try:
        Cluster(None, device).run(fuse_core, list(delivered), results.__setitem__, progress)
    finally:
        update_study(study)
    return {names[folder]: results[k] for k, folder in enumerate(delivered)}


def _requests(folder: Path) -> list[_Request]:
    """Of the present plan, and of those that were handed out before."""
    requests = []
    with reading_review(folder):
        for path in folder.glob("plan*.csv"):
            with path.open(encoding="utf-8-sig", newline="") as file:
                for row in csv.DictReader(file):
                    centre = float(row["stage_centre_y_um"]), float(row["stage_centre_x_um"])
                    size = float(row["height_um"]), float(row["width_um"])
                    requests.append(_Request(folder, parse_identifier(row["region"]), centre, size))
    return requests


def _owner(stack: Stack, requests: Sequence[_Request]) -> Path:
    """By the region in its name. Two cores' regions can share one, so its place and size decide a tie."""
    identifier = parse_identifier(stack.name)
    wanted = [own for own in requests if identifier in (None, own.identifier)]
    if stack.pixel_size_um and (identifier is None or len({own.folder for own in wanted}) > 1):
        extent = np.multiply(stack.shape[1:], stack.pixel_size_um)
        if stack.origin_um:
            centre = stage_of(stack).to_stage(extent / 2)
            wanted = [own for own in wanted if (2 * np.abs(centre - own.stage_centre) <= own.size).all()]
        elif identifier:
            wanted = [own for own in wanted if np.allclose(extent, own.size, rtol=_SAME_SIZE)]
    folders = {own.folder for own in wanted}
    if len(folders) != 1 or not (identifier or stack.origin_um):
        raise FinegrainError(
            f"{stack.name} fits {'more than one' if folders else 'no'} core of this study, "
            "so nothing was added. Name it after its region in plan.csv, or add it to its core's folder."
        )
    return folders.pop()
