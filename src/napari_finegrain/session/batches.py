"""What the Cores tab runs. Opening one of a batch's cores never changes how the batch is run again."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import FinegrainError
from ..core.progress import Progress
from ..core.words import counted
from ..planning.settings import Budget, Settings, without_what_was_set_for_a_model
from ..store.names import is_batch
from . import jobs
from .state import DockState

if TYPE_CHECKING:
    from ..model.trained import Model
    from ..store.batch_tables import BatchRecipe, Entry
    from ..store.measures_table import MeasureRow

_OF_ONE_CORE = ("landmarks", "accept_flagged")
_OF_ONE_SHARE = ("budget", "uniform")


@dataclass(eq=False)
class ListedBatch:
    folder: Path
    entries: list["Entry"]
    rows: list[dict[str, Any]]
    recipe: "BatchRecipe | None"  # with whatever the user has chosen since it was listed
    measures: list["MeasureRow"]
    chosen: dict[str, Any] = field(default_factory=dict)

    def choose_settings(self, changes: dict[str, Any], open_folder: Path | None) -> None:
        """A core's share of the budget is not the batch's budget."""
        if self.recipe is None:
            return
        ignored = set(_OF_ONE_CORE)
        in_batch = open_folder is not None and open_folder.resolve().parent == self.folder.resolve()
        if in_batch and self.recipe.share_budget and "instrument" not in changes:
            ignored.update(_OF_ONE_SHARE)
        self.chosen |= {name: value for name, value in changes.items() if name not in ignored}

    @property
    def budget(self) -> Budget:
        assert self.recipe is not None
        budget: Budget = self.chosen.get("budget", self.recipe.settings.budget)
        return budget

    def choose_budget(self, typed: str) -> None:
        """Also checks that it fits all else that has been chosen."""
        assert self.recipe is not None
        budget = self.budget if typed == str(self.budget) else typed
        self.chosen["budget"] = self.recipe.settings.changed(**self.chosen | {"budget": budget}).budget

    def choose_model(self, path: Path) -> None:
        if self.recipe:
            settings = without_what_was_set_for_a_model(self.recipe.settings)
            self.recipe = self.recipe._replace(model=path, settings=settings)

    def next_run(self) -> "BatchRecipe":
        assert self.recipe is not None
        return self.recipe._replace(settings=self.recipe.settings.changed(**self.chosen))


def listed(folder: Path) -> ListedBatch:
    from ..store.batch_tables import cohort_rows, read_entries, read_recipe, study_measures

    entries, recipe = read_entries(folder), read_recipe(folder)
    rows = cohort_rows(folder, entries)
    measures = study_measures(folder, entries, rows, recipe.measures if recipe else ())
    return ListedBatch(folder, entries, rows, recipe, measures)


def with_measures(folder: Path, typed: str) -> ListedBatch:
    from ..store.batch_tables import set_measures

    set_measures(folder, [own.strip() for own in typed.split(";") if own.strip()])
    return listed(folder)


def add_rescans(folder: Path, returned: Path, device: str, progress: Progress) -> list[str]:
    from ..rescan.files import read_rescans
    from ..study.returned import fuse_study

    results = fuse_study(folder, read_rescans([returned]), device=device, progress=progress)
    refused = [f"{core}: {own}" for core, own in results.items() if isinstance(own, FinegrainError)]
    return [f"Re-scans were added to {counted(len(results) - len(refused), 'core')}.", *refused]


def run_new(
    state: DockState, source: Path, output: Path, share_budget: bool, progress: Progress
) -> list[str]:
    """With the model and settings of the Inspect tab. `state` is a copy."""
    from ..store.batch_tables import read_recipe

    model = state.model or (jobs.load_model(state.model_path) if state.model_path else None)
    if model is None:
        raise FinegrainError("Choose a model in the Inspect tab first, or train one.")
    settings = state.settings
    if state.folder and is_batch(state.folder.parent):
        recipe = read_recipe(state.folder.parent)
        if recipe and recipe.share_budget and recipe.settings.instrument == settings.instrument:
            settings = settings.changed(budget=recipe.settings.budget)
    return _run(
        model, source, output, settings, share_budget=share_budget, device=state.device, progress=progress
    )


def run_again(recipe: "BatchRecipe", output: Path, device: str, progress: Progress) -> list[str]:
    model, options = (
        jobs.load_model(recipe.model),
        recipe.options | {"share_budget": recipe.share_budget, "device": device},
    )
    return _run(model, recipe.table, output, recipe.settings, **options, progress=progress)


def _run(model: "Model", source: Path, output: Path, settings: Settings, **options: Any) -> list[str]:
    from ..study.batch import batch
    from ..study.folder_table import cores_in

    result = batch(
        model, cores_in(source), output, settings.changed(landmarks=(), accept_flagged=False), **options
    )
    done = {core: each for core, each in result.cores.items() if not isinstance(each, FinegrainError)}
    return [f"{core}: {note}" for core, each in done.items() for note in each.notes]
