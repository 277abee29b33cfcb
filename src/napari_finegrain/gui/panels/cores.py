"""The Study dock: analyse a folder, a table or a microarray, and keep its results in view."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from magicgui.widgets import CheckBox
from qtpy.QtWidgets import QWidget

from ...core.errors import FinegrainError
from ...core.progress import Progress
from ...io.atomic import check_writable
from ...session import memory, studies
from ...session.controller import Controller
from ...session.tasks import Work
from ...store.names import REPORT, is_study
from ..background import window_tasks
from ..widgets import (
    NOTE,
    ProgressRow,
    Text,
    ask_path,
    button,
    column,
    menu_button,
    open_page,
    row,
    scan_patterns,
)
from .cores_list import CoresList
from .gallery import Gallery
from .study_day import StudyDay

RESULTS = "finegrain-results"
_MOST_NOTES = 3


class CoresPanel(QWidget):
    def __init__(self, viewer: Any, controller: Controller) -> None:
        super().__init__()
        self._controller = controller
        self._state = controller.state
        self.tasks = window_tasks()
        self._study: studies.ListedStudy | None = None
        self._output: Path | None = None  # of the run that is under way
        self.hint = Text(
            "Choose a folder of scans, a cores table, a microarray's scan, or an earlier study. "
            "Cores are analysed with the model and settings of the Inspect dock."
        )
        self.pending = Text(style=NOTE)
        self.share = CheckBox(
            text="Share one budget across the cores", tooltip="Cores with more to gain get more of it."
        )
        self.cores = CoresList(self._open_entry)
        self.day = StudyDay(viewer, controller, self._run_on_listed)
        self.gallery = Gallery(self, self._open_entry, self._define_measures)
        self.recent = menu_button("Recent", "Studies that were open before", {}, "recent_studies")
        choose = row(
            button("Folder…", partial(self._ask, "folder"), name="choose_folder"),
            button("Table…", partial(self._ask, "file"), name="choose_table"),
            button("Microarray…", self._ask_microarray, "One scan of many cores", "choose_microarray"),
            self.recent,
        )
        tip = (
            "With this study's own model and settings, and whatever you have changed since it was listed. "
            "Every core keeps its marks, rounds and re-scans."
        )
        self._again = button("Run again", self.run_again, tip, "run_again")
        self._of_a_study = row(
            button("Gallery", self._show_gallery, "The cores and the patients' numbers", "show_gallery"),
            button("Report", self._show_report, "With figures and a paragraph of methods", "study_report"),
            self._again,
            button("Add a slide…", self._ask_slide, "Another microarray, into this study", "add_slide"),
        )
        progress = ProgressRow(self.tasks, self._cancel, "cancel_cores")
        widgets = choose, self._of_a_study, self.share.native, progress, self.hint, self.pending
        column(self, *widgets, self.cores, self.day, margin=4).addStretch()
        self.tasks.failed.connect(self._fail)
        controller.settings_chosen.connect(self._choose_settings)
        controller.model_chosen.connect(self._choose_model)
        self._state.on("saves", self._follow_save)
        self._show_next_run()
        for last in self._offer_recent()[:1]:
            self._list(last)

    def open(self, source: Path, output: Path | None = None, details: dict[str, Any] | None = None) -> None:
        """List a study, once any stopped run is finished. Analyse anything else first, into `output`."""
        if is_study(source):
            self._run(partial(studies.finish, source, self._state.device), source)
            return
        output = output or (source if source.is_dir() else source.parent) / RESULTS
        work = partial(studies.run_new, replace(self._state), source, output, self.share.value, details or {})
        self._run(work, output)

    def run_again(self) -> None:
        if self._study is None or not self.day.take_budget():
            return
        study = self._study
        request = study.next_request(share_budget=self.share.value, for_question=self.day.for_question.value)
        self._run_on_listed(
            partial(studies.run_again, study.folder, request, study.chosen_model, self._state.device)
        )

    def _run_on_listed(self, work: Work) -> None:
        assert self._study is not None
        self._run(work, self._study.folder)

    def _run(self, work: Work, output: Path) -> None:
        self._controller.say("")
        self._output = output
        memory.remember_study(output)
        self.tasks.cancel()
        self.tasks.run("batch", work, partial(self._finish, output))

    def _finish(self, output: Path, notes: list[str]) -> None:
        more = [f"And {len(notes) - _MOST_NOTES} more."] if len(notes) > _MOST_NOTES else []
        self._controller.say(" ".join([*notes[:_MOST_NOTES], *more]))
        self._list(output)
        if (folder := self._state.folder) and folder.resolve().parent == output.resolve():
            self._controller.open_stack(folder)  # it keeps any unsaved work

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
        if self._output and is_study(self._output):
            self._list(self._output)

    def _ask(self, kind: str) -> None:
        for path in ask_path(self, "Choose the cores", kind, "Tables (*.csv *.xlsx *.tsv *.txt)"):
            try:
                if not is_study(path):
                    check_writable((path if path.is_dir() else path.parent) / RESULTS, folder=True)
                self.open(path)
            except FinegrainError:
                for output in ask_path(
                    self, "That folder is read-only. Choose one for the results", "folder"
                ):
                    self.open(path, output / RESULTS)

    def _ask_microarray(self) -> None:
        for path in ask_path(
            self, "The microarray's scan, or its stained overview", patterns=scan_patterns()
        ):
            self._find_cores(path, None, {})

    def _ask_slide(self) -> None:
        assert self._study is not None
        for path in ask_path(self, "The scan of another slide", patterns=scan_patterns()):
            self._find_cores(path, self._study.folder, self._study.record.options.details)

    def _find_cores(self, path: Path, study: Path | None, details: dict[str, Any]) -> None:
        from ...microarray.finding import find_cores
        from ...microarray.overview import Overview, read_overview
        from .array_editor import ArrayEditor

        def work(progress: Progress) -> tuple[Overview, Any]:
            overview = read_overview(path, details, progress)
            return overview, find_cores(overview.tissue)

        def done(result: tuple[Overview, Any]) -> None:
            def saved(table: Path) -> None:
                if study:
                    self._run(partial(studies.add_slide, study, table, self._state.device), study)
                elif not result[0].is_stain:
                    self.open(table, table.with_name(f"{table.stem}-results"), details)

            ArrayEditor(self, *result, saved, study).show()

        self._controller.say("")
        self._controller.retry = lambda more: self._find_cores(path, study, {**details, **more})
        self.tasks.run("microarray", work, done)

    def _offer_recent(self) -> list[Path]:
        recent = [folder for folder in memory.recent_studies() if is_study(folder)]
        menu = self.recent.menu()
        assert menu is not None
        menu.clear()
        for folder in recent:
            menu.addAction(str(folder).replace("&", "&&"), partial(self.open, folder))
        self.recent.setEnabled(bool(recent))
        return recent

    def _show_report(self) -> None:
        assert self._study is not None
        open_page(self._study.folder / REPORT)

    def _show_gallery(self) -> None:
        assert self._study is not None
        self.gallery.show_study(self._study)
        self.gallery.show()
        self.gallery.raise_()

    def _define_measures(self, typed: str) -> None:
        assert self._study is not None
        folder = self._study.folder
        self._controller.say("")
        self.tasks.run("measures", lambda _: studies.with_measures(folder, typed), self._take_figures)

    def _take_figures(self, renewed: studies.ListedStudy) -> None:
        """What the user has chosen for the next run stays."""
        if self._study and self._study.folder == renewed.folder:
            self._study.record = renewed.record
            self._study.summary = renewed.summary
            self._fill()

    def _list(self, folder: Path) -> None:
        def done(listed: studies.ListedStudy) -> None:
            self._study = listed
            memory.remember_study(folder)
            self._offer_recent()
            self.hint.setText(f"Click a core to open it. The tables are in {folder}")
            self.share.value = listed.record.request.share_budget
            self.day.for_question.value = listed.record.request.for_question
            self._show_next_run()
            self._fill()

        self.tasks.run("list", lambda _: studies.listed(folder), done)

    def _follow_save(self) -> None:
        if (listed := self._study) and listed.holds(self._state.folder):
            self.tasks.run("list", lambda _: studies.listed(listed.folder), self._take_figures)

    def _choose_settings(self, changes: dict[str, Any]) -> None:
        if self._study:
            self._study.choose_settings(changes, self._state.folder)
            self._show_next_run()

    def _choose_model(self, path: Path) -> None:
        if self._study:
            self._study.chosen_model = path
            self._show_next_run()

    def _show_next_run(self) -> None:
        self._of_a_study.setEnabled(self._study is not None)
        changes = [name for name in self._study.chosen if name != "budget"] if self._study else []
        if self._study and self._study.chosen_model:
            changes.append(f"model {self._study.chosen_model.name}")
        self.pending.setText(
            f"Run again will use your {', '.join(changes)} for every core." if changes else ""
        )
        self.day.show_study(self._study)

    def _fill(self) -> None:
        assert self._study is not None
        self.cores.show_study(self._study.summary)
        self.day.plan.setText(self._study.summary.plan_sentence)
        if self.gallery.isVisible():
            self.gallery.show_study(self._study)

    def _open_entry(self, position: int) -> None:
        assert self._study is not None
        core = self._study.summary.cores[position]
        if core.status in ("failed", "missing"):
            self._controller.report(FinegrainError(core.note))
        else:
            self._controller.open_stack(core.folder)
