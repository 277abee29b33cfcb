"""A row for each core of a study."""

from collections.abc import Callable
from typing import Any

from magicgui.widgets import ComboBox
from qtpy.QtWidgets import QWidget

from ...core.words import counted
from ...uncertainty.thresholds import Category
from ..widgets import NOTE, Table, Text, column, form

_SHARES = "Doubt now, in % of the tissue"


class CoresList(QWidget):
    def __init__(self, open_core: Callable[[int], None]) -> None:
        super().__init__()
        self._open_core = open_core
        self._rows = list[dict[str, Any]]()
        self.shown_column = ComboBox(label="Show", choices=self._columns)
        self.shown_column.changed.connect(self._fill)
        self._form = form(self.shown_column)
        self.table = Table(170)
        self.caveats = Text(style=NOTE)
        self.table.setObjectName("cores")
        self.table.setSortingEnabled(True)
        self.table.cellClicked.connect(self._clicked)
        column(self, self._form.native, self.table, self.caveats)

    def show_rows(self, rows: list[dict[str, Any]]) -> None:
        """Those of cohort.csv."""
        self._rows = rows
        self.shown_column.reset_choices()
        self._fill()
        caveats = list(dict.fromkeys(own.get("model_caveats", "") for own in rows))
        if simulated := sum(own.get("fused_from") == "simulated re-scans" for own in rows):
            caveats.insert(0, f"The figures of {counted(simulated, 'core')} come from simulated re-scans.")
        self.caveats.setText(" ".join(filter(None, caveats)))

    def _columns(self, _: object = None) -> list[tuple[str, str]]:
        names = dict.fromkeys(name for each in self._rows for name in each if name.startswith("reviewed_"))
        names["flagged_mm2"] = None
        return [
            (_SHARES, _SHARES),
            *((f"Area of {name.removeprefix('reviewed_').removesuffix('_mm2')}", name) for name in names),
        ]

    def _fill(self, _: object = None) -> None:
        chosen = self.shown_column.value
        header = [c.name for c in Category] if chosen == _SHARES else ["mm²", "% of tissue"]
        is_timed = any("minutes" in own for own in self._rows)

        def cells(own: dict[str, Any]) -> list[object]:
            if own["status"] in ("failed", "missing"):
                return [own["core"], own["status"], *[""] * (len(header) + 1)]
            flag = "ALARM" if own["unfamiliar"] else own["status"].replace("analysed", "")
            first = [own["core"], flag, round(own.get("minutes" if is_timed else "percent_of_hi", 0), 1)]
            if chosen == _SHARES:
                return [*first, *(round(100 * own[f"current_{name}"]) for name in header)]
            if (area := own.get(chosen, "")) == "":
                return [*first, "not known", ""]
            return [*first, round(area, 4), round(100 * area / (own["tissue_mm2"] or 1), 1)]

        self.table.fill(
            ["Core", "Status", "Min" if is_timed else "Cost %", *header], [*map(cells, self._rows)]
        )

    def _clicked(self, shown_row: int, _: int) -> None:
        if (position := self.table.position(shown_row)) is not None:
            self._open_core(position)
