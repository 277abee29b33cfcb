"""A study's next day at the instrument, from its review folders alone, with all their marks and re-scans."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..core.errors import FinegrainError
from ..core.progress import Progress, part, silent
from ..model.file import load_model
from ..model.trained import Model
from ..planning.settings import Settings
from ..review.case import Case
from ..review.reviewer import Reviewer, check_settings
from ..scan.stage import Landmark, fit_landmarks, stage_of
from ..store.batch_tables import BatchRecipe, kept_recipe, read_entries, write_tables
from ..store.names import is_review
from ..store.opening import open_review
from ..store.saving import save
from .batch import only_batch_in
from .cluster import Cluster
from .question import CoreStatus, asked_measures, status_of
from .shares import with_shares

Outcomes = dict[str, tuple[str, ...] | FinegrainError]  # each core's notes, or why it failed

_OF_THE_SLIDE = ("budget", "rounds", "instrument", "modes", "uniform", "spot_checks", "shares_setup")


@dataclass(frozen=True)
class _Saved:
    core: str
    folder: Path
    model: Model
    device: str
    settings: Settings
    landmarks: tuple[Landmark, ...]

    def open(self) -> Case:
        return open_review(self.folder, self.model, device=self.device)


def plan_next_round(
    study: Path, recipe: BatchRecipe, *, device: str = "auto", progress: Progress = silent
) -> Outcomes:
    """One round, with the recipe's whole budget shared among the cores. Each keeps its own thresholds."""
    if recipe.model != kept_recipe(study).model:
        raise FinegrainError("The cores were analysed with another model. Run the study again first.")
    model = load_model(recipe.model)
    settings = recipe.settings.changed(rounds=1)
    check_settings(model, settings)
    question = asked_measures([entry.name for entry in model.classes], recipe.measures)
    cores = _saved_cores(study, recipe, model, device)
    with Cluster(None, device) as cluster, only_batch_in(study):
        asked = question if recipe.for_question else ()
        cores, _ = with_shares(cluster, _standing, cores, settings, asked, part(progress, 0, 0.4))
        recipe = recipe._replace(share_budget=True)
        return _for_each(cluster, _plan, cores, study, recipe, part(progress, 0.4, 1))


def set_landmarks(
    study: Path, landmarks: Sequence[Landmark], *, device: str = "auto", progress: Progress = silent
) -> Outcomes:
    """For the whole slide: each point's stage position at the survey, and today. The plans stay."""
    if landmarks:
        fit_landmarks(landmarks)
    recipe = kept_recipe(study)._replace(landmarks=tuple(landmarks))
    cores = _saved_cores(study, recipe, load_model(recipe.model), device)
    with Cluster(None, device) as cluster, only_batch_in(study):
        return _for_each(cluster, _remount, cores, study, recipe, progress)


def _saved_cores(study: Path, recipe: BatchRecipe, model: Model, device: str) -> list[_Saved]:
    cores = [
        _Saved(entry.core, study / entry.folder, model, device, recipe.settings, recipe.landmarks)
        for entry in read_entries(study)
        if not entry.missing and not entry.error and is_review(study / entry.folder)
    ]
    if not cores:
        raise FinegrainError(f"No core of {study} has been analysed. Run its batch again first.")
    return cores


def _for_each(
    cluster: Cluster,
    work: Callable[[_Saved, Progress], tuple[str, ...]],
    cores: Sequence[_Saved],
    study: Path,
    recipe: BatchRecipe,
    progress: Progress,
) -> Outcomes:
    outcomes: dict[int, tuple[str, ...] | FinegrainError] = {}
    try:
        cluster.run(work, cores, outcomes.__setitem__, progress)
    finally:
        write_tables(study, read_entries(study), recipe)
    return {core.core: outcomes[k] for k, core in enumerate(cores)}


def _drafted(core: _Saved) -> Case:
    case = core.open()
    settings = case.settings.changed(**{name: getattr(core.settings, name) for name in _OF_THE_SLIDE})
    return replace(case, settings=settings).for_next_round()


def _standing(core: _Saved, progress: Progress) -> CoreStatus:
    return status_of(Reviewer().plan(_drafted(core), progress))


def _plan(core: _Saved, progress: Progress) -> tuple[str, ...]:
    return _saved(_drafted(core), core.folder, progress)


def _remount(core: _Saved, progress: Progress) -> tuple[str, ...]:
    case = core.open()
    stack = case.analysis.survey.stack
    instrument = case.settings.instrument
    if stack.origin_um is None and stack.in_file_um is None:
        raise FinegrainError("Its survey states no stage position. Give its landmarks in its own review.")
    stage = stage_of(stack, instrument.directions if instrument else None)
    own = [(*stage.to_image(np.array(point[:2])).tolist(), *point[2:]) for point in core.landmarks]
    return _saved(case.with_settings(case.settings.changed(landmarks=own)), core.folder, progress)


def _saved(case: Case, folder: Path, progress: Progress) -> tuple[str, ...]:
    reviewer = Reviewer()
    return save(reviewer.review(case, progress), folder, reviewer, updates_tables=False).notes
