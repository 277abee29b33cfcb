"""Many cores: analyse a folder or a table, and see a row for each."""

from pathlib import Path
from typing import Any

from magicgui.widgets import CheckBox, ComboBox
from qtpy.QtWidgets import QWidget

from ...core.errors import FinegrainError
from ...core.progress import Progress
from ...uncertainty.thresholds import Category
from .. import jobs
from ..session import Session
from ..tasks import TaskQueue
from ..widgets import ProgressRow, Table, Text, ask_path, button, column, form, row

RESULTS = "finegrain-results"
_SHARES = "Doubt, in % of the tissue"


class CoresPanel(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self.tasks = session, TaskQueue()
        self._source: Path | None = None
        self._folder: Path | None = None
        self._rows: list[dict[str, Any]] = []
        self._entries: list[Any] = []
        self.state = Text(
            "Choose a folder of scans, a cores table, or the results of a batch. "
            "Cores are analysed with the model and settings of the Inspect tab."
        )
        self.share = CheckBox(
            text="Share one budget across the cores", tooltip="Cores with more to gain get more of it."
        )
        self.shown_column = ComboBox(label="Show", choices=self._columns)
        self.shown_column.changed.connect(self._fill)
        self._form, self.table = form(self.shown_column), Table(330)
        self.table.setObjectName("cores")
        self.table.setSortingEnabled(True)
        self.table.cellClicked.connect(self._open_core)
        self._again = button(
            "Run again",
            lambda: self.open(self._source) if self._source else None,
            "With today's settings. Reviews that you have saved are left alone.",
        )
        self._again.setEnabled(False)
        choose = row(
            button("Folder…", lambda: self._ask("folder"), name="choose_folder"),
            button("Table…", lambda: self._ask("file"), name="choose_table"),
            self._again,
        )
        column(
            self,
            choose,
            self.share.native,
            ProgressRow(self.tasks, self.tasks.cancel, "cancel_cores"),
            self.state,
            self._form.native,
            self.table,
            margin=4,
        ).addStretch()
        self.tasks.failed.connect(lambda _, error: session.failed.emit("cores", error))
        session.saved.connect(
            lambda folder: self._list(folder.parent) if self._folder == folder.parent else None
        )

    def open(self, source: Path, output: Path | None = None) -> None:
        """A batch's results are listed as they are. Anything else is analysed first, into `output`."""
        if (source / "batch.json").is_file():
            self._source = None
            self._list(source)
            return
        model = self._session.model
        model_path = self._session.model_path
        settings = self._session.settings
        share = self.share.value
        output = output or (
            self._folder
            if source == self._source and self._folder
            else (source if source.is_dir() else source.parent) / RESULTS
        )

        def work(progress: Progress) -> None:
            from ...study.batch import batch
            from ...study.folder_table import cores_in

            if (chosen := model or (jobs.load_model(model_path) if model_path else None)) is None:
                raise FinegrainError("Choose a model in the Inspect tab first, or train one.")
            batch(
                chosen,
                cores_in(source),
                output,
                settings.changed(landmarks=()),
                share_budget=share,
                progress=progress,
            )

        self._source = source
        self.tasks.cancel()
        self.tasks.add("batch", lambda: work, lambda _: self._list(output))

    def _ask(self, kind: str) -> None:
        from ...io.atomic import check_writable

        for path in ask_path(self, "Choose the cores", kind, "Tables (*.csv *.xlsx *.tsv *.txt)"):
            try:
                if not (path / "batch.json").is_file():
                    check_writable((path if path.is_dir() else path.parent) / RESULTS, folder=True)
                self.open(path)
            except FinegrainError:
                for output in ask_path(
                    self, "That folder is read-only. Choose one for the results", "folder"
                ):
                    self.open(path, output / RESULTS)

    def _list(self, folder: Path) -> None:
        def work(_: Progress) -> tuple[list[Any], list[dict[str, Any]]]:
            from ...study.tables import cohort_rows, read_entries

            entries = read_entries(folder)
            return entries, cohort_rows(folder, entries)

        def done(found: tuple[list[Any], list[dict[str, Any]]]) -> None:
            self._folder, (self._entries, self._rows) = folder, found
            self.state.setText(f"Click a core to open it. cohort.csv and patients.csv are in {folder}")
            self._again.setEnabled(self._source is not None)
            self.shown_column.reset_choices()
            self._fill()

        self.tasks.add("list", lambda: work, done)

    def _columns(self, _: object = None) -> list[tuple[str, str]]:
        names = dict.fromkeys(name for each in self._rows for name in each if name.startswith("reviewed_"))
        return [
            (_SHARES, _SHARES),
            *((f"Area of {name.removeprefix('reviewed_').removesuffix('_mm2')}", name) for name in names),
        ]

    def _fill(self, _: object = None) -> None:
        chosen = self.shown_column.value
        header = [c.name for c in Category] if chosen == _SHARES else ["mm²", "% of tissue"]

        def cells(own: dict[str, Any]) -> list[object]:
            if own["status"] == "failed":
                return [own["core"], "failed", *[""] * (len(header) + 1)]
            flag = "ALARM" if own["unfamiliar"] else own["status"].replace("analysed", "")
            if chosen == _SHARES:
                return [
                    own["core"],
                    flag,
                    round(own["cost"], 1),
                    *(round(100 * own[name]) for name in header),
                ]
            area = own.get(chosen, 0)
            return [
                own["core"],
                flag,
                round(own["cost"], 1),
                round(area, 4),
                round(100 * area / (own["tissue_mm2"] or 1), 1),
            ]

        self.table.fill(["Core", "Alarm", "Cost", *header], [cells(own) for own in self._rows])

    def _open_core(self, shown_row: int, _: int) -> None:
        if (position := self.table.position(shown_row)) is not None and self._folder:
            if self._rows[position]["status"] == "failed":
                self._session.failed.emit("cores", FinegrainError(self._rows[position]["note"]))
            else:
                self._session.open_stack(self._folder / self._entries[position].folder)
