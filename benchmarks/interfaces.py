"""Each feature's time in Python, the terminal and the dock, on simulated sections. Needs a display."""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
from sections import LAYOUTS, Section
from speed import command, in_a_process

import napari_finegrain as fg
from napari_finegrain import sample

BUDGETS = {"core": "2%", "microarray": "0.4%", "slide": "0.1%"}
ANALYSE, FUSE, ALIGN, TEACH = "Analyse, plan and save", "Fuse the re-scans", "Align a stain", "Teach"
DEARRAY, PLAN = "Find and name the cores", "Plan the next round"


class Walk:
    """One interface's way through a section, in a process and a folder of its own."""

    def __init__(self, kind: str, seed: str, folder: str, stain_um: str) -> None:
        self.section, self.folder, self.stain_um = Section(kind, int(seed)), Path(folder), float(stain_um)
        self.survey, self.stain = self.folder / "li.ome.tif", self.folder / "stain.tif"
        self.is_study, self.budget, self.times = kind == "microarray", BUDGETS[kind], {}
        self.review = Path(tempfile.mkdtemp(dir=folder), "review")
        self.table = self.review.with_name("cores.csv")

    @contextmanager
    def timed(self, step: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.times[step] = time.perf_counter() - started

    def python(self) -> None:
        """Without the imports. Python has no call for a whole study."""
        for name in fg.__all__:
            getattr(fg, name)
        if self.is_study:
            with self.timed(DEARRAY):
                fg.dearray(self.survey, self.table)
            return
        model, settings = fg.load_model(sample.MODEL), fg.Settings(budget=self.budget, accept_flagged=True)
        with self.timed(ANALYSE):
            analysis = fg.analyze(model, fg.read_stack(self.survey))
            fg.save_review(fg.plan(analysis, settings), self.review)
        files = sorted(self.section.scan_plan(self.review).iterdir())
        with self.timed(FUSE):
            fg.scan_in_rounds(
                analysis, lambda _: map(fg.read_stack, files), settings, self.review.with_name("fused")
            )
        with self.timed(ALIGN):
            fg.align(fg.read_stain(self.stain, pixel_um=self.stain_um), self.survey)
        with self.timed(TEACH):
            fg.teach(model, self.folder / "taught.csv")

    def terminal(self) -> None:
        def run(step: str, *arguments: object) -> None:
            self.times[step] = command(*arguments)[0]

        if self.is_study:
            run(DEARRAY, "dearray", self.survey, "-o", self.table)
            run(ANALYSE, "batch", sample.MODEL, self.table, "-o", self.review, "--budget", self.budget)
        else:
            run(
                ANALYSE,
                "analyze",
                sample.MODEL,
                self.survey,
                "-o",
                self.review,
                "--budget",
                self.budget,
                "--accept-flagged",
            )
        run(FUSE, "fuse", self.review, self.section.scan_plan(self.review))
        if self.is_study:
            run(PLAN, "plan", self.review, "--for-question", "--budget", self.budget)
            return
        run(
            ALIGN,
            "align",
            self.stain,
            self.survey,
            "-o",
            self.table.with_name("alignment.json"),
            "--stain-pixel-um",
            self.stain_um,
        )
        run(
            TEACH,
            "teach",
            sample.MODEL,
            self.folder / "taught.csv",
            "-o",
            self.table.with_name("taught.finegrain"),
        )

    def dock(self) -> None:
        """Until the window is at rest, with a model open already."""
        os.environ["FINEGRAIN_HOME"] = str(self.review.with_name("home"))
        import napari
        from qtpy.QtWidgets import QApplication

        viewer = napari.Viewer()
        viewer.window.resize(1366, 768)
        _, dock = viewer.window.add_plugin_dock_widget("napari-finegrain")
        study = dock.show_tab("Study") if self.is_study else None

        def settle() -> None:
            while dock.busy or (study and study.tasks.busy):
                QApplication.processEvents()
                time.sleep(0.005)
            QApplication.processEvents()
            assert not dock.state.message.error, dock.state.message.text

        dock.open_model(sample.MODEL)
        settle()
        dock.controller.change(budget=self.budget, accept_flagged=not self.is_study)
        for step in self._study_steps(study) if study else self._core_steps(dock, settle):
            with self.timed(step[0]):
                step[1]()
                settle()
        viewer.close()

    def _core_steps(self, dock, settle):
        from napari_finegrain.core.sparse_map import Stroke
        from napari_finegrain.review.marking import Judgement
        from napari_finegrain.session.marker import Marker

        def analyse() -> None:
            dock.open_stack(self.survey)
            settle()
            dock.controller.change(accept_flagged=True)
            dock.save(self.review)

        marker = Marker(dock.controller)
        yield ANALYSE, analyse
        scans = self.section.scan_plan(self.review)
        yield FUSE, lambda: (dock.controller.add_rescans([scans]), dock.save(self.review))
        yield ALIGN, lambda: dock.open_stain(self.stain, self.stain_um)
        stroke = Stroke(np.ones((60, 200), bool), 300, 200)
        yield "A correction, with its new numbers", lambda: marker.mark(stroke, Judgement("class", 2))
        yield TEACH, marker.teach
        marker.discard()
        yield "Save the corrected review", lambda: dock.save(self.review)
        dock.open_stack(sample.LI)
        settle()
        yield "Open it again", lambda: dock.open_stack(self.review)

    def _study_steps(self, study):
        from qtpy.QtWidgets import QFileDialog, QPushButton

        def press(name: str, dialog: str = "getOpenFileName", answer: object = None) -> None:
            with mock.patch.object(QFileDialog, dialog, return_value=answer):
                study.findChild(QPushButton, name).click()

        yield DEARRAY, lambda: press("choose_microarray", answer=(str(self.survey), ""))
        yield ANALYSE, lambda: press("array_save", "getSaveFileName", (str(self.table), ""))
        yield "The gallery", lambda: press("show_gallery")
        scans = self.section.scan_plan(self.table.with_name("cores-results"))
        yield FUSE, lambda: press("study_rescans", "getExistingDirectory", str(scans))
        study.day.for_question.value = True
        yield PLAN, lambda: press("plan_study")


def walk(interface: str, *arguments: str) -> None:
    own = Walk(*arguments)
    getattr(own, interface)()
    print(json.dumps(own.times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sections", nargs="+", default=list(LAYOUTS), choices=list(LAYOUTS))
    parser.add_argument("--seed", type=int, default=9000)
    chosen = parser.parse_args()
    print("| Seconds | | Python | Command | Dock |\n|---|---|---|---|---|")
    for kind in chosen.sections:
        with tempfile.TemporaryDirectory() as folder:
            arguments = kind, chosen.seed, folder, Section(kind, chosen.seed).write(Path(folder))
            program = "import interfaces, sys; interfaces.walk(*sys.argv[1:])"
            found = [
                json.loads(in_a_process(program, interface, *arguments)[2].splitlines()[-1])
                for interface in ("python", "terminal", "dock")
            ]
        for k, step in enumerate(found[-1]):
            cells = " | ".join(f"{own[step]:.1f}" if step in own else "" for own in found)
            print(f"| {'' if k else kind.capitalize()} | {step} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
