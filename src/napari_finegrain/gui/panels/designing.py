"""Ways to survey, to choose one from for training."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from qtpy.QtWidgets import QWidget

from ...core.bands import band_names
from ..widgets import Table, Text, column

if TYPE_CHECKING:
    from ...report.protocols import Design, Protocol


class DesignTable(QWidget):
    def __init__(self, choose: Callable[[Protocol], None]) -> None:
        super().__init__()
        self._choose = choose
        self.design: Design | None = None
        self.table = Table(150)
        self.chosen = Text()
        self.notes = Text()
        self.table.setObjectName("protocols")
        self.table.itemSelectionChanged.connect(self._take)
        column(self, self.notes, self.table, self.chosen)
        self.hide()

    def show_design(self, design: Design) -> None:
        self.design = design
        rows = [
            [
                band_names(protocol.bands),
                f"{protocol.pixel_um:.3g}",
                f"{protocol.cost:.2g}" if protocol.cost < 10 else f"{protocol.cost:.0f}",
                round(100 * protocol.f1),
            ]
            for protocol in design.protocols
        ]
        self.table.clearSelection()
        self.table.fill(["Bands", "µm", "Cost %", "F1"], rows)
        self.notes.setText(" ".join(design.sentences))
        self.show()
        self.table.selectRow(design.protocols.index(design.recommended))

    def _take(self) -> None:
        position = self.table.position()
        if self.design and self.table.selectedItems() and position is not None:
            protocol = self.design.protocols[position]
            confusions = "; ".join(protocol.confusions(self.design.classes)) or "no two classes badly"
            self.chosen.setText(f"Training will use the selected row. It confuses: {confusions}.")
            self._choose(protocol)
