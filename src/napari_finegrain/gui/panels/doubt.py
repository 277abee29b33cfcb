"""Step 2: what the survey shows, where it is unsure, and the thresholds that decide that."""

from functools import partial

from magicgui.widgets import ComboBox
from qtpy.QtWidgets import QWidget

from ...uncertainty.thresholds import Category
from ..controls import ThresholdControl
from ..session import Session
from ..widgets import NOTE, Table, Text, column, form, heading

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
        "how differently two decoders rebuild the pixel. It counts only if chosen below.",
    ),
}
_RULES = [("EU", "eu"), ("DRUE", "drue"), ("either", "either")]


class DoubtPanel(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.notes, self.classes, self.categories = Text(style=NOTE), Table(), Table()
        self.threshold_note = Text(style=NOTE)
        self.classes.setObjectName("class_legend")
        self.categories.setObjectName("category_legend")
        self.controls = {
            name: ThresholdControl(name, *words, partial(self._set, name, None))
            for name, words in _THRESHOLDS.items()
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
            heading("2  Review"),
            self.notes,
            self.classes,
            self.categories,
            *self.controls.values(),
            self._form.native,
            self.threshold_note,  # below the thresholds, so that they stay put during a drag
        )
        session.snapshot_changed.connect(self._follow)
        session.settings_changed.connect(self._follow_settings)

    def _set(self, name: str, value: object) -> None:
        self._session.change(**{name: value})

    def _follow(self) -> None:
        if (snapshot := self._session.snapshot) is None:
            return
        summary, classes = snapshot.summary, snapshot.summary["model"]["classes"]
        areas = {"Survey": summary["areas_mm2"]["survey"]}
        areas |= (
            {"Fused": summary["areas_mm2"]["fused"]} if summary["fused_from"] or not snapshot.exact else {}
        )
        areas |= {"Reviewed": summary["areas_mm2"]["reviewed"]} if snapshot.review.case.edits.any else {}
        rows = [
            [c["name"], *(f"{each[c['name']]:.4f}" if each else "…" for each in areas.values())]
            for c in classes
        ]
        self.classes.fill(["Diagnosis, mm²", *areas], rows, [c["colour"] for c in classes])
        rows = [
            [
                f"{c.meaning} ({c.name})",
                f"{summary['category_areas_mm2'][c.name]:.4f}",
                f"{summary['fractions'][c.name]:.0%}",
            ]
            for c in Category
        ]
        self.categories.fill(["Doubt", "mm²", "Share"], rows, [c.colour for c in Category])
        self.notes.setText(" ".join(snapshot.review.survey_notes))
        self.threshold_note.setText(snapshot.review.sorting.note or "")
        for name, control in self.controls.items():
            control.set_histogram(snapshot.ranges.histograms[name])
        self._follow_settings()

    def _follow_settings(self) -> None:
        settings, snapshot = self._session.settings, self._session.snapshot
        for name, control in self.controls.items():
            if (value := getattr(settings, name)) is not None or snapshot:
                control.display(
                    snapshot.ranges.histograms[name].calibrated if value is None and snapshot else value
                )
        with self.rule.changed.blocked():
            self.rule.value = settings.ue_rule
