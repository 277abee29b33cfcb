import csv
import shutil
import tempfile
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import cross_val_score
from support import altered, finegrain, written

import napari_finegrain as fg
from napari_finegrain.core.arrays import block_mean
from napari_finegrain.core.errors import Cancelled
from napari_finegrain.evaluation.faults import INSTRUMENT_FAULTS, try_faults
from napari_finegrain.evaluation.labelled_cores import load_labelled_cores
from napari_finegrain.io.cores_table import Core, write_cores
from napari_finegrain.networks.runtime import choose_runtime
from napari_finegrain.report.card import card_facts
from napari_finegrain.scan.preprocess import fit_preprocessing
from napari_finegrain.simulation.core import BANDS, CLASSES, LI_BANDS
from napari_finegrain.training import context
from napari_finegrain.training.data import fields
from napari_finegrain.training.networks import rescan_network

QUICK = fg.TrainOptions(steps=8, modes=(), calibration_pixels=300)


@pytest.fixture
def cores(cohort, tmp_path):
    return shutil.copytree(cohort.parent, tmp_path / "cores") / "cores.csv"


def rewritten(cores, change):
    known = fg.read_cores(cores)
    write_cores(cores, [row for k, core in enumerate(known.cores) if (row := change(k, core))], known.classes)
    return cores


def relabel(core, change):
    Image.fromarray(change(fg.read_labels(core.labels)).astype(np.uint8)).save(core.labels)
    return core


def test_training_is_seeded_and_the_file_names_nobody(cohort, core, tmp_path):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        trained = fg.train(cohort, tmp_path / name, replace(QUICK, seed=seed))
    a, b, c = ((tmp_path / name).read_bytes() for name in "abc")
    assert a == b != c
    assert b"simulated2" not in a
    assert str(cohort.parent.name).encode() not in a
    assert trained.card.simulated
    assert "one slide" in trained.card.notes[0]
    np.testing.assert_array_equal(
        *(fg.analyze(each, core.li).eu for each in (trained, fg.load_model(tmp_path / "c")))
    )


def test_a_cancelled_run_leaves_the_previous_model(cohort, tmp_path):
    def cancel(share, stage):
        if share > 0.9:
            raise Cancelled

    (tmp_path / "m").write_text("the previous model")
    with pytest.raises(Cancelled):
        fg.train(cohort, tmp_path / "m", QUICK, progress=cancel)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["the previous model"]


def test_all_of_a_tables_problems_come_together_by_row(cores, tmp_path):
    rows = fg.read_cores(cores).cores
    relabel(rows[0], lambda labels: labels[:-1])
    relabel(rows[1], lambda labels: labels + 3)
    written(rows[3].hi, altered(fg.read_stack(rows[3].hi), lambda x: x[1:], bands=BANDS[1:]))
    message = finegrain("train", cores, "-o", tmp_path / "m", status=2).err
    assert all(words in message for words in ("Row 2", "labels_scale", "Row 3", "7", "Row 5", "band 1030"))
    assert "Row 4" not in message


def test_one_class_is_refused(cores):
    with pytest.raises(fg.FinegrainError, match="fewer than two classes"):
        fg.train(rewritten(cores, lambda _, core: relabel(core, lambda labels: labels > 0)), options=QUICK)


@pytest.mark.parametrize(
    ("change", "note", "counts"),
    [
        (lambda k, core: replace(core, patient="1"), "No patient could be held out", (4, 0)),
        (lambda k, core: core if k == 0 else None, "untested", (1, 0)),
        (
            lambda k, core: relabel(core, lambda labels: np.where((labels == 3) & (k > 0), 0, labels)),
            "loose stroma",
            (3, 1),
        ),
        (
            lambda k, core: replace(core, slide="ab"[k // 2], patient="PQ"[k % 2]),
            "share their patients",
            (2, 2),
        ),
        (lambda k, core: replace(core, slide="ab"[k // 2]), None, (2, 2)),
    ],
)
def test_what_is_held_out_and_what_the_card_says_of_it(cores, core, change, note, counts):
    model = fg.train(rewritten(cores, change), options=QUICK)
    notes = " ".join(card_facts(model))
    assert (model.card.training_cores, model.card.held_out_cores) == counts
    assert note in notes if note else "another day" not in notes
    assert fg.plan(fg.analyze(model, core.li), hi=core.hi).fused.classes.any()


def test_li_and_the_users_own_modes_are_simulated_from_hi(cores, tmp_path):
    rewritten(cores, lambda _, core: replace(core, li=None))
    assert (
        "--li-pixel-um"
        in finegrain("train", cores, "-o", tmp_path / "m", "--li-bands", "1238,1655", status=2).err
    )
    options = (
        "--hi-bands",
        "1030,1081,1238,1338,1655",
        "--li-bands",
        "1238,1655",
        "--li-pixel-um",
        "8.8",
        "--sampling",
        "sparse",
    )
    finegrain(
        "train",
        cores,
        "-o",
        tmp_path / "m",
        "--steps",
        5,
        *options,
        "--mode",
        "hi@8.8",
        "--mode",
        "1030,1655@3",
    )
    model = fg.load_model(tmp_path / "m")
    assert [(len(m.bands), m.scale, m.simulated) for m in model.modes] == [
        (2, 1, True),
        (5, 1, True),
        (2, 2, True),
        (5, 8, False),
    ]
    assert model.card.sampling == "sparse"


def test_real_scans_of_a_middle_mode_are_recorded(cores):
    def with_scan(_, core):
        scan = altered(fg.read_stack(core.hi), lambda x: block_mean(x, 5), pixel_size_um=(5.5, 5.5))
        return replace(core, scans=(written(core.hi.with_name(f"{core.name}_mid.ome.tif"), scan),))

    model = fg.train(rewritten(cores, with_scan), options=replace(QUICK, modes=(("hi", 11), ("hi", 5.5))))
    assert {mode.name: mode.simulated for mode in model.modes} == {
        "LI": False,
        "10bands-11um": True,
        "10bands-5.5um": False,
        "HI": False,
    }


def test_an_instrument_gives_the_modes(cores):
    ftir = fg.read_instrument("ftir")
    model = fg.train(
        rewritten(cores, lambda _, core: replace(core, li=None)),
        options=replace(QUICK, modes=None, instrument=ftir),
    )
    assert list(ftir.match(model.modes, model.hi)) == [0, 1, 2]
    assert len(model.modes) == 3


def test_the_paper_preset_is_as_oh_has_it(cohort):
    model = fg.train(cohort, options=fg.TrainOptions(preset="paper", steps=4, calibration_pixels=300))
    assert (len(model.modes), model.card.sampling, model.li.simulated) == (2, "sparse", True)
    assert (model.card.training_cores, model.card.held_out_cores) == (4, 0)
    calibration, survey = model.calibration, model.segmenters[0]
    assert len(calibration.labels) == pytest.approx(300, rel=0.2)
    first_layer = model.segmenters[1].network.get_parameter("encoder.0.0.conv.weight")
    assert not first_layer[:, : len(model.li.bands)].any()
    assert first_layer[:, len(model.li.bands) :].any()
    assert survey.network.get_parameter("encoder.0.0.conv.weight").all()


def test_where_only_finer_pixels_help_it_chooses_finer_pixels(tmp_path):
    def draw(seed):
        rng = np.random.default_rng(seed)
        fine, coarse = (
            rng.integers(1, 4, (96 // side,) * 2).repeat(side, 0).repeat(side, 1) for side in (2, 24)
        )
        labels = np.where(np.arange(96) < 48, fine, coarse).astype(np.uint8)
        hi = np.stack([labels == 1, labels == 2, *rng.random((2, 96, 96))]) + 0.05 * rng.normal(
            size=(4, 96, 96)
        )
        return labels, fg.Stack(hi.astype("f4"), ("a", "b", "c", "d"), (1.0, 1.0))

    cores = []
    for k in range(8):
        labels, hi = draw(k)
        Image.fromarray(labels).save(tmp_path / f"{k}.png")
        cores.append(Core(str(k), hi=written(tmp_path / f"{k}.ome.tif", hi), labels=tmp_path / f"{k}.png"))
    write_cores(tmp_path / "cores.csv", cores, None)
    model = fg.train(
        tmp_path / "cores.csv",
        options=fg.TrainOptions(steps=100, li_bands=("a", "b"), li_pixel_um=4, modes=(("hi", 4), ("li", 2))),
    )
    survey = altered(draw(99)[1], lambda x: block_mean(x[:2], 4), bands=("a", "b"), pixel_size_um=(4.0, 4.0))
    modes = fg.plan(fg.analyze(model, survey), fg.Settings(budget="10%")).plan.modes
    assert np.mean(modes[:, :12] == [m.name for m in model.modes].index("2bands-2um")) > 0.9
    assert np.mean(modes[:, 15:] > 0) < 0.1
    steps = model.card.modes[0].preprocessing
    assert steps.amide is None
    assert not steps.anchors
    assert model.card.tissue_level is None


def test_the_mask_spares_a_faint_class_and_reports_what_it_removes(cores):
    def faint(_, core):
        dim = np.where(fg.read_labels(core.labels) == 6, 0.15, 1)
        written(core.hi, altered(fg.read_stack(core.hi), lambda x: x * dim))
        return replace(core, li=None)

    options = replace(QUICK, li_bands=LI_BANDS, li_pixel_um=11)
    assert fg.train(rewritten(cores, faint), options=options).card.masked_share[5] < 0.05
    harsh = fg.train(cores, options=replace(options, tissue_level=0.2)).card
    assert harsh.masked_share[5] > 0.2
    assert any(f"annotated {CLASSES[5].name}" in note for note in harsh.notes)


def test_anchors_remove_a_sloping_baseline_and_only_in_modes_that_have_them():
    bands, rng = (900.0, 1080.0, 1655.0, 1800.0), np.random.default_rng(0)
    clean = (rng.random((4, 50)) * [[0], [1], [1], [0]]).astype("f4")
    sloped = clean + rng.random(50, "f4") * np.array(bands, "f4")[:, None] / 2000 + 0.1
    steps = fit_preprocessing(bands, clean, infrared=True, anchors=(900.0, 1800.0))
    np.testing.assert_allclose(steps.apply(sloped), steps.apply(clean), atol=1e-4)
    assert not fit_preprocessing(bands[1:3], clean[1:3], infrared=True, anchors=(900.0, 1800.0)).anchors


@pytest.mark.parametrize("mode", range(9))
def test_preprocessing_keeps_real_spectra_apart_in_every_mode(real_data, model, mode):
    with (real_data / "formats" / "csv" / "collagen.csv").open() as file:
        header, _, _, *rows = csv.reader(file)
    wavenumbers, bands = np.array(header[1:], float), model.modes[mode].bands
    raw = np.array([row[1:] for row in rows], "f4")[
        :, [np.abs(wavenumbers - band).argmin() for band in bands]
    ]
    prepared = fit_preprocessing(bands, raw.T, infrared=True).apply(raw.T).T
    before, after = (
        cross_val_score(LinearDiscriminantAnalysis(), x, [row[0] for row in rows]).mean()
        for x in (raw, prepared)
    )
    assert after > before - 0.03


def test_a_cohort_that_outgrows_memory_is_read_in_turns_and_never_copied(cohort, core, monkeypatch):
    def accuracy():
        model = fg.train(cohort, options=replace(QUICK, steps=60))
        fused = fg.plan(
            fg.analyze(model, core.li), fg.Settings(budget="100%", uniform="HI"), hi=core.hi
        ).fused
        return np.mean((fused.classes == core.labels)[core.labels > 0])

    in_memory, largest = accuracy(), []
    prepare = rescan_network.mixed_batches

    def counting(shared, inputs, group, *others):
        largest.append(len(group))
        return prepare(shared, inputs, group, *others)

    for module in (fields, context, rescan_network):
        monkeypatch.setattr(module, "HELD_BYTES", 4_000_000)  # about one of these cores
    monkeypatch.setattr(rescan_network, "mixed_batches", counting)
    monkeypatch.setattr(tempfile, "TemporaryFile", None)
    assert accuracy() > in_memory - 0.15 > 0.3
    assert max(largest) == 1


def test_on_real_tissue_the_policies_come_in_the_papers_order(real_data):
    """Training is brief, so only orders are tested. The benchmarks have the figures."""
    options = fg.TrainOptions(steps=300, modes=(), preset="quick")
    model = fg.train(real_data / "breast-tma" / "train" / "cores.csv", options=options)
    table = real_data / "breast-tma" / "test" / "cores.csv"
    metrics = fg.evaluate([model], table, settings=fg.Settings(budget="20%", tile_um=10), quick=True)
    survey, uar, random = metrics["li"], metrics["policies"]["uar"], metrics["policies"]["random"]
    cores, _ = load_labelled_cores(model, fg.read_cores(table), choose_runtime())
    harms = try_faults(cores, INSTRUMENT_FAULTS).values()
    missed, harmed = (sum(row[count] for row in harms) for count in ("silent", "harmed"))
    assert survey["f1"] < random["f1"] < uar["f1"] < metrics["hi"]["f1"]
    assert survey["pac"] < random["pac"] < uar["pac"]
    assert missed < harmed / 2
    assert metrics["false_alarms"] < len(cores) / 2
