"""Step 4: the review folder, with the plan and the report."""

from functools import partial
from pathlib import Path

from magicgui.widgets import CheckBox
from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QWidget

from .. import memory
from ..session import Session
from ..widgets import ask_path, button, column, heading, row


class ExportPanel(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.geojson = CheckBox(
            text="With outlines for QuPath",
            tooltip="The classes and categories as GeoJSON. The plan always is.",
        )
        tip = (
            "One folder with the maps, the plan for the operator, "
            "the report and your marks. It can be opened again, or sent to a colleague."
        )
        self._pages = row(
            button("Report", partial(self._open, "report.html")),
            button("Operator's sheet", partial(self._open, "plan.html")),
        )
        self._pages.setEnabled(False)
        saving = row(
            button("Save and export", self._save, tip, "save"),
            button("Save as…", self._save_as, tip, "save_as"),
        )
        column(self, heading("4  Export"), saving, self.geojson.native, self._pages)
        session.saved.connect(self._follow)
        session.inputs_changed.connect(self._follow)

    def _save(self) -> None:
        folder = self._session.folder
        if folder is None:
            self._save_as()
        else:
            self._session.save(folder, geojson=self.geojson.value)

    def _save_as(self) -> None:
        from ...io.files import safe_name

        if case := self._session.case:
            suggestion = (memory.recall("folder") or Path.home()) / f"{safe_name(case.name)} review"
            for folder in ask_path(self, "Name the review folder", "new", suggestion=suggestion):
                self._session.save(folder, geojson=self.geojson.value)

    def _open(self, name: str) -> None:
        if self._session.folder:
            QDesktopServices.openUrl(QUrl.fromLocalFile(str(self._session.folder.absolute() / name)))

    def _follow(self, *_: object) -> None:
        self._pages.setEnabled(self._session.folder is not None)
