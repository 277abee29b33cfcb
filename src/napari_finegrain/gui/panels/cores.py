"""Many cores: analyse a folder or a table, and see a row for each."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from magicgui.widgets import CheckBox, ComboBox, LineEdit
from qtpy.QtWidgets import QWidget

from ...core.errors import FinegrainError
from ...core.progress import Progress
from ...core.words import counted
from ...io.atomic import check_writable
from ...session import batches, memory
from ...session.controller import Controller
from ...session.tasks import Work
from ...store.names import is_batch
from ...uncertainty.thresholds import Category
from ..background import window_tasks
from ..widgets import NOTE, ProgressRow, Table, Text, ask_path, button, column, form, row, scan_patterns
from .gallery import Gallery

RESULTS = "finegrain-results"
_MOST_NOTES = 3
_SHARES = "Doubt now, in % of the tissue"


class CoresPanel(QWidget):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._controller, self._state, self.tasks = controller, controller.state, window_tasks()
        self._batch: batches.ListedBatch | None = None
        self._output: Path | None = None  # of the run that is under way
        self.hint = Text(
            "Choose a folder of scans, a cores table, a microarray's scan, or the results of a batch. "
            "Cores are analysed with the model and settings of the Inspect dock."
        )
        self.pending, self.caveats = Text(style=NOTE), Text(style=NOTE)
        self.share = CheckBox(
            text="Share one budget across the cores", tooltip="Cores with more to gain get more of it."
        )
        self.budget = LineEdit(label="Budget", tooltip="For Run again, such as 2% or 30 min")
        self.budget.native.setObjectName("batch_budget")
        self.budget.native.editingFinished.connect(self._take_budget)
        self.shown_column = ComboBox(label="Show", choices=self._columns)
        self.shown_column.changed.connect(self._fill)
        self._form, self.table = form(self.budget, self.shown_column), Table(330)
        self.table.setObjectName("cores")
        self.table.setSortingEnabled(True)
        self.table.cellClicked.connect(self._open_core)
        tip = (
            "With this batch's own model and settings, and whatever you have changed since it was listed. "
            "Reviews that you have saved are left alone."
        )
        self._again = button("Run again", self.run_again, tip, "run_again")
        choose = row(
            button("Folder…", partial(self._ask, "folder"), name="choose_folder"),
            button("Table…", partial(self._ask, "file"), name="choose_table"),
            button("Microarray…", self._ask_microarray, "One scan of many cores", "choose_microarray"),
        )
        self.gallery = Gallery(self, self._open_entry, self._define_measures)
        self._of_a_batch = row(
            button("Gallery", self._show_gallery, "The cores and the patients' numbers", "show_gallery"),
            button("Re-scans…", self._ask_rescans, "Add one folder for all the cores", "study_rescans"),
            self._again,
        )
        progress = ProgressRow(self.tasks, self._cancel, "cancel_cores")
        widgets = choose, self._of_a_batch, self.share.native, progress, self.hint, self.pending
        column(self, *widgets, self._form.native, self.table, self.caveats, margin=4).addStretch()
        self.tasks.failed.connect(self._fail)
        controller.settings_chosen.connect(self._choose_settings)
        controller.model_chosen.connect(self._choose_model)
        self._state.on("saves", self._follow_save)
        self._show_next_run()
        if (last := memory.recall("batch")) and is_batch(last):
            self._list(last)

    def open(self, source: Path, output: Path | None = None) -> None:
        """A batch's results are listed as they are. Anything else is analysed first, into `output`."""
        if is_batch(source):
            self._list(source)
            return
        output = output or (source if source.is_dir() else source.parent) / RESULTS
        self._run(partial(batches.run_new, replace(self._state), source, output, self.share.value), output)

    def run_again(self) -> None:
        if self._batch is None or not self._take_budget():
            return
        recipe = self._batch.next_run()._replace(share_budget=self.share.value)
        self._run(
            partial(batches.run_again, recipe, self._batch.folder, self._state.device), self._batch.folder
        )

    def _run(self, work: Work, output: Path) -> None:
        self._controller.say("")
        self._output = output
        memory.remember("batch", output)
        self.tasks.cancel()
        self.tasks.run("batch", work, partial(self._finish, output))

    def _finish(self, output: Path, notes: list[str]) -> None:
        more = [f"And {len(notes) - _MOST_NOTES} more."] if len(notes) > _MOST_NOTES else []
        self._controller.say(" ".join([*notes[:_MOST_NOTES], *more]))
        self._list(output)

    def _cancel(self) -> None:
        self.tasks.cancel()
        self._list_what_was_done()

    def _fail(self, kind: str, error: FinegrainError) -> None:
        self._controller.report(error)
        if kind == "measures":
            self.gallery.source.setText(str(error))
        if kind == "batch":
            self._list_what_was_done()

    def _list_what_was_done(self) -> None:
        if self._output and is_batch(self._output):
            self._list(self._output)

    def _ask(self, kind: str) -> None:
        for path in ask_path(self, "Choose the cores", kind, "Tables (*.csv *.xlsx *.tsv *.txt)"):
            try:
                if not is_batch(path):
                    check_writable((path if path.is_dir() else path.parent) / RESULTS, folder=True)
                self.open(path)
            except FinegrainError:
                for output in ask_path(
                    self, "That folder is read-only. Choose one for the results", "folder"
                ):
                    self.open(path, output / RESULTS)

    def _ask_microarray(self) -> None:
        from ...microarray.finding import find_cores
        from ...microarray.overview import Overview, read_overview
        from .array_editor import ArrayEditor

        def work(path: Path, progress: Progress) -> tuple[Overview, Any]:
            overview = read_overview(path, {}, progress)
            return overview, find_cores(overview.tissue)

        def done(result: tuple[Overview, Any]) -> None:
            def saved(table: Path) -> None:
                if not result[0].is_stain:
                    self.open(table, table.with_name(f"{table.stem}-results"))

            ArrayEditor(self, *result, saved).show()

        for path in ask_path(
            self, "The microarray's scan, or its stained overview", patterns=scan_patterns()
        ):
            self.tasks.run("microarray", partial(work, path), done)

    def _ask_rescans(self) -> None:
        for path in ask_path(self, "The folder that came back from the instrument", "folder"):
            assert self._batch is not None
            folder = self._batch.folder
            self._run(partial(batches.add_rescans, folder, path, self._state.device), folder)

    def _show_gallery(self) -> None:
        assert self._batch is not None
        self.gallery.show_batch(self._batch)
        self.gallery.show()
        self.gallery.raise_()

    def _define_measures(self, typed: str) -> None:
        assert self._batch is not None
        folder = self._batch.folder
        self._controller.say("")
        self.tasks.run("measures", lambda _: batches.with_measures(folder, typed), self._take_figures)

    def _take_figures(self, found: batches.ListedBatch) -> None:
        if (batch := self._batch) and batch.folder == found.folder:
            batch.entries, batch.rows, batch.measures = found.entries, found.rows, found.measures
            if batch.recipe and found.recipe:
                batch.recipe = batch.recipe._replace(measures=found.recipe.measures)
            self._fill()

    def _list(self, folder: Path) -> None:
        def done(batch: batches.ListedBatch) -> None:
            self._batch = batch
            memory.remember("batch", folder)
            self.hint.setText(f"Click a core to open it. cohort.csv and measures.csv are in {folder}")
            if batch.recipe:
                self.share.value = batch.recipe.share_budget
            self._show_next_run()
            self.shown_column.reset_choices()
            self._fill()

        self.tasks.run("list", lambda _: batches.listed(folder), done)

    def _follow_save(self) -> None:
        batch, saved = self._batch, self._state.folder
        if batch and saved and saved.resolve().parent == batch.folder.resolve():
            self.tasks.run("list", lambda _: batches.listed(batch.folder), self._take_figures)

    def _choose_settings(self, changes: dict[str, Any]) -> None:
        if self._batch:
            self._batch.choose_settings(changes, self._state.folder)
            self._show_next_run()

    def _choose_model(self, path: Path) -> None:
        if self._batch:
            self._batch.choose_model(path)

    def _show_next_run(self) -> None:
        runnable = self._batch is not None and self._batch.recipe is not None
        self._of_a_batch.setEnabled(self._batch is not None)
        self._again.setEnabled(runnable)
        changes = [name for name in self._batch.chosen if name != "budget"] if self._batch else []
        self.pending.setText(
            f"Run again will use your {', '.join(changes)} for every core." if changes else ""
        )
        self.budget.enabled = runnable
        self.budget.value = str(self._batch.budget) if self._batch and runnable else ""

    def _take_budget(self) -> bool:
        """Whether the batch can be run with what is typed."""
        if self._batch is None or self._batch.recipe is None:
            return False
        try:
            self._batch.choose_budget(self.budget.value)
        except FinegrainError as error:
            self._controller.report(error)
            return False
        return True

    @property
    def _rows(self) -> list[dict[str, Any]]:
        return self._batch.rows if self._batch else []

    def _columns(self, _: object = None) -> list[tuple[str, str]]:
        names = dict.fromkeys(name for each in self._rows for name in each if name.startswith("reviewed_"))
        names["flagged_mm2"] = None
        return [
            (_SHARES, _SHARES),
            *((f"Area of {name.removeprefix('reviewed_').removesuffix('_mm2')}", name) for name in names),
        ]

    def _fill(self, _: object = None) -> None:
        chosen = self.shown_column.value
        header = [c.name for c in Category] if chosen == _SHARES else ["mm²", "% of tissue"]

        cost, unit = (
            ("minutes", "Min") if any("minutes" in own for own in self._rows) else ("percent_of_hi", "Cost %")
        )

        def cells(own: dict[str, Any]) -> list[object]:
            if own["status"] in ("failed", "missing"):
                return [own["core"], own["status"], *[""] * (len(header) + 1)]
            flag = "ALARM" if own["unfamiliar"] else own["status"].replace("analysed", "")
            if chosen == _SHARES:
                return [
                    own["core"],
                    flag,
                    round(own.get(cost, 0), 1),
                    *(round(100 * own[f"current_{name}"]) for name in header),
                ]
            if (area := own.get(chosen, "")) == "":
                return [own["core"], flag, round(own.get(cost, 0), 1), "not known", ""]
            return [
                own["core"],
                flag,
                round(own.get(cost, 0), 1),
                round(area, 4),
                round(100 * area / (own["tissue_mm2"] or 1), 1),
            ]

        self.table.fill(["Core", "Status", unit, *header], [cells(own) for own in self._rows])
        caveats = list(dict.fromkeys(own.get("model_caveats", "") for own in self._rows))
        if simulated := sum(own.get("fused_from") == "simulated re-scans" for own in self._rows):
            caveats.insert(0, f"The figures of {counted(simulated, 'core')} come from simulated re-scans.")
        self.caveats.setText(" ".join(filter(None, caveats)))
        if self._batch and self.gallery.isVisible():
            self.gallery.show_batch(self._batch)

    def _open_core(self, shown_row: int, _: int) -> None:
        if (position := self.table.position(shown_row)) is not None:
            self._open_entry(position)

    def _open_entry(self, position: int) -> None:
        assert self._batch is not None
        if self._rows[position]["status"] in ("failed", "missing"):
            self._controller.report(FinegrainError(self._rows[position]["note"]))
        else:
            self._controller.open_stack(self._batch.folder / self._batch.entries[position].folder)
