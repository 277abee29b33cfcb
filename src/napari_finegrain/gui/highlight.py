"""Lighting up what a control changes while it moves, and saying so in a line."""

from typing import Any

from qtpy.QtCore import QObject, QTimer, Signal  # type: ignore[attr-defined]

from ..report.sentences import cost_sentence
from ..report.textures import Key
from ..session.changes import Change
from ..session.controller import Controller
from ..session.preview import live_maps
from .views import Views

_FADE_MS = 2500  # The highlight goes out this long after the maps have become exact.


class Highlight(QObject):
    changed = Signal()

    def __init__(self, views: Views, controller: Controller) -> None:
        super().__init__()
        self._views = views
        self._state = controller.state
        self.sentence = ""
        self.keys: list[Key] = []
        self._change: Change | None = None
        self._fader = QTimer(self)
        self._fader.setSingleShot(True)
        self._fader.timeout.connect(self.put_out)
        controller.settings_chosen.connect(self._begin)
        views.layers.previewed.connect(self._light)
        views.layers.updated.connect(self._follow)
        views.display.events.is_bare.connect(self._update_visibility, max_args=0)
        views.display.events.view.connect(self._forget, max_args=0)

    def put_out(self) -> None:
        self._fader.stop()
        self._change = None
        self.keys = []
        self._views.canvas.remove("changed")
        self.changed.emit()

    def _begin(self, changes: dict[str, Any]) -> None:
        snapshot = self._state.snapshot
        names = [name for name in changes if name not in ("landmarks", "round_budgets")]
        if snapshot is None or not names:
            return
        self._fader.stop()
        control = names[0] if len(names) == 1 else ""
        if self._change is None or self._change.control != control:
            self._change = Change(control, snapshot, live_maps(snapshot, snapshot.review.case))

    def _follow(self) -> None:
        snapshot = self._state.snapshot
        assert snapshot is not None
        if self._change and self._change.before.ranges is snapshot.ranges:
            self._light()
        else:
            self._forget()

    def _forget(self) -> None:
        self.sentence = cost_sentence(self._state.snapshot.summary) if self._state.snapshot else ""
        self.put_out()

    def _light(self) -> None:
        change = self._change
        snapshot = self._state.snapshot
        live = self._views.layers.live
        if change is None or snapshot is None or live is None:
            return
        lit = change.lit(live, self._state.settings)
        self._views.canvas.put_map("changed", lit, snapshot.ranges.analysis.survey.grid)
        self._update_visibility()
        self.sentence = change.sentence(live, snapshot, self._state.settings)
        self.keys = list(lit.legend.values())
        if live.is_exact:
            self._fader.start(_FADE_MS)
        self.changed.emit()

    def _update_visibility(self) -> None:
        layer = self._views.canvas.get("changed")
        is_shown = not self._views.display.is_bare
        # napari would slice and draw the layer again even if the value were the same.
        if layer is not None and layer.visible != is_shown:
            layer.visible = is_shown
