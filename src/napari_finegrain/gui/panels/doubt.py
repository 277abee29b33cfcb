"""The thresholds that decide where the model is unsure."""

from functools import partial

from magicgui.widgets import ComboBox
from qtpy.QtWidgets import QWidget

from ...session.controller import Controller
from ..controls import ThresholdControl
from ..widgets import column, form, heading

_THRESHOLDS = {
    "tau_au": (
        "Unsure above (τ_AU)",
        "Aleatoric uncertainty: 0 is sure of one class, and 1 is torn between all. "
        "Lower it to doubt more tissue, which widens the plan.",
    ),
    "tau_eu": (
        "Unfamiliar above (τ_EU)",
        "Epistemic uncertainty: how far a pixel lies from all the tissue that the model was trained on.",
    ),
    "tau_drue": (
        "Odd above (τ_DRUE)",
        "A second opinion on unfamiliar tissue: "
        "how differently two decoders rebuild the pixel. "
        "Unless it is chosen below, dragging it only lights what lies above it.",
    ),
}
_RULES = [("EU", "eu"), ("DRUE", "drue"), ("either", "either")]


class DoubtPanel(QWidget):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._state = controller.state
        self._controller = controller
        self.controls = {
            name: ThresholdControl(name, title, tip, partial(self._set, name, None))
            for name, (title, tip) in _THRESHOLDS.items()
        }
        for name, control in self.controls.items():
            control.valueChanged.connect(partial(self._set, name))
        self.rule = ComboBox(
            label="Judge unfamiliar by",
            choices=_RULES,
            tooltip="Which score makes a pixel 'Unfamiliar tissue' (UE)",
        )
        self.rule.changed.connect(partial(self._set, "ue_rule"))
        self._form = form(self.rule)
        column(
            self,
            heading("Thresholds"),
            *self.controls.values(),
            self._form.native,
        )
        controller.state.on("snapshot", self._follow)
        controller.state.on("settings", self._follow_settings)

    def _set(self, name: str, value: object) -> None:
        self._controller.change(**{name: value})

    def _follow(self) -> None:
        if (snapshot := self._state.snapshot) is None:
            return
        for name, control in self.controls.items():
            control.set_histogram(snapshot.ranges.histograms[name])
        self._follow_settings()

    def _follow_settings(self) -> None:
        settings = self._state.settings
        snapshot = self._state.snapshot
        for name, control in self.controls.items():
            control.mark_idle(name in settings.idle_thresholds)
            threshold = getattr(settings, name)
            if threshold is not None:
                control.display(threshold)
            elif snapshot:
                control.display(snapshot.ranges.histograms[name].calibrated)
        with self.rule.changed.blocked():
            self.rule.value = settings.ue_rule
