"""A small study of two slides, each with an A1 and an A2, and the things that people do to it."""

import csv
from dataclasses import replace
from functools import cache

import numpy as np
import torch
from support import SAMPLE, delivered, finegrain, table, with_class, written

import napari_finegrain as fg
from napari_finegrain.review.reviewer import Reviewer
from napari_finegrain.store.opening import open_review
from napari_finegrain.store.study_record import read_study

SIDE = 20
WIDTH_UM = 11 * SIDE


@cache
def slide(name):
    """Its LI and HI mosaics."""
    cores = [fg.simulate_core(seed, side=SIDE) for seed in {"S1": (3, 4), "S2": (5, 6), "S3": (8, 9)}[name]]
    stacks = [[getattr(core, scan) for core in cores] for scan in ("li", "hi")]
    return [
        replace(pair[0], data=np.concatenate([stack.data for stack in pair], 2), origin_um=(5000.0, 9000.0))
        for pair in stacks
    ]


def other_model(path):
    """The sample's, but keener on its second class."""
    model = fg.load_model(SAMPLE)
    with torch.no_grad():
        model.segmenters[0].network.classifier.bias[1] += 1
    fg.save_model(replace(model), path)
    return path


def row_for(slide_name, position, patient):
    box = {"x_um": position * WIDTH_UM, "y_um": 0, "width_um": WIDTH_UM, "height_um": WIDTH_UM}
    li = f"{slide_name}.ome.tif"
    return {"core": f"A{position + 1}", "patient": patient, "slide": slide_name, "li": li, **box}


class Lab:
    def __init__(self, place):
        self.place = place
        self.study = place / "study"
        self.table = place / "cores.csv"
        for name in ("S1", "S2", "S3"):
            written(place / f"{name}.ome.tif", slide(name)[0])
        patients = [("S1", 0, "ann"), ("S1", 1, "bo"), ("S2", 0, "ann"), ("S2", 1, "cy")]
        self.rows = [row_for(*core) for core in patients]

    def batch(self, *options, model=SAMPLE, status=0):
        with self.table.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, dict.fromkeys(key for row in self.rows for key in row))
            writer.writeheader()
            writer.writerows(self.rows)
        options = options if "--budget" in options else ("--budget", "1%", *options)
        return finegrain("batch", model, self.table, "-o", self.study, *options, status=status)

    def folder(self, slide_name, name):
        (core,) = [core for core in read_study(self.study).cores if core.title == f"{slide_name} {name}"]
        return self.study / core.folder

    def change(self, folder, change_marks):
        case = open_review(folder)
        fg.save_review(Reviewer().review(case.with_marks(change_marks(case.marks))), folder)

    def mark(self, folder, row=8):
        where = np.zeros((SIDE, SIDE), bool)
        where[row, 6:14] = True
        self.change(folder, lambda marks: with_class(marks, where, 6))

    def files_for(self, regions, name="back"):
        """Each region is cut from the slide that its core's row names."""
        scans = {core.title: core.row.li.name.partition(".")[0] for core in read_study(self.study).cores}
        return [
            file
            for region in regions
            for file in delivered(
                self.place / name, slide(scans[f"{region['slide']} {region['core']}"])[1], [region]
            )
        ]

    def deliver(self, *titles):
        regions = [row for row in self.read("plan") if f"{row['slide']} {row['core']}" in titles]
        return finegrain("fuse", self.study, *self.files_for(regions))

    def read(self, name):
        return table(self.study / f"{name}.csv")

    def measured(self, measure="malignant epithelium"):
        """The rows of one measure, by the core's title or the patient."""
        rows = [row for row in self.read("measures") if row["measure"] == measure]
        return {f"{row['slide']} {row['core']}" if row["core"] else row["patient"]: row for row in rows}

    def swap_scans(self, first, second):
        for column in ("li", "x_um"):
            one, other = self.rows[first], self.rows[second]
            one[column], other[column] = other[column], one[column]
