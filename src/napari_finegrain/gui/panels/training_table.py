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
_PAINTED_ENDING = "_painted.ome.tif"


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
        self.class_names.value = ", ".join(tissue_class.name for tissue_class in self.table.classes or ())
        memory.remember("table", path)
        self._show()

    @property
    def _cores(self) -> tuple[Core, ...]:
        return self.table.cores if self.table else ()

    def reopen(self, path: Path) -> None:
        self.open(path)
        assert self.table is not None
        if painted := [core.name for core in self.table.cores if str(core.labels).endswith(_PAINTED_ENDING)]:
            self.hint.setText(
                f"Your painting on {', '.join(painted)} is kept in {path.parent}. "
                "Select the core and press Paint and see to go on."
            )

    def add(self, core: Core) -> None:
        others = [listed for listed in self._cores if listed.name.casefold() != core.name.casefold()]
        self._write([*others, core])
        self.rows.selectRow(len(others))

    def ready(self) -> CoresTable:
        """Return the table, once it is on disk with all that was typed and painted."""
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
        others = [
            listed for listed in table.cores if listed.name != core.name and listed.hi and listed.labels
        ]
        path = self._painted_file(core)

        def done(job: PaintJob) -> None:
            self._use_painted_file(core)
            self._painting.start(job, classes)

        self._tasks.run("ground", lambda progress: PaintJob(core, others, classes, path, progress), done)

    def paint_scan(self, stack: Stack) -> None:
        """Paint the scan that is open.

        If its file lacks what the user has said of it, a copy is what is trained on.
        """
        from ...io.images import read_stack
        from ...io.ome_writer import write_stack
        from ...review.changing import stack_title

        name = stack_title(stack)
        folder = self._work_folder()

        def work(_: Progress) -> Path:
            with suppress(FinegrainError):
                stored = read_stack(stack.path) if stack.path else None
                if stored and stored.path and _has_same_details(stored, stack):
                    return stored.path
            path = folder / f"{safe_name(name)}.ome.tif"
            with atomic_file(path) as draft:
                write_stack(draft, stack)
            return path

        def done(path: Path) -> None:
            positions = [
                position
                for position, core in enumerate(self._cores)
                if core.hi and core.hi.resolve() == path.resolve()
            ]
            if positions:
                self.rows.selectRow(positions[0])
            else:
                self.add(Core(name, name, hi=path))
            self.paint()

        self._tasks.run("ground", work, done)

    def _add_class(self, name: str) -> None:
        name = " ".join(name.replace(",", " ").split())
        names = [tissue_class.name for tissue_class in self._classes()]
        if not name or name.casefold() in {taken.casefold() for taken in names}:
            raise FinegrainError("Give the new class a name that no other class has.")
        self.class_names.value = ", ".join([*names, name])
        self._painting.offer(self.ready().classes or ())

    def _painted_file(self, core: Core) -> Path:
        return self._work_folder() / f"{safe_name(core.name)}{_PAINTED_ENDING}"

    def _use_painted_file(self, core: Core) -> None:
        assert self.table is not None
        painted = replace(
            core, labels=self._painted_file(core), labels_scale=None, labels_on="scan" if core.stain else ""
        )
        position = self.rows.currentRow()
        self._write([painted if listed.name == core.name else listed for listed in self.table.cores])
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
        _, pixel_um = described(stack)
        shape = stack.shape[1:]
        if isinstance(layer, Shapes):
            # The outlines are in µm if napari knows the units, and else in the scan's own pixels.
            is_in_um = layer.units[-1].is_compatible_with("um")
            outlines = []
            for vertices in layer.data:
                outline = np.array([layer.data_to_world(vertex)[-2:] for vertex in vertices])
                outlines.append(outline / pixel_um - 0.5 if is_in_um else outline)
            if "class" in layer.features:
                names = list(layer.features["class"])
            else:
                names = [layer.name] * len(outlines)
            layer = Labels(rasterise_shapes(outlines, layer.shape_type, names, shape, self._classes()))
        if layer.data.shape[-2:] != shape:
            raise FinegrainError(
                f"That layer is not the size of {stack.name}. Use Paint and see to draw on it."
            )
        drawn = np.asarray(layer.data).reshape(-1, *shape).max(axis=0)  # A label on any band counts.
        write_painting(self._painted_file(core), stack, labels_in(stack, drawn))
        self._painting.stop()
        self._use_painted_file(core)

    def add_corrections(self) -> None:
        if (case := self._state.case) is None:
            raise FinegrainError("Open a review and set some regions' classes first.")
        classes = case.analysis.model.classes
        folder = self._work_folder()
        model_classes = {(tissue_class.value, tissue_class.name) for tissue_class in classes}
        table_classes = {(tissue_class.value, tissue_class.name) for tissue_class in self._classes()}
        if table_classes and not model_classes <= table_classes:
            raise FinegrainError(
                "The review's classes are not this table's. Open the table that its model was trained on."
            )

        def work(_: Progress) -> Core:
            from ...training.data.corrections import write_corrections

            return write_corrections(case, folder)

        def done(core: Core) -> None:
            self.simulated |= case.analysis.model.card.simulated
            if not self._classes():
                self.table = CoresTable(folder / "cores.csv", self._cores, classes)
                self.class_names.value = ", ".join(tissue_class.name for tissue_class in classes)
            self.guarded(lambda: self.add(core))()

        self._tasks.run("corrections", work, done)

    def guarded(self, action: Callable[[], None]) -> Callable[[], None]:
        """Return a function that runs `action`, and shows any `FinegrainError` in the dock."""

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
            self.guarded(partial(self.open, path))()

    def _ask_core(self) -> None:
        for hi in ask_path(self, "The core's full scan (HI)", patterns=scan_patterns()):
            labels = ask_path(self, "Its annotation. Cancel, to paint one instead")
            name, ends_in_hi = re.subn(r"[ _.-]hi$", "", hi.stem.removesuffix(".ome"), flags=re.IGNORECASE)
            li = None
            if ends_in_hi:
                # The survey of core_hi.tif would be core_li.tif.
                start = hi.name[: len(name) + 1]
                suffixes = hi.name[len(start) + len("hi") :]
                li = find_beside(hi, f"{start}li{suffixes}")
            patient = str(self.patient.value).strip() or name
            core = Core(name, patient, li=li, hi=hi, labels=labels[0] if labels else None)
            self.guarded(partial(self.add, core))()

    def _remove(self) -> None:
        core = self._selected()
        assert self.table is not None
        self._write([listed for listed in self.table.cores if listed is not core])

    def _selected(self) -> Core:
        position = self.rows.position()
        if self.table is None or position is None:
            raise FinegrainError("Select a core in the list first.")
        return self.table.cores[position]

    def _classes(self) -> tuple[TissueClass, ...]:
        """Return the table's classes under the names that are typed. Further names become new classes."""
        known: tuple[TissueClass, ...] = ()
        if self.table and self.table.classes:
            known = self.table.classes
        typed = str(self.class_names.value)
        if typed == ", ".join(tissue_class.name for tissue_class in known):
            return known
        names = [name.strip() for name in typed.split(",") if name.strip()]
        classes = [replace(tissue_class, name=name) for tissue_class, name in zip(known, names, strict=False)]
        first_free_value = max((tissue_class.value for tissue_class in known), default=0) + 1
        for value, name in enumerate(names[len(known) :], start=first_free_value):
            classes.append(TissueClass(value, name, default_colour(len(classes))))
        return tuple(classes)

    def _write(self, cores: list[Core]) -> None:
        path = self._work_folder() / "cores.csv"
        classes = self._classes()
        with atomic_file(path.with_name("README.txt")) as draft:
            draft.write_text("The training table and labels made in napari-finegrain's Train tab.\n")
        if self.simulated:  # A later run must still know this.
            with atomic_file(path.with_name("SIMULATED.txt")) as draft:
                draft.write_text("Some of these cores are simulated.\n")
        write_cores(path, cores, classes)
        self.table = CoresTable(path, tuple(cores), classes or None)
        memory.remember("table", path)
        self._show()

    def _show(self) -> None:
        rows = []
        for core in self._cores:
            ticks = ["✓" if path else "" for path in (core.li, core.hi, core.labels)]
            rows.append([core.name, core.patient, *ticks])
        self.rows.fill(["Core", "Patient", "LI", "HI", "Labels"], rows)


def _has_same_details(stored: Stack, stack: Stack) -> bool:
    return all(getattr(stored, detail) == getattr(stack, detail) for detail in _DETAILS)
