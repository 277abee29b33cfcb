"""Training a model in the background, reading its card, and testing it."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyqtgraph as pg
from magicgui.types import FileDialogMode
from magicgui.widgets import ComboBox, FileEdit, FloatSpinBox, LineEdit, SpinBox
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QWidget

from ...core.bands import band_names, parse_bands
from ...core.errors import FinegrainError
from ...core.progress import Progress
from ...session import jobs, memory
from ...session.controller import Controller
from ...training.recipe import TrainOptions
from ..background import window_tasks
from ..brush import Brush
from ..plots import Plot
from ..views import Views
from ..widgets import (
    ACCENT,
    NOTE,
    ProgressRow,
    Table,
    Text,
    ask_path,
    button,
    column,
    form,
    heading,
    open_page,
    row,
    scan_patterns,
    unused_model_file,
    with_model_suffix,
)
from .band_picker import BandPicker
from .designing import DesignTable
from .painting import PaintPanel
from .training_table import TrainingTable

if TYPE_CHECKING:
    from ...model.trained import Model
    from ...report.protocols import Protocol

_SMOOTHING_STEPS = 20  # The curve is a moving mean of the loss over this many steps.


class TrainPanel(QWidget):
    def __init__(self, views: Views, controller: Controller, brush: Brush) -> None:
        super().__init__()
        self._state = controller.state
        self._controller = controller
        self.tasks = window_tasks()
        self._losses: list[tuple[str, float]] = []
        self._started = 0.0
        self._share = 0.0
        self.hi_bands = LineEdit(
            label="HI bands",
            tooltip="Empty for all of the full scan's. Name them when the files hold whole spectra.",
        )
        self.li_bands = LineEdit(
            label="LI bands",
            tooltip="The survey's bands, or best:5 to choose five. Empty takes those of the li files.",
        )
        self.li_pixel = FloatSpinBox(
            label="LI pixel (µm)", min=0, max=1000, step=0.01, tooltip="The survey's pixel size"
        )
        self.preset = ComboBox(
            label="Preset",
            choices=["default", "quick", "paper"],
            tooltip="quick trades some accuracy for time, and paper is Oh's recipe.",
        )
        self.steps = SpinBox(
            label="Steps (0: default)",
            min=0,
            max=100_000,
            step=100,
            tooltip="For each network. The default takes a few minutes in all.",
        )
        self.output = FileEdit(
            label="Model file",
            mode=FileDialogMode.OPTIONAL_FILE,
            filter="*.finegrain",
            value=_unfinished_model() or unused_model_file(memory.recall("folder") or Path.home()),
        )
        self.li_pixel.native.setSpecialValueText("from the li files")
        self.output.choose_btn.text = "…"
        self._form = form(self.hi_bands, self.li_bands, self.li_pixel, self.preset, self.steps, self.output)
        self.painting = PaintPanel(views, controller, brush, lambda: self.cores.guarded(self.train)())
        self.cores = TrainingTable(
            views.canvas.viewer,
            controller,
            self.tasks,
            lambda: self._model_file().with_name(f"{self._model_file().stem}-training"),
            self.painting,
        )
        self.picker = BandPicker(self.hi_bands, self.li_bands)
        self.designs = DesignTable(self._take_survey)
        self.curve = Plot(90, left_axis=True)
        self.state = Text()
        self._line = self.curve.plot(pen=pg.mkPen(ACCENT, width=2))
        self.curve.hide()
        self.scores = Table()
        self.facts = Text()
        self.core_notes = Text(style=NOTE)
        self.scores.setObjectName("model_card")
        guarded = self.cores.guarded
        self._start = button(
            "Train",
            guarded(self.train),
            "The model file is replaced only when training has succeeded.",
            "train",
        )
        column(
            self,
            self.painting,
            heading("Annotated cores"),
            self.cores,
            heading("Training"),
            self._form.native,
            self.picker,
            self.designs,
            row(
                button("Pick bands on a plot", guarded(self._plot_spectra), name="pick_bands"),
                button(
                    "Compare surveys",
                    guarded(self._design),
                    "What each choice of bands and pixel size costs, and reaches on held-out patients",
                    "design",
                ),
            ),
            self._start,
            self.state,
            self.curve,
            heading("Model card"),
            self.scores,
            self.core_notes,
            self.facts,
            row(
                button(
                    "Evaluate…",
                    guarded(self._ask_evaluation),
                    "Both papers' experiments, on a table of labelled cores from other patients",
                    "evaluate",
                ),
                button(
                    "Recalibrate…",
                    guarded(self._ask_recalibration),
                    "For a new slide: choose a few of its surveys "
                    "that you have checked. The result is a new model.",
                    "recalibrate",
                ),
            ),
            margin=4,
        ).addStretch()
        self.footer = ProgressRow(self.tasks, self.tasks.cancel, "cancel_training")
        self._ticker = QTimer(self)
        self._ticker.timeout.connect(self._draw)
        self.tasks.progressed.connect(lambda share, _: setattr(self, "_share", share))
        self.tasks.changed.connect(self._follow_tasks)
        self.tasks.failed.connect(lambda _, error: controller.report(error))
        controller.state.on("model", self._show_card)
        if table := memory.recall("table"):
            self.cores.guarded(partial(self.cores.reopen, table))()
        self._show_card()

    def train(self) -> None:
        table = self.cores.ready()
        output = self._model_file()
        options = self._options()
        losses: list[tuple[str, float]] = []
        self._losses = losses
        notes: list[str] = []

        def work(progress: Progress) -> None:
            from ...training.train import train

            train(
                table.path,
                output,
                options,
                progress=progress,
                on_loss=lambda mode, loss: losses.append((mode, loss)),
                on_note=notes.append,
            )

        def done(_: None) -> None:
            self._use(output)
            self.core_notes.setText("\n".join(notes))

        self._started = time.monotonic()
        self._share = 0.0
        self._controller.say("")
        self.core_notes.setText("")
        self._ticker.start(300)
        self.curve.show()
        self.tasks.run("train", work, done)

    def evaluate(self, table: Path, folder: Path, then: Callable[[Path], object] = lambda _: None) -> None:
        get_model = self._model_loader()
        device = self._state.device

        def work(progress: Progress) -> None:
            from ...evaluation.evaluate import evaluate

            evaluate([get_model()], table, folder, device=device, progress=progress)

        def done(_: None) -> None:
            self._controller.say(f"The evaluation is in {folder}")
            then(folder / "report.html")

        self.tasks.run("evaluate", work, done)

    def recalibrate(self, surveys: list[Path], output: Path) -> None:
        get_model = self._model_loader()
        device = self._state.device
        inputs = [self._state.model_path, *surveys]

        def work(progress: Progress) -> None:
            from ...io.atomic import refuse_to_replace
            from ...model.file import save_model
            from ...training.calibration.recalibrate import recalibrate

            refuse_to_replace([output], inputs)
            stacks = [jobs.read_survey(path, {}) for path in surveys]
            save_model(recalibrate(get_model(), stacks, device=device, progress=progress), output)

        self.tasks.run("recalibrate", work, lambda _: self._use(output))

    def _options(self) -> TrainOptions:
        return TrainOptions(
            preset=self.preset.value,
            steps=self.steps.value or None,
            device=self._state.device,
            hi_bands=parse_bands(self.hi_bands.value) or None,
            li_bands=parse_bands(self.li_bands.value) or None,
            li_pixel_um=self.li_pixel.value or None,
            simulate_li=self.designs.design is not None,
            simulated=self.cores.simulated,
        )

    def _design(self) -> None:
        table = self.cores.ready()
        options = replace(self._options(), li_bands=None, instrument=self._state.settings.instrument)

        def work(progress: Progress) -> Any:
            from ...training.survey_design.design import design

            return design(table.path, options=options, progress=progress)

        self.tasks.run("design", work, self.designs.show_design)

    def _take_survey(self, survey: Protocol) -> None:
        assert self.designs.design is not None
        hi_bands = self.designs.design.hi_bands_for(survey)
        self.hi_bands.value = band_names(hi_bands)
        self.li_bands.value = band_names(survey.bands)
        self.li_pixel.value = survey.pixel_um

    def _model_file(self) -> Path:
        path = Path(str(self.output.value))
        if not path.name:
            raise FinegrainError("Name the model file first.")
        return with_model_suffix(path)

    def _model_loader(self) -> Callable[[], Model]:
        """Return a function that gives the chosen model, so that it can be loaded in the background."""
        model = self._state.model
        path = self._state.model_path
        if model is None and path is not None:
            return lambda: jobs.load_model(path)
        if model is None:
            raise FinegrainError("Choose a model in the Inspect dock, or train one, first.")
        return lambda: model

    def _use(self, path: Path) -> None:
        self._controller.open_model(path, analyse=False)
        self._controller.say(f"The new model is {path}. It is used for the next survey that you open.")

    def _plot_spectra(self) -> None:
        table = self.cores.ready()

        def work(progress: Progress) -> Any:
            from ...training.data.spectra import class_spectra

            return class_spectra(table, progress)

        self.tasks.run("spectra", work, lambda spectra: self.picker.show_spectra(*spectra))

    def _ask_evaluation(self) -> None:
        self._model_loader()  # With no model, this raises before anything is asked.
        title = "A table of labelled cores that the model has not seen"
        for table in ask_path(self, title, patterns="Tables (*.csv *.xlsx)"):
            suggestion = table.with_name("evaluation")
            for folder in ask_path(self, "Name the folder for the results", "new", suggestion=suggestion):
                self.evaluate(table, folder, open_page)

    def _ask_recalibration(self) -> None:
        self._model_loader()  # With no model, this raises before anything is asked.
        if surveys := ask_path(self, "A few sound surveys of the new slide", "files", scan_patterns()):
            suggestion = unused_model_file(surveys[0].parent)
            for output in ask_path(self, "Name the new model", "new", "Models (*.finegrain)", suggestion):
                self.recalibrate(surveys, output)

    def _follow_tasks(self) -> None:
        self._start.setEnabled(not self.tasks.busy)
        if not self.tasks.busy and self._ticker.isActive():
            self._ticker.stop()
            self._draw()
            self.state.setText("")

    def _draw(self) -> None:
        if losses := list(self._losses):
            mode = losses[-1][0]
            mode_losses = np.array([loss for name, loss in losses if name == mode])
            width = min(_SMOOTHING_STEPS, len(mode_losses))
            self._line.setData(np.convolve(mode_losses, np.ones(width) / width, "valid"))
            seconds_spent = time.monotonic() - self._started
            minutes_left = seconds_spent * (1 - self._share) / max(self._share, 0.01) / 60
            self.state.setText(f"Loss by step ({mode}). About {max(1, round(minutes_left))} min left.")

    def _show_card(self) -> None:
        if (model := self._state.model) is None:
            self.facts.setText("No model is open.")
            return
        from ...report.card import card_facts, card_table

        header, rows = card_table(model)
        # A row holds a name, and then the F1 of LI, of each mode between, and of HI. The last is the mean.
        li_and_hi = [[cells[0], cells[1], cells[-1]] for cells in rows]
        self.scores.fill(["F1 (%) on held-out patients", "LI", "HI"], li_and_hi)
        means = rows[-1]
        between = ", ".join(f"{name} {f1}" for name, f1 in zip(header[2:-1], means[2:-1], strict=True))
        between_sentence = f"Mean F1 of the modes between: {between}." if between else ""
        self.facts.setText(" ".join([*card_facts(model), between_sentence]))


def _unfinished_model() -> Path | None:
    """Return the model for which the last table was being made, unless it has been trained since."""
    table = memory.recall("table")
    if table is None or not table.parent.name.endswith("-training"):
        return None
    model = table.parent.with_name(table.parent.name.removesuffix("-training") + ".finegrain")
    return None if model.exists() else model
