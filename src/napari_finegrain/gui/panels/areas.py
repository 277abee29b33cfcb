"""The core in numbers: each class's area, the doubt that is left, and the agreement with an annotation."""

from qtpy.QtWidgets import QWidget

from ...report.sentences import conclusion_sentences
from ...report.summary import Areas, Summary
from ...session.controller import Controller
from ...uncertainty.thresholds import Category
from ..widgets import Table, Text, column


def _area(mm2: float | None) -> str:
    return "not known" if mm2 is None else f"{mm2:.4f}"


class AreasPanel(QWidget):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._state = controller.state
        self.conclusion = Text()
        self.notes = Text()
        self.classes = Table()
        self.categories = Table()
        self.conclusion.setObjectName("conclusion")
        self.classes.setObjectName("class_legend")
        self.categories.setObjectName("category_legend")
        column(self, self.classes, self.categories, self.conclusion, self.notes, margin=4).addStretch()
        controller.state.on("snapshot", self._follow)
        self._follow()

    def _follow(self) -> None:
        snapshot = self._state.snapshot
        if snapshot is None:
            return
        summary = snapshot.summary
        classes = snapshot.summary.model.classes
        areas: dict[str, Areas | None] = {"Survey": summary.areas_mm2.survey}
        fused_heading = "Fused" if summary.fused_from == "re-scans" else "Simulated"
        if summary.fused_from or not snapshot.exact:
            areas[fused_heading] = summary.areas_mm2.fused
        if snapshot.review.case.marks.any:
            areas["Reviewed"] = summary.areas_mm2.reviewed
        rows = [
            [entry.name, *(_area(by_class[entry.name]) if by_class else "…" for by_class in areas.values())]
            for entry in classes
        ]
        colours = [entry.colour for entry in classes]
        if snapshot.review.set_aside.any():
            from ...alarm.verdict import ALARM_LEGEND, FLAGGED

            meaning, colour = ALARM_LEGEND[FLAGGED]
            flagged = _area(summary.other_areas_mm2.flagged)
            rows.append([meaning] + [flagged] * len(areas))
            colours.append(colour)
        self.classes.fill(["Diagnosis, mm²", *areas], rows, colours)
        self._fill_categories(summary, fused_heading, pending=not snapshot.exact)
        self.conclusion.setText("\n\n".join(conclusion_sentences(summary)) if snapshot.exact else "")
        self.notes.setText(" ".join(snapshot.review.survey_notes))

    def _fill_categories(self, summary: Summary, fused_heading: str, *, pending: bool) -> None:
        now = summary.current
        header = ["Doubt", "mm²", "Share"]
        rows = []
        for category in Category:
            name = category.meaning
            share = f"{summary.fractions[category.name]:.0%}"
            if pending or now.after:
                header = ["Doubt", "Survey", fused_heading]
                rows.append([name, share, "…" if pending else f"{now.fractions[category.name]:.0%}"])
            else:
                rows.append([name, f"{summary.category_areas_mm2[category.name]:.4f}", share])
        self.categories.fill(header, rows, [category.colour for category in Category])
