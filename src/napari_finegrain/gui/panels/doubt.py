"""Step 2: what the survey shows, where it is unsure, and the thresholds that decide that."""

from functools import partial
from typing import Any

from magicgui.widgets import ComboBox
from qtpy.QtWidgets import QWidget

from ...session.controller import Controller
from ...uncertainty.thresholds import Category
from ..controls import ThresholdControl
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


def _area(mm2: float | None) -> str:
    return "not known" if mm2 is None else f"{mm2:.4f}"


class DoubtPanel(QWidget):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._state = controller.state
        self._controller = controller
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
        controller.state.on("snapshot", self._follow)
        controller.state.on("settings", self._follow_settings)

    def _set(self, name: str, value: object) -> None:
        self._controller.change(**{name: value})

    def _follow(self) -> None:
        if (snapshot := self._state.snapshot) is None:
            return
        summary, classes = snapshot.summary, snapshot.summary["model"]["classes"]
        areas = {"Survey": summary["areas_mm2"]["survey"]}
        fused = "Fused" if summary["fused_from"] == "re-scans" else "Simulated"
        areas |= {fused: summary["areas_mm2"]["fused"]} if summary["fused_from"] or not snapshot.exact else {}
        areas |= {"Reviewed": summary["areas_mm2"]["reviewed"]} if snapshot.review.case.edits.any else {}
        rows = [
            [c["name"], *(_area(each[c["name"]]) if each else "…" for each in areas.values())]
            for c in classes
        ]
        colours = [c["colour"] for c in classes]
        if snapshot.review.set_aside.any():
            from ...alarm.verdict import ALARM_LEGEND, FLAGGED

            meaning, colour = ALARM_LEGEND[FLAGGED]
            rows.append([meaning, *[_area(summary["other_areas_mm2"]["flagged"])] * len(areas)])
            colours.append(colour)
        self.classes.fill(["Diagnosis, mm²", *areas], rows, colours)
        self._fill_categories(summary, fused, pending=not snapshot.exact)
        self.notes.setText(" ".join(snapshot.review.survey_notes))
        self.threshold_note.setText(snapshot.review.sorting.note or "")
        for name, control in self.controls.items():
            control.set_histogram(snapshot.ranges.histograms[name])
        self._follow_settings()

    def _fill_categories(self, summary: dict[str, Any], fused: str, *, pending: bool) -> None:
        now, header, rows = summary["current"], ["Doubt", "mm²", "Share"], []
        for category in Category:
            name, share = (
                f"{category.meaning} ({category.name})",
                f"{summary['fractions'][category.name]:.0%}",
            )
            if pending or now["after"]:
                header = ["Doubt", "Survey", fused]
                rows.append([name, share, "…" if pending else f"{now['fractions'][category.name]:.0%}"])
            else:
                rows.append([name, f"{summary['category_areas_mm2'][category.name]:.4f}", share])
        self.categories.fill(header, rows, [category.colour for category in Category])

    def _follow_settings(self) -> None:
        settings, snapshot = self._state.settings, self._state.snapshot
        for name, control in self.controls.items():
            if (value := getattr(settings, name)) is not None or snapshot:
                control.display(
                    snapshot.ranges.histograms[name].calibrated if value is None and snapshot else value
                )
        with self.rule.changed.blocked():
            self.rule.value = settings.ue_rule
