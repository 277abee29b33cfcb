"""A row for each core of a study."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from magicgui.widgets import ComboBox
from qtpy.QtWidgets import QWidget

from ...core.words import counted
from ...uncertainty.thresholds import Category
from ..widgets import NOTE, Table, Text, column, form

if TYPE_CHECKING:
    from ...report.study_summary import CoreSummary, StudySummary

_DOUBT = "Doubt now, in % of the tissue"
_FLAGGED = "flagged_mm2"


class CoresList(QWidget):
    def __init__(self, open_core: Callable[[int], None]) -> None:
        super().__init__()
        self._open_core = open_core
        self._study: StudySummary | None = None
        self.shown_column = ComboBox(label="Show", choices=self._columns)
        self.shown_column.changed.connect(self._fill)
        self._form = form(self.shown_column)
        self.table = Table(170)
        self.caveats = Text(style=NOTE)
        self.table.setObjectName("cores")
        self.table.setSortingEnabled(True)
        self.table.cellClicked.connect(self._clicked)
        column(self, self._form.native, self.table, self.caveats)

    def show_study(self, study: StudySummary) -> None:
        self._study = study
        self.shown_column.reset_choices()
        self._fill()
        caveats = [study.incomplete_sentence, *study.caveats]
        if study.simulated_cores:
            caveats.insert(
                0, f"The figures of {counted(study.simulated_cores, 'core')} come from simulated re-scans."
            )
        self.caveats.setText(" ".join(filter(None, caveats)))

    def _columns(self, _: object = None) -> list[tuple[str, str]]:
        summaries = self._study.summaries if self._study else []
        classes = dict.fromkeys(name for summary in summaries for name in summary.areas_mm2.reviewed)
        areas = [(f"Area of {name}", f"reviewed_{name}_mm2") for name in classes]
        return [(_DOUBT, _DOUBT), *areas, ("Area of flagged", _FLAGGED)]

    def _fill(self, _: object = None) -> None:
        if self._study is None:
            return
        is_timed = any(summary.minutes is not None for summary in self._study.summaries)
        shows_doubt = self.shown_column.value == _DOUBT
        figures = [category.name for category in Category] if shows_doubt else ["mm²", "% of tissue"]
        header = ["Core", "Status", "Min" if is_timed else "Cost %", *figures]
        rows = [self._cells(core, is_timed) for core in self._study.cores]
        self.table.fill(header, [cells + [""] * (len(header) - len(cells)) for cells in rows])

    def _cells(self, core: CoreSummary, is_timed: bool) -> list[object]:
        summary = core.summary
        if summary is None:
            return [core.title, core.status]
        status = "ALARM" if summary.unfamiliar else core.status.replace("analysed", "")
        cost = (summary.minutes or 0) if is_timed else summary.percent_of_hi
        cells: list[object] = [core.title, status, round(cost, 1)]
        shown = self.shown_column.value
        if shown == _DOUBT:
            return cells + [round(100 * summary.current.fractions[category.name]) for category in Category]
        area: float | None = summary.other_areas_mm2.flagged
        if shown != _FLAGGED:
            area = summary.areas_mm2.reviewed.get(shown.removeprefix("reviewed_").removesuffix("_mm2"))
        if area is None:
            return [*cells, "not known"]
        return [*cells, round(area, 4), round(100 * area / (summary.other_areas_mm2.tissue or 1), 1)]

    def _clicked(self, shown_row: int, _: int) -> None:
        if (position := self.table.position(shown_row)) is not None:
            self._open_core(position)
