"""Damaged copies of every format give data or a message, and never a traceback, a crash or a hang."""

import os
import random

import format_writers as files
import numpy as np
import openpyxl
import pytest
from format_writers import CUBE, every_format
from PIL import Image

from napari_finegrain.core.errors import FinegrainError
from napari_finegrain.io.annotations import read_labels
from napari_finegrain.io.cores_table import read_cores
from napari_finegrain.io.images import read_stack

COPIES = int(os.environ.get("FINEGRAIN_DAMAGED_COPIES", 40))
CHECKSUMMED = (files.matlab_7, files.npz)

pytestmark = pytest.mark.filterwarnings("ignore")  # libraries warn about what they find


def damaged_copies(folder):
    """Damages one file at a time in place, and says whether it was only cut short."""
    choices = random.Random(0)
    victims = sorted(file for file in folder.rglob("*") if file.is_file())
    for number in range(COPIES):
        victim = choices.choice(victims)
        original = victim.read_bytes()
        content = bytearray(original)
        if number % 2:
            del content[choices.randrange(len(content)) :]
        else:
            for _ in range(choices.choice([1, 1, 4])):
                at = choices.randrange(len(content))
                patch = choices.choice([choices.randbytes(1), choices.randbytes(4), b"\xff" * 4, bytes(8)])
                content[at : at + len(patch)] = patch[: len(content) - at]
        victim.write_bytes(content)
        yield bool(number % 2)
        victim.write_bytes(original)


def outcome(read, folder):
    try:
        return read()
    except FinegrainError as error:
        assert str(folder) in str(error)
        return None


@every_format
def test_damaged_images(write, tmp_path):
    path = write(tmp_path)
    for only_cut in damaged_copies(tmp_path):
        values = outcome(lambda: np.asarray(read_stack(path).data[:, :500, :500]), tmp_path)
        # Without a checksum, a changed pixel is as good as any other.
        if values is not None and (only_cut or write in CHECKSUMMED):
            np.testing.assert_array_equal(values, CUBE)


@pytest.mark.parametrize("name", ["a.png", "a.geojson", "a.csv"])
def test_damaged_annotations(name, tmp_path):
    path = tmp_path / name
    if name == "a.png":
        Image.fromarray((CUBE[0] * 3).astype("u1")).save(path)
    elif name == "a.geojson":
        files.geojson(path, files.feature("a", [files.box(1, 1, 9, 6), files.box(2, 2, 4, 4)]))
    else:
        vertices = "".join(f"0,polygon,{i},{y},{x}\n" for i, (x, y) in enumerate(files.box(1, 1, 9, 6)))
        path.write_text(f"index,shape-type,vertex-index,axis-0,axis-1\n{vertices}")
    expected = read_labels(path, (8, 12))
    for only_cut in damaged_copies(tmp_path):
        labels = outcome(lambda: read_labels(path, (8, 12)), tmp_path)
        if labels is not None and (name == "a.png" or (only_cut and name == "a.geojson")):
            np.testing.assert_array_equal(labels, expected)


@pytest.mark.parametrize("name", ["cores.csv", "cores.xlsx"])
def test_damaged_tables(name, tmp_path):
    (tmp_path / "classes.csv").write_text("value,name,colour\n1,tumour,red\n2,stroma,#00ff00\n")
    rows = [["core", "patient", "li"], ["a", "007", "a.tif"], ["b", "7", "scans/b.tif"]]
    if name == "cores.csv":
        (tmp_path / name).write_text("\n".join(map(",".join, rows)))
    else:
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(tmp_path / name)
    for _ in damaged_copies(tmp_path):
        outcome(lambda: read_cores(tmp_path / name, ["patient", "li"], check_files=False), tmp_path)
