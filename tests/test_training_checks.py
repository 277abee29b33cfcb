"""What training refuses, corrects and admits."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import SAMPLE, altered, finegrain, summary, table, written

import napari_finegrain as fg
from napari_finegrain.core.progress import silent
from napari_finegrain.core.windows import Window
from napari_finegrain.io.cores_table import write_cores
from napari_finegrain.training.data.checking import check_cores
from napari_finegrain.training.data.fields import Field
from napari_finegrain.training.data.reading import open_readers
from napari_finegrain.training.data.split import hold_out


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return fg.write_cohort(tmp_path_factory.mktemp("checked"), range(40, 44), side=40)


@pytest.fixture
def cores(original, tmp_path):
    return fg.read_cores(shutil.copytree(original.parent, tmp_path / "cohort") / "cores.csv")


def checked(cores):
    readers, li, hi, _ = open_readers(cores, fg.TrainOptions(), silent)
    return readers, check_cores(readers, li, hi, "cores.csv", silent)


def relabel(core, change):
    Image.fromarray(np.ascontiguousarray(change(np.array(Image.open(core.labels))))).save(core.labels)


def test_sound_cores_get_no_remark(cores):
    assert checked(cores)[1] == []


def test_another_cores_survey_and_turned_labels_are_refused_by_name(cores, tmp_path):
    shutil.copy(cores.cores[0].li, cores.cores[1].li)
    relabel(cores.cores[2], np.transpose)
    relabel(cores.cores[3], np.flipud)
    _, *lines = finegrain("train", cores.path, "-o", tmp_path / "m", status=2).err.split("Row ")
    for line, name, cause in zip(
        lines, (41, 42, 43), ("same tissue", "transposed", "top to bottom"), strict=True
    ):
        assert f"simulated{name}:" in line
        assert cause in line


@pytest.mark.parametrize("shift", [(0, 3), (-2, 1)])
def test_a_small_offset_is_corrected_and_reported(cores, shift):
    own = cores.cores[1]
    labels = checked(cores)[0][1].labels()
    written(own.li, altered(fg.read_stack(own.li), lambda x: np.roll(x, shift, (1, 2))))
    readers, (note,) = checked(cores)
    assert note.startswith(f"simulated41: HI's offset from LI, of {-11 * shift[1]}, {-11 * shift[0]} µm")
    inner = Window(4, 4, 36, 36)
    li, hi = readers[1].li.read(inner), readers[1].hi.read(inner, 10)
    assert np.abs(li[3] - hi[9].reshape(32, 10, 32, 10).mean(axis=(1, 3))).max() < 0.02
    moved = np.roll(labels, np.multiply(shift, 10), (0, 1))
    np.testing.assert_array_equal(readers[1].labels()[inner.slices(10)], moved[inner.slices(10)])


def test_empty_and_foreign_labels_are_named(cores):
    relabel(cores.cores[0], lambda labels: 0 * labels)
    relabel(cores.cores[1], lambda labels: np.random.default_rng(0).integers(1, 7, labels.shape, np.uint8))
    empty, foreign = checked(cores)[1]
    assert empty.startswith("simulated40: simulated40_labels.png has no annotation")
    assert foreign.startswith("simulated41: simulated41_labels.png fits its image far worse")


@given(st.lists(st.tuples(st.sampled_from("PQRST"), st.sampled_from("abc"), st.booleans()), min_size=1))
def test_no_patient_is_ever_on_both_sides(rows):
    fields = [
        Field(k, patient, slide, None, None, None, np.array([1, 2]), None, corrected and k % 3 == 0)
        for k, (patient, slide, corrected) in enumerate(rows)
    ]
    training, held_out, _ = hold_out(fields, 2, 0)
    assert training
    assert not {field.patient for field in training} & {field.patient for field in held_out}
    assert not any(field.is_correction for field in held_out)
    if len({field.patient for field in fields if not field.is_correction}) > 1:
        assert held_out or any(field.is_correction for field in fields)


def test_with_one_patient_no_score_is_given(cores, tmp_path):
    write_cores(cores.path, [replace(core, patient="P") for core in cores.cores[:2]], cores.classes)
    said = finegrain("train", cores.path, "-o", tmp_path / "m", "--steps", 3, "--mode", "none").out
    assert "untested" in said
    assert "F1" not in said
    card = fg.load_model(tmp_path / "m").card
    assert (card.held_out_cores, {f1 for mode in card.modes for f1 in mode.f1}) == (0, {None})


def test_a_weak_model_and_a_class_that_it_cannot_find_are_said_everywhere(model, core, cohort, tmp_path):
    li, *others = model.card.modes
    weak = replace(model, card=replace(model.card, modes=(replace(li, f1=(0.3,) * 5 + (0.0,)), *others)))
    weak = replace(weak, segmenters=fg.load_model(SAMPLE).segmenters)
    weak.segmenters[0].network.classifier.bias[-1] = -1000
    fg.save_model(weak, tmp_path / "weak")
    said = finegrain("batch", tmp_path / "weak", cohort, "-o", tmp_path / "out").out
    folder = tmp_path / "out/simulated20"
    rows = table(tmp_path / "out/cohort.csv")[0], table(tmp_path / "out/patients.csv")[0]
    report = (folder / "report.html").read_text("utf-8")
    for text in (said, report, str(summary(folder)["notes"]), *(row["model_caveats"] for row in rows)):
        assert "is weak: its F1 on held-out patients is 25" in text
        assert "cannot find other" in text
    assert summary(folder)["areas_mm2"]["survey"]["other"] is None
    assert [(row["survey_other_mm2"], row["fused_from"]) for row in rows] == [("", "simulated re-scans")] * 2
