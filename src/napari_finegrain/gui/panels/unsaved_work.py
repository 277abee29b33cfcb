"""The button that lists work which was never saved."""

from functools import partial
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QMenu, QMessageBox, QPushButton

from ...core.errors import FinegrainError
from ...session import unsaved
from ...session.controller import Controller
from ...session.state import INPUTS
from ..widgets import tooltip


class UnsavedButton(QPushButton):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._controller = controller
        self.setObjectName("unsaved")
        self.setStyleSheet("QPushButton { background: #E69F00; color: black; }")
        self.setMenu(QMenu(self))
        tooltip(self, "Reviews that were closed with unsaved work. Saving one removes it from here.")
        controller.state.on((*INPUTS, "saves"), self.refresh)

    def _discard(self, folder: Path) -> None:
        question = QMessageBox(
            QMessageBox.Icon.Question, "Discard", f"Discard the unsaved work on {folder.name}?", parent=self
        )
        question.setTextFormat(Qt.TextFormat.PlainText)
        question.setStandardButtons(QMessageBox.StandardButton.Discard | QMessageBox.StandardButton.Cancel)
        if question.exec() == QMessageBox.StandardButton.Discard:
            try:
                unsaved.KeptCopy(folder).discard()
            except FinegrainError as error:
                self._controller.report(error)
            self.refresh()

    def refresh(self) -> None:
        kept = unsaved.kept()
        menu = self.menu()
        assert menu is not None
        menu.clear()
        for verb, action in (("Open", self._controller.open_stack), ("Discard", self._discard)):
            for folder in kept:
                menu.addAction(f"{verb} {folder.name.replace('&', '&&')}", partial(action, folder))
            menu.addSeparator()
        self.setVisible(bool(kept))
        self.setText(f"Unsaved work ({len(kept)})")
