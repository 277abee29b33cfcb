"""Marks on the HI grid, the review list, painting with no model, and teaching a model."""

from dataclasses import replace

import numpy as np
import pytest
from format_writers import box, feature, geojson
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import ROOT, SAMPLE, finegrain, saved_map, summary

import napari_finegrain as fg
from napari_finegrain.core.sparse_map import SparseMap, Stroke
from napari_finegrain.core.windows import Window
from napari_finegrain.io.cores_table import Core, write_cores
from napari_finegrain.review.areas import model_source
from napari_finegrain.review.marking import Judgement, marked
from napari_finegrain.review.merging import merged
from napari_finegrain.review.reviewer import Reviewer
from napari_finegrain.review.worklist import findings
from napari_finegrain.session.history import History
from napari_finegrain.simulation.anatomy import Planted
from napari_finegrain.store.opening import open_review
from napari_finegrain.teaching.classifiers import Examples, better_network, fit_linear
from napari_finegrain.teaching.filter_bank import FilterBank
from napari_finegrain.teaching.painting import Painter, Painting
from napari_finegrain.training.data.painting import labels_in


@pytest.fixture(scope="module")
def review(analysis, core):
    return fg.plan(analysis, hi=core.hi)


def square(top, left, side):
    return Stroke(np.ones((side, side), bool), top, left)


@given(st.integers(0, 10**6))
def test_a_sparse_map_is_the_array_that_the_same_strokes_would_make(seed):
    rng = np.random.default_rng(seed)
    sparse, dense = SparseMap((53, 31), 3), np.zeros((159, 93), int)
    for value in rng.integers(0, 3, 4).tolist():
        stroke = Stroke(
            rng.random((20, 12)) < 0.7, *rng.integers(-30, 120, 2).tolist(), int(rng.integers(1, 5))
        )
        sparse = sparse.painted(stroke, value)
        canvas = np.zeros((400, 400), bool)
        whole = stroke.mask.repeat(stroke.step, 0).repeat(stroke.step, 1)
        canvas[30 + stroke.top :, 30 + stroke.left :][: len(whole), : whole.shape[1]] = whole
        dense[canvas[30:189, 30:123]] = value
    spans = tuple(slice(int(rng.integers(50)), None, int(rng.integers(1, 9))) for _ in "yx")
    np.testing.assert_array_equal(sparse[spans], dense[spans])
    assert sparse.digest == SparseMap.of(dense, 3).digest == sparse.rescaled(6).rescaled(3).digest
    assert sparse.area() == np.count_nonzero(dense) / 9


def test_marks_finer_than_a_survey_pixel_are_counted_saved_and_signed(review, tmp_path):
    case = review.case
    case = case.with_marks(case.marks.with_added_class("ink", case.analysis.model.classes))
    verdicts = (
        Judgement("class", case.classes[-1].value),
        Judgement("confirm"),
        Judgement("exclude", reason="tear"),
    )
    for top, verdict in zip((303, 307, 330), verdicts, strict=True):
        case = case.with_marks(marked(case, model_source(review), square(top, 301, 7), verdict, "AB"))
    fg.save_review(Reviewer().review(case), tmp_path / "r", geojson=True)
    again, areas = open_review(tmp_path / "r"), summary(tmp_path / "r")["areas_mm2"]
    assert (again.marks.digest, again.marks.record) == (case.marks.digest, case.marks.record)
    assert [action.what for action in again.marks.record] == [
        "set to ink",
        "confirmed the model",
        "excluded: tear",
    ]
    assert areas["reviewed"]["ink"] == pytest.approx(4 * 7 * 1.21e-6)
    assert sum(areas["fused"].values()) - sum(areas["reviewed"].values()) == pytest.approx(49 * 1.21e-6)
    np.testing.assert_array_equal(saved_map(tmp_path / "r", "fused"), review.fused.classes)
    np.testing.assert_array_equal(
        saved_map(tmp_path / "r", "pathologist-classes-hi")[307:314, 301:308],
        review.fused.classes[307:314, 301:308],
    )
    assert "3 marks by AB" in (tmp_path / "r" / "report.html").read_text("utf-8")


def test_undo_takes_back_only_ones_own_mark(review):
    case, history = review.case, History()
    mine, theirs = (
        marked(case, model_source(review), square(top, 300, 9), Judgement("class", 1), who)
        for top, who in ((200, "me"), (400, "them"))
    )
    history.add(case, mine)
    both = case.with_marks(merged(case.marks, mine, theirs, lambda: None))
    undone = history.stepped(both, back=True)
    assert (undone.digest, undone.record) == (theirs.digest, theirs.record)
    assert history.stepped(both.with_marks(undone), back=False).digest == both.marks.digest


def test_the_list_has_regions_of_one_class_that_hold_more_than_their_share_of_errors(review, core):
    listed, wrong = findings(review), (review.fused.classes != core.labels) & (review.fused.classes > 0)
    area = errors = 0
    for finding in listed:
        box = finding.where.window.slices()
        assert set(review.fused.classes[box][finding.where.mask]) == {finding.value}
        if area < 0.1 * np.count_nonzero(review.fused.classes):
            area, errors = area + finding.where.mask.sum(), errors + wrong[box][finding.where.mask].sum()
    assert errors > 0.3 * wrong.sum()
    assert any(finding.is_unfamiliar for finding in listed[:5])


def test_strokes_on_one_core_classify_another_and_a_slide_is_predicted_where_it_is_in_view(core):
    other = fg.simulate_core(8, side=32, plant=())
    painter = Painter(FilterBank.for_scan(core.hi))
    strokes = core.labels * (np.arange(640) % 50 < 3) * (core.planted == 0)
    painter.learn([Painting(core.hi, labels_in(core.hi, strokes))])
    found = painter.predict(Painting(other.hi, labels_in(other.hi)), Window(0, 0, 9, 9))
    tissue = other.labels > 0
    assert np.mean(found.classes[tissue] == other.labels[tissue]) > 0.9
    assert found.doubt[tissue & (found.classes != other.labels)].mean() > 2 * found.doubt[tissue].mean()
    slide = replace(other.hi, data=np.tile(other.hi.data, (1, 4, 4)))
    seen = painter.predict(Painting(slide, labels_in(slide)), Window(640, 320, 960, 640))
    assert np.mean(seen.source(slice(640, 960), slice(320, 640))[tissue] == found.classes[tissue]) > 0.99


def test_the_network_takes_over_only_where_it_does_better():
    rng = np.random.default_rng(0)
    features, places = rng.normal(size=(1500, 4)).astype(np.float32), np.arange(1500) // 50
    for labels, takes_over in ((features[:, 0] > 0, False), (features[:, 0] * features[:, 1] > 0, True)):
        examples = Examples(features, labels + 1, places)
        assert (better_network(examples, fit_linear(examples)) is not None) == takes_over


def test_a_fold_taught_on_one_survey_is_found_on_another_and_outlasts_the_next_lesson(
    model, core, core_files, cohort, tmp_path
):
    Image.fromarray(np.uint8(9) * (core.planted == Planted.FOLD)).save(tmp_path / "fold.png")
    row = Core("a", li=core_files[0], labels=tmp_path / "fold.png")
    write_cores(tmp_path / "cores.csv", [row], [replace(model.classes[0], value=9, name="fold")])
    before = SAMPLE.read_bytes()
    told = finegrain("teach", SAMPLE, tmp_path / "cores.csv", "-o", tmp_path / "new.finegrain").out
    assert "That added fold" in told
    assert SAMPLE.read_bytes() == before
    once = fg.load_model(tmp_path / "new.finegrain")
    assert once.classes[-1].colour not in {entry.colour for entry in model.classes}
    own = fg.analyze(once, core.li)
    assert np.mean(own.eu[core.planted_on_li(Planted.FOLD)] < once.card.modes[0].tau_eu) > 0.9
    twice = fg.teach(once, cohort)
    assert twice.on_labels[1] > twice.on_labels[0]
    assert twice.on_calibration[1] > twice.on_calibration[0] - 0.01
    other = fg.simulate_core(8, plant=tuple(Planted))
    for taught in (once, twice.model):
        fused = fg.plan(fg.analyze(taught, other.li), fg.Settings(rounds=2), hi=other.hi).fused.classes
        assert np.mean(fused[other.planted == Planted.FOLD] == 7) > 0.6
        assert np.mean(fused[other.planted == 0] == 7) < 0.02
    with pytest.raises(fg.FinegrainError, match="used in training"):
        fg.evaluate([twice.model], cohort, quick=True)


def test_teaching_with_a_full_scan_changes_the_fused_answer_too(model, review, core, core_files, tmp_path):
    """The pathologist calls all loose stroma dense."""
    Image.fromarray(np.uint8(4) * (core.labels == 3)).save(tmp_path / "own.png")
    write_cores(
        tmp_path / "cores.csv",
        [Core("a", li=core_files[0], hi=core_files[1], labels=tmp_path / "own.png")],
        None,
    )
    taught = fg.teach(model, tmp_path / "cores.csv")
    fused = fg.plan(
        fg.analyze(taught.model, core.li), fg.Settings(uniform="HI", budget="100%"), hi=core.hi
    ).fused
    assert np.mean(fused.classes[core.labels == 3] == 4) > 0.5
    assert "lost" in taught.warning


def test_a_model_of_format_1_learns_a_class_from_outlines(tmp_path):
    old = fg.load_model(next((ROOT / "tests" / "format1").rglob("*.finegrain")))
    row = fg.read_cores(fg.write_cohort(tmp_path / "cores", [3], side=24)).cores[0]
    geojson(tmp_path / "a.geojson", feature("ink", [box(80, 80, 150, 150)]))
    write_cores(tmp_path / "cores.csv", [replace(row, labels=tmp_path / "a.geojson")], None)
    fg.teach(old, tmp_path / "cores.csv", tmp_path / "new.finegrain")
    new = fg.load_model(tmp_path / "new.finegrain")
    assert new.classes[-1].name == "ink"
    review = fg.plan(
        fg.analyze(new, fg.read_stack(row.li)), fg.Settings(accept_flagged=True), hi=fg.read_stack(row.hi)
    )
    assert np.mean(review.fused.classes[90:140, 90:140] == new.classes[-1].value) > 0.5


@pytest.mark.parametrize(
    ("rows", "words"), [("a,,a.png", "no scan"), ("a,li.ome.tif,blank.png", "Label more")]
)
def test_a_table_that_teaches_nothing_is_refused(core, tmp_path, rows, words):
    fg.write_stack(tmp_path / "li.ome.tif", core.li)
    Image.fromarray(core.labels).save(tmp_path / "a.png")
    Image.fromarray(0 * core.labels).save(tmp_path / "blank.png")
    (tmp_path / "cores.csv").write_text(f"core,li,labels\n{rows}\n")
    assert (
        words
        in finegrain("teach", SAMPLE, tmp_path / "cores.csv", "-o", tmp_path / "m.finegrain", status=2).err
    )
    assert (
        "one of the inputs" in finegrain("teach", SAMPLE, tmp_path / "cores.csv", "-o", SAMPLE, status=2).err
    )
    assert not (tmp_path / "m.finegrain").exists()
