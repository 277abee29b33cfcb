"""Teaching the model from this core's marks: before and after, and then accepting or discarding it."""

from pathlib import Path

from qtpy.QtWidgets import QWidget

from ...session import memory
from ...session.marker import Marker
from ...session.state import DockState
from ..views import Views
from ..widgets import ACCENT, Table, Text, ask_path, button, column, row, unused_model_file, with_model_suffix

BEFORE_AND_AFTER = "Before and after teaching"


class TeachPanel(QWidget):
    def __init__(self, views: Views, marker: Marker, state: DockState) -> None:
        super().__init__()
        self._views = views
        self._marker = marker
        self._state = state
        self.figures = Table()
        self.words = Text()
        self.figures.setObjectName("taught")
        teach = button(
            "Teach the model", marker.teach, "From the classes that you have set or confirmed", "teach"
        )
        teach.setStyleSheet(f"QPushButton:enabled {{ background: {ACCENT}; color: white; }}")
        self._choices = row(
            button("Accept…", self._ask, "Write it as a new model, and go on with that", "accept_taught"),
            button("Discard", marker.discard, "Your marks stay", "discard_taught"),
        )
        column(self, row(teach, self._choices), self.figures, self.words)
        state.on("trial", self._follow)
        self._follow()

    def _follow(self) -> None:
        trial = self._state.trial
        self._choices.setEnabled(trial is not None)
        self.figures.fill(["The survey", "Before", "After"], trial.taught.rows if trial else [])
        if trial:
            changed = f"It changes the class of {trial.changed:.1%} of this core. {trial.taught.warning}"
            self.words.setText(changed.strip())
            self._views.canvas.remove("finding")
            self._views.show(BEFORE_AND_AFTER)
            self._views.fit()
        else:
            self.words.setText("")
            if self._views.current == BEFORE_AND_AFTER:
                self._views.show("Diagnosis")

    def _ask(self) -> None:
        stem = self._state.model_path.stem.split("-taught")[0] if self._state.model_path else "model"
        suggestion = unused_model_file(memory.recall("folder") or Path.home(), f"{stem}-taught")
        for path in ask_path(self, "Name the taught model", "new", "Models (*.finegrain)", suggestion):
            self._marker.accept(with_model_suffix(path))
