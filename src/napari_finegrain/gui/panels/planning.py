"""The budget, and the plan that it buys."""

from functools import partial
from typing import TYPE_CHECKING, Any

from magicgui.widgets import ComboBox, FloatSpinBox, SpinBox
from qtpy.QtWidgets import QWidget
from superqt import QCollapsible

from ...planning.settings import MOST_ROUNDS, Budget
from ...report.sentences import cost_sentence, forecast_sentence
from ...scan.instrument import Instrument
from ...session import memory
from ...session.controller import Controller
from ..controls import BudgetControl
from ..widgets import NOTE, Table, Text, button, column, form, heading, shrinkable
from .instrument_choice import InstrumentChoice

if TYPE_CHECKING:
    from ...review.reviewer import Review

_POLICIES = [
    ("Best value (gain)", "gain"),
    ("Resolvable doubt (uar)", "uar"),
    ("Most doubt (max-au)", "max-au"),
    ("At random (random)", "random"),
]
_FIRST_TIMED_PERCENT = 25  # set-up alone can take more than the usual budget


class PlanPanel(QWidget):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._state = controller.state
        self._controller = controller
        self.budget = BudgetControl()
        self.modes = Table()
        self.cost = Text()
        self.forecast = Text()
        self.cost.setObjectName("cost")
        self.advice = Text(style=NOTE)
        self._names: list[str] = []
        self._uniform = button("", self._toggle_uniform, name="use_uniform")
        self._uniform.hide()
        self.round = Text()
        self.round.setObjectName("round")
        self._next = button("", self._toggle_next_round, name="toggle_round")
        self._next.hide()
        self.policy = ComboBox(
            label="Choose by",
            choices=_POLICIES,
            tooltip="gain picks regions and their modes. The other three are the paper's, and scan at HI.",
        )
        self.instrument = InstrumentChoice(self, controller, self._use_instrument)
        self.tile = FloatSpinBox(
            label="Tile side (µm)",
            min=0,
            max=1e5,
            step=10,
            tooltip="Automatic is a few large regions for gain, and else 3 survey pixels. "
            "An instrument's frames replace tiles.",
        )
        self.rounds = SpinBox(
            label="Rounds",
            value=1,
            min=1,
            max=MOST_ROUNDS,
            tooltip="The one budget is spread over them, and each goes where the last left doubt.",
        )
        self.rounds.native.setObjectName("rounds")
        self.policy.native.setObjectName("policy")
        self.tile.native.setKeyboardTracking(False)
        self.tile.native.setSpecialValueText("Automatic")
        self._form = form(self.rounds, self.policy, self.instrument.box)
        self._weights = form()
        self._tile_form = form(self.tile)
        self._more = QCollapsible("Tile size and class weights")
        self._more.addWidget(self._tile_form.native)
        self._more.addWidget(self._weights.native)
        column(
            self,
            heading("Plan"),
            self.budget,
            self._form.native,
            self._more,  # all that follows changes in height, and so comes last
            self.modes,
            self.cost,
            self.forecast,
            self.round,
            self._next,
            self.advice,
            self._uniform,
        )
        self.budget.valueChanged.connect(self._set_budget)
        self.policy.changed.connect(lambda policy: controller.change(policy=policy, uniform=None))
        self.rounds.changed.connect(lambda rounds: controller.change(rounds=rounds))
        self.tile.changed.connect(lambda side: controller.change(tile_um=side or None))
        controller.state.on("snapshot", self._follow)
        controller.state.on("settings", self._follow_settings)
        if remembered := memory.recall("instrument"):
            self.instrument.use(remembered)
        self._follow_settings()

    def _use_instrument(self, instrument: Instrument | None) -> None:
        percent = max(self.budget.value(), _FIRST_TIMED_PERCENT if instrument else 0)
        self._controller.change(instrument=instrument, budget=Budget(amount=percent, unit="%"), uniform=None)

    def _full_minutes(self) -> float | None:
        """Return the minutes of a full HI scan, or None if the plan is not timed on an instrument."""
        snapshot = self._state.snapshot
        if snapshot is None or not self._state.settings.instrument:
            return None
        cost_model = snapshot.review.planner.cost_model
        return cost_model.full if cost_model.timed else None

    def _set_budget(self, percent: float) -> None:
        full_minutes = self._full_minutes()
        if full_minutes is None:
            budget = Budget(amount=percent, unit="%")
        else:
            budget = Budget(amount=percent / 100 * full_minutes, unit="min")
        self._controller.change(budget=budget)

    def _toggle_uniform(self) -> None:
        if snapshot := self._state.snapshot:
            better_mode = snapshot.summary.forecast.better_uniform_mode
            self._controller.change(uniform=None if self._state.settings.uniform else better_mode)

    def _toggle_next_round(self) -> None:
        if case := self._state.case:
            self._controller.ask_for_next_round(case.plan_is_frozen)

    def _say_which_round(self, review: Review) -> None:
        handed_out = [earlier.last_sheet_number for earlier in review.case.rounds if len(earlier.regions)]
        self._next.setVisible(bool(handed_out))
        self._next.setText("Plan the next round" if review.case.plan_is_frozen else "Back to the saved plan")
        if not handed_out:
            self.round.setText("")
        elif review.is_handed_out:
            self.round.setText(f"Round {handed_out[-1]} has been handed out.")
        else:
            self.round.setText(
                f"This is a draft of round {review.round.sheet_number}, and saving hands it out. "
                f"Round {handed_out[-1]} stays valid."
            )

    def _weigh(self, name: str, weight: float) -> None:
        weights = self._state.settings.class_weights | {name: weight}
        self._controller.change(
            class_weights={name: weight for name, weight in weights.items() if weight != 1}
        )

    def _follow(self) -> None:
        snapshot = self._state.snapshot
        if snapshot is None:
            return
        review = snapshot.review
        uniform = review.case.settings.uniform
        self._fill_modes(review)
        self._say_which_round(review)
        self.cost.setText(cost_sentence(snapshot.summary))
        self.forecast.setText(forecast_sentence(snapshot.summary))
        notes = [review.sorting.note, *review.plan_notes, review.forecast.advice]
        self.advice.setText(" ".join(note for note in notes if note))
        self._uniform.setVisible(bool(uniform or review.forecast.advice))
        self._uniform.setText("Back to the targeted plan" if uniform else "Scan everything that way")
        self.budget.set_forecast(review.forecast, self._full_minutes())
        names = [entry.name for entry in review.case.analysis.model.classes]
        if names != self._names:
            self._make_weight_fields(names)
        self._follow_settings()

    def _fill_modes(self, review: Review) -> None:
        from ...planning.plan_legend import plan_legend

        legend = plan_legend(review.case.analysis, review.plan)
        cost_model = review.planner.cost_model
        first = review.round.sheet_number
        last = review.round.last_sheet_number
        rows = []
        for entry in legend:
            label = f"{first + entry.later}. {entry.label}" if last > first else entry.label
            cost = f"{entry.minutes:.1f}" if cost_model.timed else f"{cost_model.percent(entry.cost):.2g}"
            rows.append([label, cost])
        title = f"Plan, rounds {first} to {last}" if last > first else f"Plan, round {first}"
        unit = "Minutes" if cost_model.timed else "% of full"
        self.modes.fill([title, unit], rows, [entry.colour for entry in legend])

    def _make_weight_fields(self, names: list[str]) -> None:
        self._names = names
        self._weights.clear()
        for index, name in enumerate(names):
            field = FloatSpinBox(
                name=f"weight{index}",
                # A zero-width space stops Qt from reading the name as HTML.
                label=name.replace("<", "<\u200b")[:24],
                value=1,
                min=0,
                max=100,
                step=0.5,
                tooltip="A mistake about this class counts this many times.",
            )
            field.changed.connect(partial(self._weigh, name))
            shrinkable(field.native)
            self._weights.append(field)

    def _follow_settings(self) -> None:
        settings = self._state.settings
        full_minutes = self._full_minutes()
        if settings.budget.unit == "%":
            self.budget.display(settings.budget.amount)
        elif full_minutes:
            self.budget.display(settings.budget.amount * (100 / full_minutes))
        values: list[tuple[Any, object]] = [
            (self.policy, settings.policy),
            (self.rounds, settings.rounds),
            (self.tile, settings.tile_um or 0),
        ]
        values += [
            (field, settings.class_weights.get(name, 1))
            for name, field in zip(self._names, self._weights, strict=True)
        ]
        self.instrument.show(settings.instrument)
        for field, value in values:
            if field.value != value:
                with field.changed.blocked():
                    field.value = value
