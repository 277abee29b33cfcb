"""Step 4: the review folder, with the plan and the report."""

from functools import partial
from pathlib import Path

from magicgui.widgets import CheckBox
from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QWidget

from ...session import memory
from ...session.controller import Controller
from ..widgets import ask_path, button, column, heading, row


class ExportPanel(QWidget):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._state = controller.state
        self._controller = controller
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
        self._saving = row(
            button("Save and export", self._save, tip, "save"),
            button("Save as…", self._save_as, tip, "save_as"),
        )
        column(self, heading("4  Export"), self._saving, self.geojson.native, self._pages)
        controller.state.on("folder", self._follow)
        controller.tasks.changed.connect(self._follow)

    def _save(self) -> None:
        folder = self._state.folder
        if folder is None or not folder.exists():  # it may have been moved
            self._save_as()
        else:
            self._controller.save(folder, geojson=self.geojson.value)

    def _save_as(self) -> None:
        from ...io.files import safe_name

        if case := self._state.case:
            suggestion = (memory.recall("folder") or Path.home()) / f"{safe_name(case.name)} review"
            for folder in ask_path(self, "Name the review folder", "new", suggestion=suggestion):
                self._controller.save(folder, geojson=self.geojson.value)

    def _open(self, name: str) -> None:
        if self._state.folder:
            QDesktopServices.openUrl(QUrl.fromLocalFile(str(self._state.folder.absolute() / name)))

    def _follow(self) -> None:
        # Else the core that is being opened would be saved in the folder of the one on screen.
        self._saving.setEnabled(not self._controller.is_opening)
        self._pages.setEnabled(self._state.folder is not None)
