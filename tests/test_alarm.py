from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from support import ROOT, SAMPLE, altered, finegrain, saved_map, summary, table, written

import napari_finegrain as fg
from napari_finegrain.alarm.measurements import measure
from napari_finegrain.alarm.pieces import LARGEST_SIDE, pieces_of
from napari_finegrain.alarm.verdict import FLAGGED, MISSING
from napari_finegrain.evaluation.faults import INSTRUMENT_FAULTS
from napari_finegrain.io.cores_table import Core, write_cores
from napari_finegrain.model.file import model_bytes
from napari_finegrain.report.summarising import summarise_review
from napari_finegrain.review.explain import explain
from napari_finegrain.review.rescan_status import RescanOutcome, outcome_map
from napari_finegrain.uncertainty.thresholds import Category

PIXEL_MM2 = 0.011**2


@pytest.fixture(scope="module")
def sound():
    return [fg.simulate_core(seed).li for seed in range(30, 36)]


def band_times(band, gain, where=np.s_[:]):
    def fault(x):
        x[band][where] *= gain
        return x

    return fault


def beside(sound, fault):
    """A faulty core to the right of a sound one."""
    other = fault(np.array(sound[1].data))
    return altered(sound[0], lambda x: np.concatenate([x, x[:, :, :1].repeat(16, 2) * 0, other], axis=2))


def test_sound_cores_are_quiet_alone_on_bare_slide_and_at_any_size(model, sound, core):
    rng = np.random.default_rng(0)

    def on_bare_slide(x):
        slide, (top, left) = rng.normal(0, 0.003, (4, 200, 200)), rng.integers(136, size=2)
        slide[:, top : top + 64, left : left + 64] = x
        return slide

    stacks = [*sound, core.li, *(altered(stack, on_bare_slide) for stack in sound)]
    stacks += [altered(sound[0], lambda x: np.pad(x, ((0, 0), (30, 9), (5, 50))))]
    stacks += [fg.simulate_core(side, side=side).li for side in (24, 40, 110)]
    assert [fg.analyze(model, stack).verdict.reasons for stack in stacks] == [()] * len(stacks)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (band_times(1, 0), "band 1238 is flat"),
        (band_times(3, 0), "band 1655 is flat"),
        (band_times(1, 0.75), "band 1238 looks too strong or too weak"),
        (band_times(1, 0.85, np.s_[24:40]), "a strip or a tile"),
        (lambda x: x * (1 + 0.2 * np.random.default_rng(0).normal(size=(64, 1))), "striped"),
        (lambda x: ndimage.gaussian_filter(x, (0, 2, 2)), "blurred"),
        (lambda x: 100 * x, ""),
        (INSTRUMENT_FAULTS["bands out of line"], ""),
        (INSTRUMENT_FAULTS["bands 2 pixels out of line"], "out of line"),
        (INSTRUMENT_FAULTS["clipped detector"], "clipped"),
        (INSTRUMENT_FAULTS["smear along the rows"], "smeared"),
        (INSTRUMENT_FAULTS["crosstalk"], "mixed"),
    ],
)
def test_the_alarm_says_what_is_wrong(model, sound, fault, reason):
    verdict = fg.analyze(model, altered(sound[0], fault)).verdict
    assert verdict.score > verdict.limit
    assert reason in verdict.reasons[0]
    assert verdict.advice


@pytest.mark.parametrize("value", [0, np.nan])
@pytest.mark.parametrize("where", [np.s_[12:52, :], np.s_[:, 30:33], np.s_[40:, :], np.s_[20:36, 20:36]])
def test_zeros_and_gaps_are_missing_and_not_bare_slide(model, sound, value, where):
    def fault(x):
        x[:, *where] = value
        return x

    review = fg.plan(fg.analyze(model, altered(sound[0], fault)))
    analysis, areas = review.case.analysis, dict(summarise_review(review).other_areas_mm2)
    assert "missing" in analysis.verdict.reasons[0]
    assert (analysis.verdict.where[where] == MISSING).all()
    assert areas["missing"] == pytest.approx(analysis.tissue[where].size * PIXEL_MM2)
    assert areas["missing"] + areas["masked"] + areas["tissue"] == pytest.approx(64**2 * PIXEL_MM2)


def test_on_a_slide_the_bad_core_is_flagged_and_no_other(model, sound):
    cores = [np.pad(sound[k % 6].data, ((0, 0), (4, 4), (4, 4)), "edge") for k in range(25)]

    def slide():
        return altered(sound[0], lambda _: np.block([cores[k : k + 5] for k in range(0, 25, 5)]))

    assert not fg.analyze(model, slide()).verdict.unfamiliar
    cores[7] = cores[7][[1, 0, 2, 3]]
    analysis, own = fg.analyze(model, slide()), np.zeros((360, 360), bool)
    own[72:144, 144:216] = True
    np.testing.assert_array_equal(analysis.verdict.where == FLAGGED, own & analysis.tissue)


def test_flagged_tissue_is_never_certain_or_confirmed_until_it_is_accepted(model, core):
    analysis = fg.analyze(model, altered(core.li, lambda x: ndimage.gaussian_filter(x, (0, 1.5, 1.5))))
    settings = fg.Settings(tau_eu=1000, tau_au=1, uniform="HI", budget="100%")
    review = fg.plan(analysis, settings, hi=core.hi)
    for categories in (review.sorting.categories, review.current.categories):
        assert set(categories[analysis.tissue]) == {Category.UE}
    assert set(np.unique(outcome_map(review, []))) == {0, RescanOutcome.UNFAMILIAR}
    assert "blurred" in explain(review, 32, 32).sentence
    assert not any(summarise_review(review).areas_mm2.fused.values())
    accepted = fg.plan(analysis, settings.changed(accept_flagged=True))
    assert accepted.sorting.fractions["C"] == 1
    assert summarise_review(accepted).unfamiliar


def test_a_batch_keeps_flagged_tissue_apart_and_ends_by_naming_the_core(sound, tmp_path):
    stacks = {"good": sound[0], "half": beside(sound, band_times(1, 0))}
    cores = [Core(name, "P", li=written(tmp_path / f"{name}.ome.tif", s)) for name, s in stacks.items()]
    write_cores(tmp_path / "cores.csv", cores, None)
    said = finegrain("batch", SAMPLE, tmp_path / "cores.csv", "-o", tmp_path / "out").out
    assert said.endswith("1 core raised the alarm:\n  half: band 1238 is flat\n")
    (good, half), (patient,) = table(tmp_path / "out/cohort.csv"), table(tmp_path / "out/patients.csv")
    flagged = np.count_nonzero(saved_map(tmp_path / "out/half", "classes")[:, 80:]) * PIXEL_MM2
    for row, expected in ((good, 0), (half, flagged)):
        classes = sum(float(area) for name, area in row.items() if name.startswith("survey_"))
        assert float(row["flagged_mm2"]) == pytest.approx(expected)
        assert classes + expected == pytest.approx(float(row["tissue_mm2"]))
    assert float(patient["flagged_mm2"]) == pytest.approx(flagged)
    assert (patient["survey_other_mm2"], patient["not_counted"]) == (
        good["survey_other_mm2"],
        "half raised the alarm",
    )
    assert summary(tmp_path / "out/half")["alarm"]["findings"][0]["box_um"][1] > 64 * 11
    assert "</span>Flagged by the alarm</span>" in (tmp_path / "out/half/report.html").read_text("utf-8")


@given(st.integers(0, 10**6), st.integers(20, 230), st.integers(20, 230))
def test_pieces_are_small_and_cover_solid_tissue(seed, rows, cols):
    tissue, covered = np.zeros((2, rows + 30, cols + 30), bool)
    top, left = np.random.default_rng(seed).integers(30, size=2)
    tissue[top : top + rows, left : left + cols] = True
    for piece in pieces_of(tissue):
        assert max(piece.window.shape) <= LARGEST_SIDE + 4
        covered[piece.window.slices()] |= piece.tissue
    np.testing.assert_array_equal(covered, tissue)


@given(st.integers(0, 10**6), st.integers(1, 5))
def test_what_lies_off_the_tissue_is_not_measured(seed, bands):
    rng = np.random.default_rng(seed)
    values, other = rng.normal(size=(2, 1, bands, 20, 24)).astype(np.float32)
    tissue = rng.random((1, 20, 24)) < 0.8
    np.testing.assert_allclose(measure(values, tissue), measure(np.where(tissue, values, other), tissue))


def test_a_model_of_format_1_says_which_checks_it_lacks_and_keeps_the_others(core, tmp_path):
    path = ROOT / "tests/format1/review/model.finegrain"
    model = fg.load_model(path)
    review = fg.plan(fg.analyze(model, altered(core.li, band_times(1, 0))))
    assert review.case.analysis.verdict.reasons == ("band 1238 is flat",)
    assert review.case.analysis.survey.levels is None
    assert "lacks the checks for misaligned" in " ".join(review.notes)
    assert model_bytes(model) == path.read_bytes()
    fg.save_model(replace(model), tmp_path / "again.finegrain")
    assert fg.load_model(tmp_path / "again.finegrain").damage is None


def test_recalibrating_makes_a_new_slide_familiar(model, sound, tmp_path):
    new_slide = [altered(stack, lambda x: x * [[[1.2]], [[0.8]], [[0.94]], [[1.1]]]) for stack in sound]
    cores = [
        Core(f"c{k}", li=written(tmp_path / f"{k}.ome.tif", stack)) for k, stack in enumerate(new_slide[:4])
    ]
    write_cores(tmp_path / "cores.csv", cores, None)
    finegrain("recalibrate", SAMPLE, tmp_path / "cores.csv", "-o", tmp_path / "new.finegrain")
    before, after = (
        fg.plan(fg.analyze(each, new_slide[5])) for each in (model, fg.load_model(tmp_path / "new.finegrain"))
    )
    assert before.case.analysis.verdict.unfamiliar
    assert before.sorting.fractions["UE"] > 0.2
    assert not after.case.analysis.verdict.unfamiliar
    assert after.sorting.fractions["UE"] < 0.12
    assert (
        "is one of the inputs"
        in finegrain("recalibrate", SAMPLE, tmp_path / "cores.csv", "-o", SAMPLE, status=2).err
    )
