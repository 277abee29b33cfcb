"""The cores to train on: from a table, added one by one, painted in napari, or corrected in a review."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from magicgui.widgets import LineEdit
from napari.layers import Labels, Shapes
from qtpy.QtWidgets import QWidget

from ...core.classes import TissueClass, default_colour
from ...core.errors import FinegrainError
from ...core.progress import Progress
from ...io.atomic import atomic_file
from ...io.cores_table import Core, CoresTable, read_cores, write_cores
from ...io.files import find_beside, safe_name
from ...scan.stack import Stack
from ...session import memory
from ...session.controller import Controller
from ...session.paint_job import PaintJob
from ...session.tasks import TaskQueue
from ..widgets import Table, Text, ask_path, button, column, form, row, scan_patterns
from .painting import PaintPanel

_DETAILS = ("bands", "pixel_size_um", "signal", "shape")
_PAINTED = "_painted.ome.tif"


class TrainingTable(QWidget):
    """A table that the user opened is never written to: once changed, it is copied to the work folder."""

    def __init__(
        self,
        viewer: Any,
        controller: Controller,
        tasks: TaskQueue,
        work_folder: Callable[[], Path],
        painting: PaintPanel,
    ) -> None:
        super().__init__()
        self._state = controller.state
        self._viewer = viewer
        self._controller = controller
        self._tasks = tasks
        self._work_folder = work_folder
        self.table: CoresTable | None = None
        self.simulated = False
        self._painting = painting
        painting.class_named.connect(lambda name: self.guarded(partial(self._add_class, name))())
        self.rows = Table(96)
        self.hint = Text()
        self.rows.setObjectName("training_cores")
        self.class_names = LineEdit(
            label="Classes", tooltip="Names for painted labels 1, 2, …, separated by commas"
        )
        self.patient = LineEdit(
            label="Patient",
            tooltip="Of the core that you add next. Cores of one patient are held out together.",
        )
        self._form = form(self.class_names, self.patient)
        column(
            self,
            row(
                button(
                    "Open table…",
                    self._ask_table,
                    "A spreadsheet with the columns core, patient, li, hi and labels",
                    "open_table",
                ),
                button(
                    "Add core…",
                    self._ask_core,
                    "Its full scan (HI), then its annotation if it has one",
                    "add_core",
                ),
                button("Remove", self.guarded(self._remove)),
            ),
            self.rows,
            self._form.native,
            row(
                button(
                    "Paint and see",
                    self.guarded(self.paint),
                    "On the selected core, with a prediction after each stroke. Every stroke is saved.",
                    "paint_labels",
                ),
                button(
                    "Use layer",
                    self.guarded(self.use_layer),
                    "The selected Labels or Shapes layer, as the selected core's labels",
                    "use_layer",
                ),
                button(
                    "Add corrections",
                    self.guarded(self.add_corrections),
                    "The classes that you set in the open review",
                    "add_corrections",
                ),
            ),
            self.hint,
        )

    def open(self, path: Path) -> None:
        self.table = read_cores(path, check_files=False)
        self.simulated = path.with_name("SIMULATED.txt").exists()
        self.class_names.value = ", ".join(entry.name for entry in self.table.classes or ())
        memory.remember("table", path)
        self._show()

    def reopen(self, path: Path) -> None:
        self.open(path)
        assert self.table is not None
        if painted := [core.name for core in self.table.cores if str(core.labels).endswith(_PAINTED)]:
            self.hint.setText(
                f"Your painting on {', '.join(painted)} is kept in {path.parent}. "
                "Select the core and press Paint and see to go on."
            )

    def add(self, core: Core) -> None:
        others = [
            own
            for own in (self.table.cores if self.table else ())
            if own.name.casefold() != core.name.casefold()
        ]
        self._write([*others, core])
        self.rows.selectRow(len(others))

    def ready(self) -> CoresTable:
        """As it is on disk, with all that was typed and painted."""
        self._painting.saving.wait()
        if self.table is None:
            raise FinegrainError("Open a cores table, or add cores, first.")
        if self._classes() != (self.table.classes or ()):
            self._write(list(self.table.cores))
        return self.table

    def paint(self) -> None:
        self._painting.saving.wait()
        core = self._selected()
        classes = self._classes()
        table = self.ready()
        if core.hi is None:
            raise FinegrainError("Select a core with a full scan.")
        others = [own for own in table.cores if own.name != core.name and own.hi and own.labels]
        path = self._painted_file(core)

        def done(job: PaintJob) -> None:
            self._use_painted_file(core)
            self._painting.start(job, classes)

        self._tasks.run("ground", lambda progress: PaintJob(core, others, classes, path, progress), done)

    def paint_scan(self, stack: Stack) -> None:
        """One that is open. If its file lacks what the user has said of it, a copy is what is trained on."""
        from ...io.images import read_stack
        from ...io.ome_writer import write_stack
        from ...review.changing import stack_title

        name = stack_title(stack)
        folder = self._work_folder()

        def work(_: Progress) -> Path:
            with suppress(FinegrainError):
                own = read_stack(stack.path) if stack.path else None
                if own and own.path and all(getattr(own, each) == getattr(stack, each) for each in _DETAILS):
                    return own.path
            with atomic_file(path := folder / f"{safe_name(name)}.ome.tif") as draft:
                write_stack(draft, stack)
            return path

        def done(path: Path) -> None:
            cores = self.table.cores if self.table else ()
            if known := [k for k, own in enumerate(cores) if own.hi and own.hi.resolve() == path.resolve()]:
                self.rows.selectRow(known[0])
            else:
                self.add(Core(name, name, hi=path))
            self.paint()

        self._tasks.run("ground", work, done)

    def _add_class(self, name: str) -> None:
        name = " ".join(name.replace(",", " ").split())
        if not name or name.casefold() in {entry.name.casefold() for entry in self._classes()}:
            raise FinegrainError("Give the new class a name that no other class has.")
        self.class_names.value = ", ".join([*(entry.name for entry in self._classes()), name])
        self._painting.offer(self.ready().classes or ())

    def _painted_file(self, core: Core) -> Path:
        return self._work_folder() / f"{safe_name(core.name)}{_PAINTED}"

    def _use_painted_file(self, core: Core) -> None:
        assert self.table is not None
        painted = replace(
            core, labels=self._painted_file(core), labels_scale=None, labels_on="scan" if core.stain else ""
        )
        position = self.rows.currentRow()
        self._write([painted if own.name == core.name else own for own in self.table.cores])
        self.rows.selectRow(position)

    def use_layer(self) -> None:
        from ...io.annotations import rasterise_shapes
        from ...io.images import read_stack
        from ...scan.regrid import described
        from ...training.data.painting import labels_in, write_painting

        core = self._selected()
        layer = self._viewer.layers.selection.active
        stack = read_stack(core.hi) if core.hi else None
        if stack is None or not isinstance(layer, Labels | Shapes):
            raise FinegrainError("Select a core here, and a Labels or Shapes layer in the layer list.")
        if core.box_um:
            raise FinegrainError("This core is part of a mosaic. Use Paint and see to draw on it.")
        size = described(stack)[1]
        shape = stack.shape[1:]
        if isinstance(layer, Shapes):
            # In µm if napari knows the units, and else in the scan's own pixels.
            in_um = layer.units[-1].is_compatible_with("um")
            world = [np.array([layer.data_to_world(point)[-2:] for point in each]) for each in layer.data]
            names = list(layer.features["class"]) if "class" in layer.features else [layer.name] * len(world)
            points = [each / size - 0.5 if in_um else each for each in world]
            layer = Labels(rasterise_shapes(points, layer.shape_type, names, shape, self._classes()))
        if layer.data.shape[-2:] != shape:
            raise FinegrainError(
                f"That layer is not the size of {stack.name}. Use Paint and see to draw on it."
            )
        drawn = np.asarray(layer.data).reshape(-1, *shape).max(axis=0)  # on any band
        write_painting(self._painted_file(core), stack, labels_in(stack, drawn))
        self._painting.stop()
        self._use_painted_file(core)

    def add_corrections(self) -> None:
        if (case := self._state.case) is None:
            raise FinegrainError("Open a review and set some regions' classes first.")
        classes = case.analysis.model.classes
        folder = self._work_folder()
        if self._classes() and {(c.value, c.name) for c in classes} - {
            (c.value, c.name) for c in self._classes()
        }:
            raise FinegrainError(
                "The review's classes are not this table's. Open the table that its model was trained on."
            )

        def work(_: Progress) -> Core:
            from ...training.data.corrections import write_corrections

            return write_corrections(case, folder)

        def done(core: Core) -> None:
            self.simulated |= case.analysis.model.card.simulated
            if not self._classes():
                self.table = CoresTable(folder / "cores.csv", self.table.cores if self.table else (), classes)
                self.class_names.value = ", ".join(entry.name for entry in classes)
            self.guarded(lambda: self.add(core))()

        self._tasks.run("corrections", work, done)

    def guarded(self, action: Callable[[], None]) -> Callable[[], None]:
        def run() -> None:
            try:
                action()
            except FinegrainError as error:
                self._controller.report(error)

        return run

    def _ask_table(self) -> None:
        for path in ask_path(
            self,
            "Open a cores table",
            patterns="Tables (*.csv *.xlsx *.tsv *.txt)",
            suggestion=memory.recall("table"),
        ):
            self.guarded(lambda: self.open(path))()  # noqa: B023 (called at once)

    def _ask_core(self) -> None:
        for hi in ask_path(self, "The core's full scan (HI)", patterns=scan_patterns()):
            labels = ask_path(self, "Its annotation. Cancel, to paint one instead")
            name, is_marked = re.subn(r"[ _.-]hi$", "", hi.stem.removesuffix(".ome"), flags=re.IGNORECASE)
            li = (
                find_beside(hi, f"{hi.name[: len(name) + 1]}li{hi.name[len(name) + 3 :]}")
                if is_marked
                else None
            )
            patient = str(self.patient.value).strip() or name
            core = Core(name, patient, li=li, hi=hi, labels=labels[0] if labels else None)
            self.guarded(lambda: self.add(core))()  # noqa: B023 (called at once)

    def _remove(self) -> None:
        core = self._selected()
        assert self.table is not None
        self._write([own for own in self.table.cores if own is not core])

    def _selected(self) -> Core:
        if self.table is None or (position := self.rows.position()) is None:
            raise FinegrainError("Select a core in the list first.")
        return self.table.cores[position]

    def _classes(self) -> tuple[TissueClass, ...]:
        known = (self.table.classes if self.table else None) or ()
        typed = str(self.class_names.value)
        if typed == ", ".join(entry.name for entry in known):
            return known
        names = [name.strip() for name in typed.split(",") if name.strip()]
        free = max((c.value for c in known), default=0)
        added = (
            TissueClass(free + k + 1, name, default_colour(len(known) + k))
            for k, name in enumerate(names[len(known) :])
        )
        return (*(replace(entry, name=name) for entry, name in zip(known, names, strict=False)), *added)

    def _write(self, cores: list[Core]) -> None:
        path = self._work_folder() / "cores.csv"
        classes = self._classes()
        with atomic_file(path.with_name("README.txt")) as draft:
            draft.write_text("The training table and labels made in napari-finegrain's Train tab.\n")
        if self.simulated:  # so that a later run still knows
            with atomic_file(path.with_name("SIMULATED.txt")) as draft:
                draft.write_text("Some of these cores are simulated.\n")
        write_cores(path, cores, classes)
        self.table = CoresTable(path, tuple(cores), classes or None)
        memory.remember("table", path)
        self._show()

    def _show(self) -> None:
        cores = self.table.cores if self.table else ()
        self.rows.fill(
            ["Core", "Patient", "LI", "HI", "Labels"],
            [[c.name, c.patient, *("✓" if f else "" for f in (c.li, c.hi, c.labels))] for c in cores],
        )
