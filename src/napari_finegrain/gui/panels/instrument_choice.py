"""Choosing an instrument: an example, a profile's file, or a new one from the form."""

from collections.abc import Callable
from pathlib import Path

from magicgui.widgets import ComboBox
from qtpy.QtWidgets import QWidget

from ...core.errors import FinegrainError
from ...io.instrument_file import EXAMPLES, read_instrument
from ...scan.instrument import Instrument
from ...session import memory
from ...session.controller import Controller
from ..widgets import ask_path
from .instrument_form import InstrumentForm

_OPEN = "Open a profile…"
_NEW = "Describe your instrument…"
_IN_USE = "own"


class InstrumentChoice:
    def __init__(
        self, parent: QWidget, controller: Controller, chosen: Callable[[Instrument | None], None]
    ) -> None:
        self._parent = parent
        self._controller = controller
        self._chosen = chosen
        self._shown: Instrument | None = None
        self.form: InstrumentForm | None = None
        self.box = ComboBox(
            label="Instrument",
            choices=self._choices,
            tooltip="With a profile, the budget is in minutes and regions are whole frames.",
        )
        self.box.changed.connect(self._choose)

    def show(self, instrument: Instrument | None) -> None:
        self._shown = instrument
        with self.box.changed.blocked():
            self.box.reset_choices()
            self.box.value = _IN_USE if instrument else ""

    def use(self, path: Path | None) -> None:
        try:
            instrument = read_instrument(path) if path else None
            if instrument:
                self._check(instrument)
        except FinegrainError as error:
            self._controller.report(error)
            return
        memory.remember("instrument", path)
        self._chosen(instrument)

    def _choices(self, _: object = None) -> list[tuple[str, str]]:
        in_use = [(f"{self._shown.name} (in use)", _IN_USE)] if self._shown else []
        examples = [(f"Example: {name}", str(path)) for name, path in EXAMPLES.items()]
        return [("None", ""), *in_use, *examples, (_NEW, _NEW), (_OPEN, _OPEN)]

    def _choose(self, choice: str) -> None:
        if choice == _OPEN:
            for path in ask_path(self._parent, "Open an instrument profile", patterns="Profiles (*.toml)"):
                self.use(path)
        elif choice == _NEW:
            self._describe()
        elif choice != _IN_USE:
            self.use(Path(choice) if choice else None)
        self.show(self._shown)

    def _describe(self) -> None:
        model = self._controller.state.model
        pixels_um = sorted({mode.pixel_um for mode in model.modes}, reverse=True) if model else []
        start = self._shown
        if start is not None and start.example:
            start = None  # An example's times must not pass for real ones.
        self.form = InstrumentForm(self._parent, start, pixels_um, self._check, self.use)
        self.form.open()

    def _check(self, instrument: Instrument) -> None:
        if model := self._controller.state.model:
            from ...planning.offers import check_instrument

            check_instrument(model, instrument)
