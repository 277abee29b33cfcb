"""Read each kind of OME-TIFF that we write with Bio-Formats, as QuPath and Fiji do.

Needs Java 11 or later, and the path of a bioformats_package.jar as its argument.
"""

import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np
import tifffile

import napari_finegrain as fg
from napari_finegrain import sample
from napari_finegrain.core.bands import band_name
from napari_finegrain.io.ome_writer import write_map


def written_files(folder: Path) -> list[Path]:
    analysis = fg.analyze(fg.load_model(sample.MODEL), fg.read_stack(sample.LI))
    fg.save_review(fg.plan(analysis, hi=fg.read_stack(sample.HI)), folder / "review")
    rng = np.random.default_rng(0)
    write_map(
        folder / "pyramid.ome.tif", rng.integers(7, size=(4200, 1500), dtype="u1"), (1.1, 1.1), name="a"
    )
    counts = rng.integers(9000, size=(3, 300, 70), dtype="u2")
    placed = fg.Stack(counts, ("α-SMA", "H&E <1>", "CD8"), (2.0, 3.0), origin_um=(10.0, -20.0))
    fg.write_stack(folder / "named.ome.tif", placed)
    return [sample.LI, sample.HI, *sorted(folder.rglob("*.ome.tif"))]


def expected_lines(path: Path) -> list[str]:
    stack, levels = fg.read_stack(path), tifffile.TiffFile(path).series[0].levels
    lines = ["OME-TIFF", " ".join(map(str, stack.pixel_size_um)), "|".join(map(band_name, stack.bands))]
    for level in levels:
        pixels = level.asarray()
        lines.append(f"{stack.shape[0]} 1 1 {pixels.shape[-2]} {pixels.shape[-1]} {zlib.crc32(pixels)}")
    return lines


def main() -> None:
    reader, wrong = Path(__file__).with_name("ReadWithBioFormats.java"), 0
    with tempfile.TemporaryDirectory() as folder:
        paths = written_files(Path(folder))
        command = [
            "java",
            "-Dfile.encoding=UTF-8",
            "-Dstdout.encoding=UTF-8",
            "-cp",
            sys.argv[1],
            reader,
            *paths,
        ]
        said = subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout
        for path, lines in zip(paths, said.split("FILE\n")[1:], strict=True):
            is_right = lines.splitlines() == expected_lines(path)
            print(path.name, "is read rightly" if is_right else f"is misread:\n{lines}")
            wrong += not is_right
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
