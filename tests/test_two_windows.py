"""Two windows on one folder, driven at random. No mark, exported region or re-scan is ever lost."""

import os
import random
import shutil
from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SAMPLE, delivered, finegrain, table, with_class, with_exclusion, written

import napari_finegrain as fg
from napari_finegrain.review.marks import ALWAYS, NEVER, Marks
from napari_finegrain.review.merging import merged, settled
from napari_finegrain.session import controller
from napari_finegrain.session.state import DockState
from napari_finegrain.session.tasks import TaskQueue
from napari_finegrain.store.opening import open_review

SIDE = 20


def marks_in(marks):
    """Every mark, standing or disputed, as (kind, row, col, what it says)."""
    found = set()
    for each in (marks, *marks.disputed):
        for kind, values in each.maps.items():
            for row, col in np.argwhere(values).tolist():
                value = int(values[row, col])
                found.add((kind, row, col, each.reasons[value - 1] if kind == "excluded" else value))
    return found


def with_mark(marks, kind, row, col, value):
    where = np.zeros((SIDE, SIDE), bool)
    where[row, col] = True
    if kind == "rescan":
        return marks.with_rescan(np.where(where, value, marks.maps.get("rescan", 0)))
    return with_class(marks, where, value) if kind == "classes" else with_exclusion(marks, where, value)


def random_mark(rng):
    """On few pixels, so that the windows often collide."""
    kind = rng.choice(["classes", "classes", "excluded", "rescan"])
    values = {"classes": range(1, 7), "excluded": ["fold", "tear"], "rescan": [ALWAYS, NEVER]}
    return kind, rng.randrange(9, 11), rng.randrange(9, 11), rng.choice(values[kind])


@given(st.integers(0, 10**6))
def test_a_merge_keeps_every_new_mark_and_invents_none(seed):
    rng = random.Random(seed)

    def changed(marks):
        for _ in range(rng.randrange(6)):
            kind, row, col, value = random_mark(rng)
            erased = None if kind == "excluded" else 0
            marks = with_mark(marks, kind, row, col, value if rng.random() < 0.8 else erased)
        return marks

    base = changed(Marks())
    mine, theirs = changed(base), changed(base)
    both = merged(base, mine, theirs, None)
    old, own, other = map(marks_in, (base, mine, theirs))
    assert marks_in(both) == (own - old) | (other - old) | (own & other)
    assert marks_in(settled(both, use_later=True)) >= own - old
    assert marks_in(settled(both, use_later=False)) >= other - old


class World:
    """The folder, the two windows, and a record of all that must never be lost."""

    def __init__(self, place, core, models, rng):
        self.place, self.core, self.models, self.rng = place, core, models, rng
        self.folder = place / "review"
        finegrain("analyze", SAMPLE, written(place / "li.ome.tif", core.li), "-o", self.folder)
        self.marks, self.regions = set(), {}
        self.windows, self.given_up = [None, None], [set(), set()]
        for k in range(2):
            self.start(k)

    def as_user(self, k):
        """Each has a home of their own, so that one's crash can be staged without the other's."""
        os.environ["FINEGRAIN_HOME"] = str(self.place / f"home{k}")
        return self.windows[k]

    def start(self, k):
        self.as_user(k)
        self.windows[k] = controller.Controller(DockState(), TaskQueue())
        self.windows[k].open_stack(self.folder)
        self.settle(k)

    def settle(self, k):
        self.windows[k].tasks.wait()
        assert self.windows[k].state.message.error is None
        self.regions |= {row["region"]: row for row in table(self.folder / "plan.csv")}

    def mark(self, k):
        own, new = self.windows[k], random_mark(self.rng)
        marks = own.state.case.with_marks(with_mark(own.state.case.marks, *new)).marks
        # To paint over a mark that is on screen is to give it up, also where the other window has the same.
        self.given_up[k] |= (covered := marks_in(own.state.case.marks) - marks_in(marks))
        self.marks -= covered
        self.marks |= marks_in(marks) - marks_in(own.state.case.marks) - self.given_up[1 - k]
        own.edit(marks)

    def save(self, k):
        own = self.windows[k]
        frozen, rounds = own.state.case.plan_is_frozen, {name[:-5] for name in self.regions}
        own.save(self.folder)
        self.settle(k)
        assert not frozen or {name[:-5] for name in self.regions} == rounds

    def change_a_setting(self, k):
        choices = [{"budget": "0%"}, {"budget": "0.5%"}, {"budget": "3%"}, {"tau_au": 0.2}, {"tile_um": 55}]
        self.windows[k].change(**self.rng.choice(choices))

    def change_the_model(self, k):
        self.windows[k].open_model(self.rng.choice(self.models))

    def deliver(self, k):
        """Any region that was ever exported: in the window if it knows of it, or else by command."""
        name = self.rng.choice(sorted(self.regions))
        files = delivered(self.place / "files", self.core.hi, [self.regions[name]])
        own = self.windows[k]
        if any(name in each.identifiers() for each in own.state.case.rounds) and self.rng.random() < 0.7:
            own.add_rescans(files)
        else:
            finegrain("fuse", self.folder, *files)

    def restart(self, k):
        self.windows[k].close()
        self.start(k)

    def kill_during_a_save(self, k):
        own = self.windows[k]
        with self.put_back_as_at_some_step([self.folder, self.place / f"home{k}"]):
            own.save(self.folder)
            own.close()
        self.start(k)

    @contextmanager
    def put_back_as_at_some_step(self, folders):
        """What a kill leaves: the files just as they were before one of the renames, and no tidying up."""
        steps_left, frozen = self.rng.randrange(18), self.place / "frozen"

        def stepping(real):
            def step(*paths):
                nonlocal steps_left
                if (steps_left := steps_left - 1) == -1:
                    for folder in filter(os.path.exists, folders):
                        shutil.copytree(folder, frozen / folder.name)
                real(*paths)

            return step

        with mock.patch.multiple(os, replace=stepping(os.replace), rename=stepping(os.rename)):
            yield
        for folder in folders if frozen.exists() else ():
            shutil.rmtree(folder, ignore_errors=True)
            if (frozen / folder.name).exists():
                (frozen / folder.name).rename(folder)
        shutil.rmtree(frozen, ignore_errors=True)


@pytest.mark.parametrize("seed", range(int(os.environ.get("FINEGRAIN_WALKS", 4))))
def test_nothing_is_ever_lost(seed, model, tmp_path, monkeypatch):
    monkeypatch.setattr(controller, "REST_SECONDS", 0)
    card = replace(
        model.card, tau_drue=1.0, classes=tuple(replace(c, colour="#000000") for c in model.classes)
    )
    fg.save_model(replace(model, card=card), tmp_path / "other.finegrain")
    rng = random.Random(seed)
    world = World(tmp_path, fg.simulate_core(3, side=SIDE), [SAMPLE, tmp_path / "other.finegrain"], rng)
    weights = {
        world.mark: 8,
        world.save: 4,
        world.change_a_setting: 2,
        world.change_the_model: 1,
        world.deliver: 2,
        world.restart: 1,
        world.kill_during_a_save: 2,
    }
    for action in rng.choices(list(weights), list(weights.values()), k=45):
        world.as_user(k := rng.randrange(2))
        action(k)
        world.settle(k)
    for k in range(2):
        world.as_user(k)
        world.save(k)
        world.windows[k].close()

    case = open_review(world.folder)
    assert marks_in(case.marks) >= world.marks
    boxes = {
        name: box.tolist()
        for each in case.rounds
        for name, box in zip(each.identifiers(), each.boxes_um, strict=True)
    }
    for name, row in world.regions.items():
        assert boxes[name][:2] == pytest.approx([float(row["y_um"]), float(row["x_um"])])
    kept = {np.asarray(patch.stack.data).tobytes() for patch in case.delivered.patches}
    for path in (tmp_path / "files").glob("*"):
        stack = fg.read_stack(path)
        order = [
            stack.bands.index(band)
            for band in dict.fromkeys(model.li.bands + model.hi.bands)
            if band in stack.bands
        ]
        assert stack.read(order).tobytes() in kept
