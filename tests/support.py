"""What several test files do."""

import csv
import errno
import io
import json
import os
import sys
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import tifffile

import napari_finegrain as fg
from napari_finegrain.cli import main
from napari_finegrain.core.sparse_map import SparseMap, Stroke
from napari_finegrain.report.plan_table import plan_columns

ROOT = Path(__file__).parents[1]
SAMPLE = ROOT / "sample_data" / "simulated.finegrain"
MAPS = ("classes", "categories", "eu", "au", "uar", "drue")


class Run(NamedTuple):
    status: int
    out: str
    err: str


def finegrain(*arguments, status=0):
    """The real command, in this process, so that torch is imported once."""
    out, err, ended = io.StringIO(), io.StringIO(), 0
    with (
        mock.patch.object(sys, "argv", ["finegrain", *map(str, arguments)]),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stop:
            ended = stop.code
    assert ended == status, err.getvalue()
    return Run(ended, out.getvalue(), err.getvalue())


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def summary(folder):
    return json.loads((folder / "summary.json").read_text("utf-8"))


def saved_map(folder, name):
    return tifffile.imread(folder / f"{name}.ome.tif")


def contents(folder):
    return {
        path.relative_to(folder): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and path.name != ".lock"
    }


def altered(stack, change, **fields):
    return replace(stack, data=np.asarray(change(np.array(stack.data)), np.float32), **fields)


def written(path, stack):
    path.parent.mkdir(exist_ok=True)
    fg.write_stack(path, stack)
    return path


def cut(hi, region, drift=(0, 0)):
    """What an instrument would deliver for a row of plan.csv: its bands only. `drift` is in HI pixels."""
    size = hi.pixel_size_um[0]
    top, left, height, width = (
        round(float(region[f"{name}_um"]) / size) for name in ("y", "x", "height", "width")
    )
    bands = tuple(float(band) for band in region["bands"].split(";"))
    rows, cols = (
        np.arange(start, start + count)
        for start, count in ((top + drift[0], height), (left + drift[1], width))
    )
    data = (
        np.asarray(hi.data)
        .take(rows, axis=1, mode="clip")
        .take(cols, axis=2, mode="clip")[[hi.bands.index(band) for band in bands]]
    )
    return fg.Stack(np.array(data), bands, hi.pixel_size_um, hi.signal, name=f"{region['region']}.ome.tif")


def delivered(folder, hi, regions):
    """The instrument's files for these rows of plan.csv."""
    return [written(folder / stack.name, stack) for stack in (cut(hi, region) for region in regions)]


@contextmanager
def held_open(path, once=lambda: True):
    """As Windows behaves while a spreadsheet has the file open, from when `once` is true."""
    real = {name: getattr(os, name) for name in ("replace", "rename", "unlink")}

    def guarded(name, *paths, **options):
        if any(Path(each).absolute() == path for each in paths) and once():
            raise PermissionError(errno.EACCES, "The file is in use by another process", str(paths[0]))
        return real[name](*paths, **options)

    with mock.patch.multiple(os, **{name: partial(guarded, name) for name in real}):
        yield


def scanned(review, hi):
    """The instrument's stacks for every region of a review's plan."""
    columns = plan_columns(review.round, review.case.analysis.survey.stack)
    return [cut(hi, dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)]


def overlaps(boxes):
    """Whether any two share some area."""
    starts, ends = np.maximum(boxes[:, None, :2], boxes[:, :2]), np.minimum(boxes[:, None, 2:], boxes[:, 2:])
    return np.count_nonzero((ends - starts > 1e-6).all(axis=2)) > len(boxes)


def with_class(marks, where, value):
    """On a mask of the sample model's LI grid."""
    return marks.with_class(SparseMap(where.shape, 10), Stroke(where, step=10), value)


def with_exclusion(marks, where, reason):
    return marks.with_exclusion(SparseMap(where.shape, 10), Stroke(where, step=10), reason)
