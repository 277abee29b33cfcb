"""Times and memory in a real window: a stroke to its prediction, and a 50,000² stain. Needs a display."""

import os
import resource
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import imagecodecs
import napari
import numpy as np
import tifffile
from qtpy.QtTest import QTest

import napari_finegrain as fg
from napari_finegrain import sample


def until(is_done):
    """The seconds that it took, and the longest for which the window did not answer."""
    started = last = time.perf_counter()
    stall = 0
    while not is_done():
        QTest.qWait(2)
        stall, last = max(stall, time.perf_counter() - last), time.perf_counter()
    return time.perf_counter() - started, stall


def strokes(dock, stack, name):
    panel, rng = dock.show_tab("Train"), np.random.default_rng(0)
    painting, viewer = panel.painting, dock.views.canvas.viewer
    panel.cores.class_names.value = "a, b, c"
    panel.cores.paint_scan(stack)
    until(lambda: not panel.tasks.busy)
    dock.views.canvas.look_at([0, 0, 600, 600])
    QTest.qWait(500)
    until(lambda: not painting.tasks.busy)
    times = []
    for count in range(12):
        painting.tools.findChild(type(painting.tools.undo), f"stroke_class_{count % 3 + 1}").click()
        before, sheet = painting.job.prediction, viewer.layers.selection.active
        with sheet.block_history():
            row, col = rng.integers(50, 400, 2)
            for step in range(0, 80, 4):
                sheet.paint((row, col + step), 1)
        if count:
            times.append(until(lambda before=before: painting.job.prediction is not before))
        QTest.qWait(300)
    seconds, stalls = np.array(times).T
    print(
        f"{name}: a stroke to its prediction in {np.median(seconds):.2f} s (at most {seconds.max():.2f}); "
        f"the window pauses for at most {stalls.max():.2f} s"
    )
    painting.stop()
    until(lambda: not painting.saving.busy)


def write_slide(path, picture):
    """Glass, with the picture in the middle."""
    glass = imagecodecs.jpeg_encode(np.full((512, 512, 3), 247, np.uint8))
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for step in (1, 4, 16):
            own, side = picture[::step, ::step], 50_000 // step
            count, first = -(-side // 512), 24_576 // step // 512

            def tiles(own=own, count=count, first=first):
                for row, col in np.ndindex(count, count):
                    part = own[512 * (row - first) :, 512 * (col - first) :][:512, :512]
                    if min(row, col) < first or not part.size:
                        yield glass
                    else:
                        spare = [(0, 512 - size) for size in part.shape[:2]]
                        yield imagecodecs.jpeg_encode(np.pad(part, [*spare, (0, 0)], constant_values=247))

            options = (
                {"subfiletype": 1}
                if step > 1
                else {"subifds": 2, "metadata": {"PhysicalSizeX": 0.55, "PhysicalSizeY": 0.55}}
            )
            tiff.write(
                tiles(),
                shape=(side, side, 3),
                dtype="uint8",
                tile=(512, 512),
                compression="jpeg",
                photometric="rgb",
                **options,
            )


def large_stain(dock, folder):
    write_slide(folder / "slide.ome.tif", tifffile.imread(sample.STAIN))
    dock.controller.open_sample()
    until(lambda: not dock.busy)
    before, started = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    fg.read_stain(folder / "slide.ome.tif").with_overview()
    opening = time.perf_counter() - started
    dock.open_stain(folder / "slide.ome.tif")
    seconds, _ = until(lambda: not dock.busy)
    QTest.qWait(1000)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(
        f"A 50,000² stain opens in {opening:.2f} s, and is aligned and shown in {seconds:.1f} s. "
        f"The window's peak memory goes from {before / 2**20:.2f} to {peak / 2**20:.2f} GB. "
        f"{dock.state.case.stain.alignment.sentence}"
    )


def main(folder):
    os.environ["FINEGRAIN_HOME"] = str(folder / "home")
    viewer = napari.Viewer()
    viewer.window.resize(1366, 768)
    _, dock = viewer.window.add_plugin_dock_widget("napari-finegrain")
    large_stain(dock, folder)
    dock.show_tab("Train").output.value = folder / "model.finegrain"
    core = fg.read_stack(
        fg.read_cores(Path(os.environ["FINEGRAIN_DATA"], "breast-tma/test/cores.csv")).cores[0].hi
    )
    strokes(dock, core, "A 510² core of ten bands")
    strokes(
        dock,
        replace(core, data=np.tile(core.data[:], (1, 12, 12)), path=None, name="slide"),
        "A 6,120² slide",
    )
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
