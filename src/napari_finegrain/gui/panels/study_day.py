"""A study's day at the instrument: one budget, one sheet, one set of landmarks, one returned folder."""

from collections.abc import Callable
from functools import partial
from typing import Any

from magicgui.widgets import CheckBox, LineEdit
from qtpy.QtWidgets import QWidget

from ...core.errors import FinegrainError
from ...scan.instrument import Instrument
from ...scan.stage import Landmark
from ...session import studies
from ...session.controller import Controller
from ...session.tasks import Work
from ...store.names import SHEET
from ..widgets import Text, ask_path, button, column, form, heading, open_page, row
from .instrument_choice import InstrumentChoice
from .slide_landmarks import SlideLandmarks


class StudyDay(QWidget):
    def __init__(self, viewer: Any, controller: Controller, run: Callable[[Work], None]) -> None:
        """`run` does some work on the listed study."""
        super().__init__()
        self._viewer = viewer
        self._controller = controller
        self._state = controller.state
        self._run = run
        self._study: studies.ListedStudy | None = None
        self.instrument = InstrumentChoice(self, controller, self._choose_instrument)
        self.budget = LineEdit(label="Budget", tooltip="Such as 2%, or 30 min with an instrument")
        self.budget.native.setObjectName("batch_budget")
        self.budget.native.editingFinished.connect(self.take_budget)
        self.for_question = CheckBox(
            text="Favour the undecided patients",
            tooltip="By the cut-offs in the gallery. With none, those with the widest intervals.",
        )
        self.for_question.native.setObjectName("for_question")
        self.plan = Text()
        self._form = form(self.instrument.box, self.budget)
        tip = "The budget is shared among all the cores. Your corrections and earlier re-scans count."
        column(
            self,
            heading("Re-scans for the whole slide"),
            self._form.native,
            self.for_question.native,
            row(
                button("Plan a round", self._plan, tip, "plan_study"),
                button("Sheet", self._show_sheet, "For the operator, to print", "study_sheet"),
            ),
            self.plan,
            row(
                button("Landmarks…", self._ask_landmarks, "If the slide was remounted", "study_landmarks"),
                button("Add re-scans…", self._ask_rescans, "One folder for all the cores", "study_rescans"),
            ),
        )

    def show_study(self, listed: studies.ListedStudy | None) -> None:
        self._study = listed
        self.setVisible(listed is not None)
        self.plan.setText(listed.summary.plan_sentence if listed else "")
        self.budget.value = str(listed.budget) if listed else ""
        self.instrument.show(listed.instrument if listed else None)

    def take_budget(self) -> bool:
        """Whether the batch can be run with what is typed."""
        if self._study is None:
            return False
        try:
            self._study.choose_budget(self.budget.value)
        except FinegrainError as error:
            self._controller.report(error)
            return False
        return True

    def _choose_instrument(self, instrument: Instrument | None) -> None:
        if self._study:
            typed = self.budget.value
            self._study.choose_instrument(instrument)
            self.show_study(self._study)
            if instrument:
                self.budget.value = typed

    def _plan(self) -> None:
        if self._study is None or not self.take_budget():
            return
        case = self._state.case
        if case and case.has_unsaved_work and self._study.holds(self._state.folder):
            self._controller.report(
                FinegrainError(f"Save {case.name} first, so that the plan knows your work.")
            )
            return
        study = self._study
        request = study.next_request(for_question=self.for_question.value)
        self._run(partial(studies.plan_round, study.folder, request, study.chosen_model, self._state.device))

    def _show_sheet(self) -> None:
        assert self._study is not None
        open_page(self._study.folder / SHEET)

    def _ask_landmarks(self) -> None:
        assert self._study is not None
        folder = self._study.folder

        def use(landmarks: list[Landmark], slide: str) -> None:
            self._run(partial(studies.remount, folder, landmarks, slide, self._state.device))

        by_slide = {slide.name: slide.landmarks for slide in self._study.record.slides}
        SlideLandmarks(self, self._viewer, self._state, by_slide, use).show()

    def _ask_rescans(self) -> None:
        assert self._study is not None
        for path in ask_path(self, "The folder that came back from the instrument", "folder"):
            self._run(partial(studies.add_rescans, self._study.folder, path, self._state.device))
