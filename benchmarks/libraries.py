"""Each reader or writer that we keep by hand, beside the library that could replace it."""

import io
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import scipy.io
import shapely
import skimage.draw
import tifffile
import zarr

import napari_finegrain as fg
from napari_finegrain import sample
from napari_finegrain.core.windows import Window
from napari_finegrain.io.annotations import rasterise_shapes
from napari_finegrain.io.geojson_writer import write_label_geojson


def seconds(work) -> float:
    times = []
    while len(times) < 3 and sum(times) < 10:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def compare(job: str, library: str, ours, theirs) -> None:
    own, other = seconds(ours), seconds(theirs)
    print(f"| {job} | {library} | {own:.3f} | {other:.3f} | {other / own:.1f} |", flush=True)


def tiff_windows(folder: Path) -> None:
    cube = np.tile(fg.simulate_core(1).hi.data, (1, 3, 3))
    windows = [each.grown(20, cube.shape[1:]).slices() for each in Window.whole(cube.shape).tiles(300)]
    for name, layout in (("tiles", {"tile": (256, 256)}), ("one strip a band", {"rowsperstrip": 1920})):
        path = folder / f"{name}.tif"
        tifffile.imwrite(path, cube, compression="zlib", compressionargs={"level": 1}, **layout)

        def ours(path=path):
            data = fg.read_stack(path).data
            for window in windows:
                data[:, *window]

        def theirs(path=path):
            with tifffile.imread(path, aszarr=True) as store:
                data = zarr.open(store, mode="r")
                for window in windows:
                    data[:, *window]

        compare(f"Fusion's windows of a TIFF, in {name}", "tifffile's zarr store", ours, theirs)


def outlines(folder: Path) -> None:
    model = fg.load_model(sample.MODEL)
    labels = np.tile(fg.analyze(model, fg.read_stack(sample.LI)).classes, (14, 14))

    def theirs():
        for entry in model.classes:
            rows, edges = np.nonzero(np.diff(labels == entry.value, axis=1, prepend=False, append=False))
            runs = shapely.box(edges[::2], rows[::2], edges[1::2], rows[::2] + 1)
            shapely.to_geojson(shapely.union_all(runs))

    path = folder / "classes.geojson"
    compare(
        "A biopsy's classes as GeoJSON",
        "shapely",
        lambda: write_label_geojson(path, labels, model.classes),
        theirs,
    )


def drawing() -> None:
    rng, angles = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 200, endpoint=False)
    circle = np.stack([np.sin(angles), np.cos(angles)], axis=1)
    shapes = [rng.uniform(300, 3700, 2) + circle * rng.uniform(150, 200, (200, 1)) for _ in range(100)]

    def ours():
        rasterise_shapes(shapes, ["polygon"] * 100, ["a"] * 100, (4000, 4000))

    def with_skimage():
        labels = np.zeros((4000, 4000), np.uint8)
        for shape in shapes:
            labels[skimage.draw.polygon(*shape.T, labels.shape)] = 1

    def with_shapely():
        labels = np.zeros((4000, 4000), np.uint8)
        for polygon in map(shapely.Polygon, shapes):
            top, left, bottom, right = np.ceil(polygon.bounds).astype(int)
            inside = shapely.contains_xy(polygon, *np.ogrid[top:bottom, left:right])
            labels[top:bottom, left:right][inside] = 1

    compare("100 outlines as pixels", "scikit-image", ours, with_skimage)
    compare("100 outlines as pixels", "shapely", ours, with_shapely)


def matlab(folder: Path) -> None:
    cube = np.random.default_rng(0).random((400, 400, 400), np.float32)
    path = folder / "cube.mat"
    scipy.io.savemat(path, {"cube": cube})
    compare(
        "4 of a MATLAB cube's 400 bands",
        "SciPy",
        lambda: fg.read_stack(path).read([10, 90, 200, 300]),
        lambda: scipy.io.loadmat(path)["cube"][..., [10, 90, 200, 300]],
    )
    small, choices, crashes = io.BytesIO(), random.Random(0), 0
    scipy.io.savemat(small, {"cube": cube[:4, :4, :4], "wn": [1.0, 2, 3, 4], "signal": "absorbance"})
    for _ in range(100):
        damaged = bytearray(small.getvalue())
        damaged[choices.randrange(128, len(damaged))] = choices.randrange(256)
        path.write_bytes(damaged)
        command = [sys.executable, "-c", "import scipy.io, sys; scipy.io.loadmat(sys.argv[1])", path]
        crashes += subprocess.run(command, capture_output=True).returncode < 0
    print(f"\nOne changed byte crashed the interpreter inside SciPy's reader in {crashes} of 100 files.")


if __name__ == "__main__":
    print("| Job | Library | Ours (s) | Library (s) | Ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        tiff_windows(Path(name))
        outlines(Path(name))
        drawing()
        matlab(Path(name))
