"""Saving the review, and what can then be taken from it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QWidget

from ...core.errors import FinegrainError
from ...io.files import safe_name
from ...session import memory
from ...session.controller import Controller
from ..widgets import ACCENT, ask_path, button, column, menu_button, open_page, row


class ExportPanel(QWidget):
    def __init__(self, controller: Controller, save_figure: Callable[[Path], None]) -> None:
        super().__init__()
        self._state = controller.state
        self._controller = controller
        self._save_figure = save_figure
        tip = (
            "One folder with the maps, the plan for the operator, "
            "the report and your marks. It can be opened again, or sent to a colleague."
        )
        save = button("Save", self._save, tip, "save")
        save.setStyleSheet(f"QPushButton:enabled {{ background: {ACCENT}; color: white; }}")
        actions: dict[str, Callable[[], object]] = {
            "Save as…": self._save_as,
            "Save with outlines for QuPath": partial(self._save, geojson=True),
            "Save this view as a figure…": self._ask_figure,
            "Open the report": partial(self._open, "report.html"),
            "Open the operator's sheet": partial(self._open, "plan.html"),
        }
        self._more = menu_button("Export", "Figures, outlines, the report and the sheet", actions, "export")
        column(self, row(save, self._more))
        controller.state.on(("folder", "snapshot"), self._follow)
        controller.tasks.changed.connect(self._follow)
        self._follow()

    def _save(self, *, geojson: bool = False) -> None:
        folder = self._state.folder
        if folder is None or not folder.exists():  # The folder may have been moved.
            self._save_as(geojson=geojson)
        else:
            self._controller.save(folder, geojson=geojson)

    def _suggestion(self, ending: str) -> Path:
        name = safe_name(self._state.case.name) if self._state.case else "core"
        return (memory.recall("folder") or Path.home()) / f"{name}{ending}"

    def _save_as(self, *, geojson: bool = False) -> None:
        for folder in ask_path(self, "Name the review folder", "new", suggestion=self._suggestion(" review")):
            self._controller.save(folder, geojson=geojson)

    def _ask_figure(self) -> None:
        suggestion = self._suggestion(".png")
        for path in ask_path(self, "Name the figure", "new", "Figures (*.png *.pdf)", suggestion):
            try:
                self._save_figure(path if path.suffix else path.with_suffix(".png"))
            except FinegrainError as error:
                self._controller.report(error)

    def _open(self, name: str) -> None:
        if self._state.folder:
            open_page(self._state.folder / name)
        else:
            self._controller.say("Save the review first: that writes the report and the sheet.")

    def _follow(self) -> None:
        # A core that is still being opened would be saved in the folder of the one on screen.
        self.setEnabled(self._state.snapshot is not None and not self._controller.is_opening)
