"""A study of two slides, driven at random. No file ever shows a number that its record does not give."""

import os
import random
import shutil
from contextlib import suppress
from unittest import mock

import numpy as np
import pytest
import tifffile
from support import SAMPLE, contents, finegrain, summary
from two_slides import SIDE, Lab, other_model, row_for, slide

from napari_finegrain.review.reviewer import Reviewer
from napari_finegrain.store.opening import open_review
from napari_finegrain.store.record_files import read_stored_record
from napari_finegrain.store.saving import save
from napari_finegrain.store.study_record import read_study
from napari_finegrain.store.study_tables import write_tables

RECORDS = ("batch.json", "model-*", "record.json", "survey.*", "rounds.*", "rescans.json", "acquired/*")
MARKS = ("pathologist-classes.ome.tif", "pathologist-marks.safetensors")


class Killed(BaseException):
    pass


def derived_afresh(study, place):
    """A copy of the records alone, with every result, table and page worked out again."""
    fresh = place / "fresh" / study.name
    shutil.rmtree(fresh.parent, ignore_errors=True)
    folders = [core.folder for core in read_study(study).cores]
    for name in (".", *folders):
        for path in (path for pattern in (*RECORDS, *MARKS) for path in (study / name).glob(pattern)):
            (fresh / path.relative_to(study)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, fresh / path.relative_to(study))
    for name in folders:
        reviewer = Reviewer()
        save(reviewer.review(open_review(fresh / name)), fresh / name, reviewer, by_study=True)
    write_tables(fresh)
    return fresh


def assert_same_files(study, fresh):
    def shown(folder):
        paths = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
        return {path for path in paths if path.parts[0] != "replaced" and "/." not in f"/{path.as_posix()}"}

    assert shown(study) == shown(fresh)
    for name in shown(fresh):
        if name.suffix == ".tif":
            np.testing.assert_array_equal(tifffile.imread(study / name), tifffile.imread(fresh / name), name)
        elif name.suffix in (".csv", ".html", ".json", ".geojson"):
            assert (study / name).read_text("utf-8") == (fresh / name).read_text("utf-8"), name


class World(Lab):
    def __init__(self, place, rng):
        super().__init__(place)
        self.rng = rng
        self.model = SAMPLE
        self.models = [SAMPLE, other_model(place / "other.finegrain")]
        self.options = ()
        self.marked, self.returned = {}, {}  # by scan: its marked rows, and how many files it has had
        self.run()

    def run(self):
        self.batch(*self.options, model=self.model)

    def scan_of(self, core):
        return core.row.li.name, core.row.box_um[0]

    def any_core(self):
        return self.rng.choice(read_study(self.study).cores)

    def mend_a_patient(self):
        self.rng.choice(self.rows)["patient"] = self.rng.choice(["ann", "bo", "di", ""])
        self.run()

    def swap_two_scans(self):
        self.swap_scans(*self.rng.sample(range(len(self.rows)), 2))
        self.run()

    def give_a_core_another_scan(self):
        used = {(row["li"], row["x_um"]) for row in self.rows}
        scans = [row_for(name, position, "") for name in ("S1", "S2", "S3") for position in range(2)]
        free = self.rng.choice([scan for scan in scans if (scan["li"], scan["x_um"]) not in used])
        self.rng.choice(self.rows).update(li=free["li"], x_um=free["x_um"])
        self.run()

    def drop_or_add_a_row(self):
        if len(self.rows) == 4:
            self.dropped = self.rows.pop()
        elif all((row["li"], row["x_um"]) != (self.dropped["li"], self.dropped["x_um"]) for row in self.rows):
            self.rows.append(self.dropped)
        self.run()

    def change_the_model(self):
        self.model = self.models[self.model == SAMPLE]
        self.run()

    def change_a_setting(self):
        choices = [("--tau-au", "0.3"), ("--budget", "2%", "--share-budget"), ("--measure", "other > 5"), ()]
        self.options = self.rng.choice(choices)
        self.run()

    def mark_a_core(self):
        core, row = self.any_core(), self.rng.randrange(SIDE)
        self.mark(self.study / core.folder, row)
        self.marked.setdefault(self.scan_of(core), set()).add(row)

    def deliver_a_region(self):
        if regions := [row for row in self.read("plan") if row["status"] == "to scan"]:
            region = self.rng.choice(regions)
            finegrain("fuse", self.study, *self.files_for([region]))
            (core,) = [
                c for c in read_study(self.study).cores if c.title == "{slide} {core}".format(**region)
            ]
            self.returned[self.scan_of(core)] = self.returned.get(self.scan_of(core), 0) + 1

    def plan_a_round(self):
        finegrain("plan", self.study, "--budget", self.rng.choice(["1%", "3%"]), "--for-question")

    def remount_a_slide(self):
        shift = self.rng.randrange(900)
        points = [
            f"--landmark={x},{y},{x + shift},{y}" for x, y in [(9000, 5000), (9400, 5000), (9000, 5200)]
        ]
        finegrain("plan", self.study, "--slide", self.rng.choice(["S1", "S2"]), *points)

    def move_the_study(self):
        self.study = self.study.rename(self.place / f"study {self.rng.randrange(10**6)}")
        finegrain("measure", self.study)

    def do_what_is_refused(self):
        before = contents(self.study)
        stray = self.files_for(self.read("plan")[:1], "stray")
        commands = [("plan", self.study, "--landmark=1,2,3,4"), ("measure", self.study, "--measure", "x > 1")]
        commands += [
            ("fuse", self.study, file.replace(file.with_name("00000000-r1-0001.tif"))) for file in stray
        ]
        finegrain(*self.rng.choice(commands), status=2)
        assert contents(self.study) == before

    def kill_during(self, step):
        """The study is put back as it was just before one of the step's renames, with no tidying up."""
        steps_left, frozen = self.rng.randrange(60), self.place / "frozen"

        def stepping(real):
            def rename(*paths):
                nonlocal steps_left
                steps_left -= 1
                if steps_left == -1:
                    shutil.copytree(self.study, frozen)
                if steps_left < 0:
                    raise Killed
                real(*paths)

            return rename

        with (
            mock.patch.multiple(os, replace=stepping(os.replace), rename=stepping(os.rename)),
            suppress(Killed),
        ):
            step()
        if frozen.exists():
            shutil.rmtree(self.study)
            frozen.rename(self.study)
        finegrain("measure", self.study)

    def check(self, *, was_killed):
        record = read_study(self.study)
        for core in record.cores:
            folder, scan = self.study / core.folder, self.scan_of(core)
            case = open_review(folder)
            left = round(scan[1] / 11)
            surveyed = slide(scan[0].partition(".")[0])[0].data[:, :, left : left + SIDE]
            np.testing.assert_array_equal(case.analysis.survey.stack.data, surveyed)
            assert (summary(folder)["patient"], read_stored_record(folder).model.digest) == (
                core.row.patient,
                record.model,
            )
            marks = case.marks.classes
            marked = set(np.flatnonzero(marks.coarse.any(axis=1)).tolist()) if marks else set()
            if was_killed:  # The step's own mark or file may have been kept, or not.
                assert marked >= self.marked.get(scan, set())
                assert len(case.delivered.patches) >= self.returned.get(scan, 0)
                self.marked[scan], self.returned[scan] = marked, len(case.delivered.patches)
            assert marked == self.marked.get(scan, set())
            assert len(case.delivered.patches) == self.returned.get(scan, 0)
        assert all(row["status"] not in ("failed", "interrupted") for row in self.read("cohort"))
        assert_same_files(self.study, derived_afresh(self.study, self.place))


@pytest.mark.parametrize("seed", range(int(os.environ.get("FINEGRAIN_WALKS", 2))))
def test_every_file_is_what_a_fresh_run_from_the_record_gives(seed, tmp_path, monkeypatch):
    # With one worker, a kill finds no other thread half way through its own step.
    monkeypatch.setattr("napari_finegrain.study.cluster._LOCAL_WORKERS", 1)
    monkeypatch.setattr("napari_finegrain.study.running._WRITERS", 1)
    rng = random.Random(seed)
    world = World(tmp_path, rng)
    killable = [
        world.mend_a_patient,
        world.swap_two_scans,
        world.give_a_core_another_scan,
        world.drop_or_add_a_row,
        world.change_the_model,
        world.change_a_setting,
        world.mark_a_core,
        world.deliver_a_region,
        world.plan_a_round,
        world.remount_a_slide,
    ]
    others = [world.move_the_study, world.do_what_is_refused]
    steps = [*killable, *others]
    for step in [world.mark_a_core, world.deliver_a_region, *rng.sample(steps, len(steps))]:
        was_killed = step in killable and rng.random() < 0.35
        world.kill_during(step) if was_killed else step()
        world.check(was_killed=was_killed)
