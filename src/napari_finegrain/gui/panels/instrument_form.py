"""A short form that makes an instrument profile."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from magicgui.widgets import ComboBox, FloatSpinBox, LineEdit
from pydantic import ValidationError
from qtpy.QtWidgets import QDialog, QDoubleSpinBox, QGridLayout, QLineEdit, QWidget

from ...core.bands import band_names, parse_bands
from ...core.errors import FinegrainError, complaints
from ...io.instrument_file import write_instrument
from ...scan.instrument import Instrument
from ...session import memory
from ..widgets import PROBLEM, Text, ask_path, button, column, form, heading, row

_MIN_ROWS = 4


class _Column(NamedTuple):
    title: str
    unit: str
    decimals: int


_COLUMNS = {
    "pixel": _Column("Pixel", "µm", 3),
    "frame": _Column("Frame's side", "µm", 1),
    "frame_time": _Column("One frame", "s", 3),
    "setup_time": _Column("Changing to it", "s", 1),
}


class InstrumentForm(QDialog):
    def __init__(
        self,
        parent: QWidget,
        start: Instrument | None,
        pixels_um: Sequence[float],
        check: Callable[[Instrument], None],
        use: Callable[[Path], None],
    ) -> None:
        """Start from a profile, or else from the model's pixel sizes. `check` may refuse the result."""
        super().__init__(parent)
        self.setWindowTitle("Describe your instrument")
        self._check = check
        self._use = use
        self._start = start
        self.name = LineEdit(label="Name", value=start.name if start else "My instrument")
        self.kind = ComboBox(
            label="Bands",
            choices=[("Each takes its own time (laser)", True), ("All come at once (FTIR)", False)],
            value=start.bands_cost_time if start else True,
        )
        self.move_time = FloatSpinBox(
            label="One stage move (s)", value=60 * start.move_time if start else 1, max=3600, step=0.1
        )
        self.stage_x = ComboBox(
            label="Stage x rises to the", choices=["right", "left"], value=start.stage_x if start else "right"
        )
        self.stage_y = ComboBox(
            label="Stage y rises", choices=["down", "up"], value=start.stage_y if start else "down"
        )
        self._form = form(self.name, self.kind, self.move_time, self.stage_x, self.stage_y)
        self.problem = Text(style=PROBLEM)
        table = QWidget()
        self._grid = QGridLayout(table)
        self._grid.setContentsMargins(0, 0, 0, 0)
        titles = [setting.title for setting in _COLUMNS.values()]
        titles.append("Bands (empty: all)")
        for position, title in enumerate(titles):
            self._grid.addWidget(Text(title), 0, position)
        self.numbers: list[dict[str, QDoubleSpinBox]] = []
        self.bands: list[QLineEdit] = []
        if start:
            for mode in start.modes:
                # A profile's times are in minutes, and the form's are in seconds.
                values = [mode.pixel, mode.frame, 60 * mode.frame_time, 60 * mode.setup_time]
                self._add_row(values, band_names(mode.bands or ()))
        else:
            for pixel_um in pixels_um:
                self._add_row([pixel_um, 0, 0, 0])
        for _ in range(max(1, _MIN_ROWS - len(self.numbers))):
            self._add_row([0, 0, 0, 0])
        column(
            self,
            self._form.native,
            heading("Ways to scan"),
            Text(
                "Leave a row's frame and time at 0 to skip it. On a laser, give a frame's time for one band."
            ),
            table,
            self.problem,
            row(button("Cancel", self.reject), button("Save and use…", self._save, name="save_profile")),
            margin=10,
        )

    def instrument(self) -> Instrument:
        modes: list[dict[str, Any]] = []
        for number, (boxes, bands) in enumerate(zip(self.numbers, self.bands, strict=True), start=1):
            if not boxes["frame"].value() and not boxes["frame_time"].value():
                continue
            for name, box in boxes.items():
                if name != "setup_time" and not box.value():
                    raise FinegrainError(f"Row {number} needs a value under '{_COLUMNS[name].title}'.")
            mode = {name: f"{box.value():f} {_COLUMNS[name].unit}" for name, box in boxes.items()}
            modes.append(mode | {"name": f"row {number}", "bands": parse_bands(bands.text()) or None})
        if not modes:
            raise FinegrainError("Give the frame and its time for at least one way to scan.")
        content = {
            "name": self.name.value.strip() or "My instrument",
            "bands_cost_time": self.kind.value,
            "move_time": f"{self.move_time.value:f} s",
            "stage_x": self.stage_x.value,
            "stage_y": self.stage_y.value,
            "modes": modes,
            "rescan_orientation": self._start.rescan_orientation if self._start else "as-stored",
        }
        try:
            return Instrument.model_validate(content)
        except ValidationError as error:
            raise FinegrainError(complaints(error)) from error

    def _add_row(self, values: Sequence[float], bands: str = "") -> None:
        boxes: dict[str, QDoubleSpinBox] = {}
        self.numbers.append(boxes)
        grid_row = len(self.numbers)  # Row 0 holds the titles.
        for position, (name, value) in enumerate(zip(_COLUMNS, values, strict=True)):
            box = QDoubleSpinBox()
            box.setDecimals(_COLUMNS[name].decimals)
            box.setRange(0, 1e5)
            box.setSuffix(f" {_COLUMNS[name].unit}")
            box.setButtonSymbols(QDoubleSpinBox.ButtonSymbols.NoButtons)
            box.setValue(value)
            boxes[name] = box
            self._grid.addWidget(box, grid_row, position)
        bands_field = QLineEdit(bands)
        self.bands.append(bands_field)
        self._grid.addWidget(bands_field, grid_row, len(_COLUMNS))

    def _save(self) -> None:
        try:
            instrument = self.instrument()
            self._check(instrument)
            suggestion = (memory.recall("folder") or Path.home()) / "instrument.toml"
            for chosen in ask_path(self, "Save the profile", "new", "Profiles (*.toml)", suggestion):
                path = chosen if chosen.suffix == ".toml" else chosen.with_name(f"{chosen.name}.toml")
                write_instrument(path, instrument)
                self._use(path)
                self.accept()
        except FinegrainError as error:
            self.problem.setText(str(error))
