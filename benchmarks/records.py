"""What keeping results buys, against another checkout, on a simulated slide and a 200-core study.

Needs a display. Make the other checkout with: git worktree add ../older ee4f84a
"""

import argparse
import tempfile
from pathlib import Path

from sections import Section
from speed import command, in_a_process

from napari_finegrain import sample

LANDMARKS = [f"--landmark={x},{y},{x + 700},{y - 90}" for x, y in [(0, 0), (9000, 0), (0, 5000)]]

# The sample is opened first, so that neither side's time includes importing torch.
OPEN_IN_THE_DOCK = """
import os, sys, tempfile, time, napari
from qtpy.QtWidgets import QApplication
os.environ["FINEGRAIN_HOME"] = tempfile.mkdtemp()
_, dock = napari.Viewer().window.add_plugin_dock_widget("napari-finegrain")

def settle():
    while dock.busy:
        QApplication.processEvents()
        time.sleep(0.005)
    assert not dock.state.message.error, dock.state.message.text

dock.controller.open_sample()
settle()
started = time.perf_counter()
dock.open_stack(sys.argv[1])
settle()
assert dock.state.snapshot.review.case.delivered.patches
print(time.perf_counter() - started)
"""


def gigabytes(folder: Path, pattern: str = "**/*") -> float:
    return sum(path.stat().st_size for path in folder.glob(pattern) if path.is_file()) / 1e9


def study_times(section: Section, folder: Path, study: Path, source: Path | None) -> dict[str, float]:
    def run(*arguments: object) -> float:
        return command(*arguments, source=source)[0]

    times = {
        "Analyse 200 cores": run("batch", sample.MODEL, folder / "cores.csv", "-o", study, "--budget", "0.4%")
    }
    times["Fuse their re-scans"] = run("fuse", study, section.scan_plan(study))
    times["Plan their next round"] = run("plan", study, "--for-question", "--budget", "0.4%")
    times["New landmarks"] = run("plan", study, *LANDMARKS)
    if source is None:
        times["A new measure"] = run("measure", study, "--measure", "malignant epithelium > 20")
    return times


def slide_times(section: Section, folder: Path, review: Path, source: Path | None) -> dict[str, float]:
    options = "-o", review, "--budget", "0.1%", "--accept-flagged"
    times = {
        "Analyse a slide": command("analyze", sample.MODEL, folder / "li.ome.tif", *options, source=source)[0]
    }
    times["Fuse its re-scans"] = command("fuse", review, section.scan_plan(review), source=source)[0]
    printed = in_a_process(OPEN_IN_THE_DOCK, review, source=source)[2]
    return times | {"Open it in the dock": float(printed.splitlines()[-1])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, help="the other checkout")
    parser.add_argument(
        "--sections", nargs="+", default=["microarray", "slide"], choices=["microarray", "slide"]
    )
    parser.add_argument("--seed", type=int, default=9000)
    chosen = parser.parse_args()
    print("| Seconds | Now | The other checkout | Times as fast |\n|---|---|---|---|")
    for kind in chosen.sections:
        section = Section(kind, chosen.seed)
        measure = study_times if kind == "microarray" else slide_times
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            section.write(folder)
            if kind == "microarray":
                command("dearray", folder / "li.ome.tif", "-o", folder / "cores.csv")
            ours = measure(section, folder, folder / "ours", None)
            theirs = {}
            if chosen.against:
                theirs = measure(section, folder, folder / "theirs", chosen.against.resolve() / "src")
            for step, seconds in ours.items():
                other = f"{theirs[step]:.1f} | {theirs[step] / seconds:.1f}" if step in theirs else " | "
                print(f"| {step} | {seconds:.1f} | {other} |")
            kept = gigabytes(folder / "ours", "**/.results/*")
            print(f"| On disk, GB ({kept:.2f} of kept results) | {gigabytes(folder / 'ours'):.2f} | ", end="")
            print(f"{gigabytes(folder / 'theirs'):.2f} | |", flush=True)


if __name__ == "__main__":
    main()
