"""What the Study dock runs. Opening one of a batch's cores never changes how the batch is run again."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import FinegrainError
from ..core.progress import Progress
from ..core.words import counted
from ..planning.settings import Budget, Settings, without_what_was_set_for_a_model
from ..scan.instrument import Instrument
from ..scan.stage import Landmark
from ..store.names import is_batch
from . import jobs
from .state import DockState

if TYPE_CHECKING:
    from ..model.trained import Model
    from ..report.measures import MeasureRow
    from ..store.batch_tables import BatchRecipe, Entry
    from ..study.next_round import Outcomes

_OF_ONE_CORE = ("landmarks", "accept_flagged")
_OF_ONE_SHARE = ("budget", "uniform")


@dataclass(eq=False)
class ListedBatch:
    folder: Path
    entries: list[Entry]
    rows: list[dict[str, Any]]
    recipe: BatchRecipe | None  # with whatever the user has chosen since it was listed
    measures: list[MeasureRow]
    plan: str  # in a sentence
    chosen: dict[str, Any] = field(default_factory=dict)

    def holds(self, review: Path | None) -> bool:
        return review is not None and review.resolve().parent == self.folder.resolve()

    def page(self, name: str) -> Path:
        """A study of release 0.1.0 gets its pages when one is first wanted."""
        from ..store.batch_tables import update_study

        if not (self.folder / name).is_file():
            update_study(self.folder)
        return self.folder / name

    def choose_settings(self, changes: dict[str, Any], open_folder: Path | None) -> None:
        """A core's share of the budget is not the batch's budget."""
        if self.recipe is None:
            return
        ignored = set(_OF_ONE_CORE)
        if self.holds(open_folder) and self.recipe.share_budget and "instrument" not in changes:
            ignored.update(_OF_ONE_SHARE)
        self.chosen |= {name: value for name, value in changes.items() if name not in ignored}

    @property
    def budget(self) -> Budget:
        assert self.recipe is not None
        budget: Budget = self.chosen.get("budget", self.recipe.settings.budget)
        return budget

    @property
    def instrument(self) -> Instrument | None:
        assert self.recipe is not None
        instrument: Instrument | None = self.chosen.get("instrument", self.recipe.settings.instrument)
        return instrument

    def choose_instrument(self, instrument: Instrument | None) -> None:
        self.chosen |= {"instrument": instrument, "uniform": None, "modes": None}
        if instrument is None and self.budget.unit == "min":
            self.chosen["budget"] = Settings().budget

    def choose_budget(self, typed: str) -> None:
        """Also checks that it fits all else that has been chosen."""
        assert self.recipe is not None
        budget = self.budget if typed == str(self.budget) else typed
        if self.instrument is None and typed.strip()[-1:].isalpha():
            raise FinegrainError(
                "For a budget in minutes, choose the instrument. Else type a share, such as 2%."
            )
        self.chosen["budget"] = self.recipe.settings.changed(**self.chosen | {"budget": budget}).budget

    def choose_model(self, path: Path) -> None:
        if self.recipe:
            settings = without_what_was_set_for_a_model(self.recipe.settings)
            self.recipe = self.recipe._replace(model=path, settings=settings)

    def next_run(self) -> BatchRecipe:
        assert self.recipe is not None
        return self.recipe._replace(settings=self.recipe.settings.changed(**self.chosen))


def listed(folder: Path) -> ListedBatch:
    from ..store.batch_tables import cohort_rows, plan_sentence, read_entries, read_recipe, study_measures

    entries = read_entries(folder)
    recipe = read_recipe(folder)
    rows = cohort_rows(folder, entries)
    measures = study_measures(folder, entries, rows, recipe.measures if recipe else ())
    return ListedBatch(folder, entries, rows, recipe, measures, plan_sentence(folder))


def with_measures(folder: Path, typed: str) -> ListedBatch:
    from ..store.batch_tables import set_measures

    set_measures(folder, [own.strip() for own in typed.split(";") if own.strip()])
    return listed(folder)


def add_rescans(folder: Path, returned: Path, device: str, progress: Progress) -> list[str]:
    from ..rescan.files import read_rescans
    from ..study.returned import fuse_study

    outcomes = fuse_study(folder, read_rescans([returned]), device=device, progress=progress)
    return _told("Re-scans were added to", outcomes)


def plan_round(folder: Path, recipe: BatchRecipe, device: str, progress: Progress) -> list[str]:
    from ..study.next_round import plan_next_round

    return _told(
        "The budget was shared among", plan_next_round(folder, recipe, device=device, progress=progress)
    )


def remount(folder: Path, landmarks: list[Landmark], device: str, progress: Progress) -> list[str]:
    from ..study.next_round import set_landmarks

    return _told(
        "Stage positions were renewed for", set_landmarks(folder, landmarks, device=device, progress=progress)
    )


def _told(done: str, outcomes: Outcomes) -> list[str]:
    refused = [f"{core}: {own}" for core, own in outcomes.items() if isinstance(own, FinegrainError)]
    return [f"{done} {counted(len(outcomes) - len(refused), 'core')}.", *refused]


def run_new(
    state: DockState,
    source: Path,
    output: Path,
    share_budget: bool,
    details: dict[str, Any],
    progress: Progress,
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
    options = {"share_budget": share_budget, "device": state.device, "details": details or None}
    return _run(model, source, output, settings, **options, progress=progress)


def run_again(recipe: BatchRecipe, output: Path, device: str, progress: Progress) -> list[str]:
    options = {"share_budget": recipe.share_budget, "for_question": recipe.for_question, "device": device}
    model = jobs.load_model(recipe.model)
    return _run(model, recipe.table, output, recipe.settings, **recipe.options, **options, progress=progress)


def _run(model: Model, source: Path, output: Path, settings: Settings, **options: Any) -> list[str]:
    from ..study.batch import batch
    from ..study.folder_table import cores_in

    result = batch(
        model, cores_in(source), output, settings.changed(landmarks=(), accept_flagged=False), **options
    )
    done = {core: each for core, each in result.cores.items() if not isinstance(each, FinegrainError)}
    return [f"{core}: {note}" for core, each in done.items() for note in each.notes]
