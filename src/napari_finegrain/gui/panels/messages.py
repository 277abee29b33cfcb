"""What must be seen whichever tab is open: problems, questions about a file, and the alarm."""

import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from magicgui.widgets import CheckBox, ComboBox, LineEdit
from qtpy.QtWidgets import QWidget

from ...core.bands import parse_bands
from ...core.errors import MissingDetailError
from ...core.orientation import ORIENTATIONS
from ...report.sentences import alarm_sentence
from ...session.controller import Controller
from ..widgets import ALARM, NOTE, PROBLEM, Text, button, column, form, row

if TYPE_CHECKING:
    from ...review.case import Case


class Messages(QWidget):
    def __init__(self, controller: Controller, open_training: Callable[[], None]) -> None:
        super().__init__()
        self._state = controller.state
        self._controller = controller
        self.message = Text(style=PROBLEM)
        self.message.setObjectName("message")
        self.details = form(
            LineEdit(name="pixel_um", label="Pixel size (µm)"),
            LineEdit(
                name="bands", label="Bands, in order", tooltip="Wavenumbers or names: 1080, 1238, 1545, 1655"
            ),
            LineEdit(name="variable", label="Image's name"),
            ComboBox(
                name="signal",
                label="Signal",
                choices=["as the file says", "absorbance", "transmittance", "percent transmittance"],
            ),
            ComboBox(
                name="orientation",
                label="To be",
                choices=[(way.words, name) for name, way in ORIENTATIONS.items()],
            ),
        )
        self._answer = button("Open with these", self._retry, name="use_details")
        self._train = button("Make a model", open_training, name="offer_train")
        self._train.clicked.connect(lambda: controller.say(""))
        self._dismiss = button("Dismiss", lambda: controller.say(""))
        self._buttons = row(self._answer, self._train, self._dismiss)
        column(self, self.message, self.details.native, self._buttons)
        controller.state.on("message", self._follow_message)
        self._say("")

    def _say(self, text: str, style: str = NOTE) -> None:
        self.message.setStyleSheet(style)
        self.message.setText(text)
        for widget in (self.details.native, self._answer, self._train):
            widget.setVisible(False)
        self._buttons.setVisible(bool(text))

    def _follow_message(self) -> None:
        message = self._state.message
        error = message.error
        if error is None:
            self._say(message.text)
            return
        self._say(str(error), PROBLEM)
        self._train.setVisible(message.needs_a_model)
        if isinstance(error, MissingDetailError):
            # The form takes the place of the command line's options, which the message names.
            without_options = re.sub(r" \(--[^)]*\)", "", str(error))
            self._say(without_options, PROBLEM)
            self.details["orientation"].value = error.likely or "as-stored"
            for field in self.details:
                field.visible = field.name in (*error.details, "signal")
            self.details.native.setVisible(True)
            self._answer.setVisible(True)

    def _retry(self) -> None:
        typed = {
            field.name: field.value.strip() for field in self.details if field.visible and field.value.strip()
        }
        details: dict[str, Any] = {name: text for name, text in typed.items() if text != "as the file says"}
        if "bands" in typed:
            details["bands"] = parse_bands(typed["bands"])
        try:
            if "pixel_um" in typed:
                details["pixel_um"] = float(typed["pixel_um"].replace(",", ".").rstrip("µum "))
        except ValueError:
            self.message.setText("The pixel size must be a number of µm, such as 5.5.")
            return
        if self._controller.retry:
            self._controller.retry(details)


class CoreWarnings(QWidget):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._state = controller.state
        self.alarm = Text(style=ALARM)
        self.caveat = Text(style=NOTE)
        self.alarm.setObjectName("alarm")
        self.accept = CheckBox(
            text="I have looked: use the flagged tissue", tooltip="For this core only. The report says so."
        )
        self.accept.native.setObjectName("accept_flagged")
        self.accept.native.hide()
        self.accept.changed.connect(lambda value: controller.change(accept_flagged=value))
        self.stale = Text(style=NOTE)
        self.dispute = Text(style=PROBLEM)
        self.dispute.setObjectName("dispute")
        self._choices = row(
            button(
                "Keep the earlier", partial(controller.settle_dispute, use_later=False), name="keep_earlier"
            ),
            button("Use the later", partial(controller.settle_dispute, use_later=True), name="use_later"),
        )
        self._choices.hide()
        column(self, self.alarm, self.accept.native, self.dispute, self._choices, self.stale, self.caveat)
        controller.state.on("snapshot", self._follow)
        controller.state.on("busy", self._say_what_shows)

    def _say_what_shows(self) -> None:
        case = self._state.case
        if self._state.busy:
            return
        if case is None or self._state.case_is_current:
            self.stale.setText("")
        else:
            self.stale.setText(f"The maps are still those of {case.name}, under the model that made them.")

    def _follow(self) -> None:
        if snapshot := self._state.snapshot:
            self.alarm.setText(alarm_sentence(snapshot.summary))
            model = snapshot.summary.model
            caveats = list(model.caveats)
            if model.simulated:
                caveats = ["Simulated model: not for real tissue.", *caveats[1:]]
            self.caveat.setText(" ".join(caveats))
            self.accept.native.setVisible(bool(snapshot.summary.other_areas_mm2.flagged))
            with self.accept.changed.blocked():
                self.accept.value = self._state.settings.accept_flagged
            self._ask_about_disputes(snapshot.review.case)

    def _ask_about_disputes(self, case: Case) -> None:
        from ...report.summarising import dispute_notes

        notes = dispute_notes(case)
        self.dispute.setText(f"{notes[0]} They are white on the map." if notes else "")
        self._choices.setVisible(bool(notes))
