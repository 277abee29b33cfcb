"""What several test files do."""

import csv
import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import tifffile

import napari_finegrain as fg
from napari_finegrain.cli import main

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
