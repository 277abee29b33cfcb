"""Choosing the survey's bands and pixel size."""

import json
from dataclasses import replace

import pytest
from support import finegrain, table

import napari_finegrain as fg
from napari_finegrain.io.cores_table import write_cores
from napari_finegrain.simulation.core import BANDS
from napari_finegrain.simulation.spectra import write_spectral_cohort

BRIEF = fg.TrainOptions(steps=60)


@pytest.fixture(scope="module")
def spectra(tmp_path_factory):
    return write_spectral_cohort(tmp_path_factory.mktemp("spectra"), range(40, 45), side=20, bands=100)


def test_from_whole_spectra_the_telling_bands_are_found_and_amide_i_is_kept(spectra, tmp_path):
    finegrain("train", spectra, "-o", tmp_path / "m.finegrain", "--li-bands", "best:4", "--steps", 3)
    info = json.loads(finegrain("info", tmp_path / "m.finegrain").out)
    assert len(info["li_bands"]) == 4
    assert 1655 in info["li_bands"]
    assert set(info["li_bands"]) <= set(BANDS) & set(info["hi_bands"])
    assert info["li_pixel_um"] > info["hi_pixel_um"] == pytest.approx(1.1)
    assert len(info["classes"]) == 6


def test_the_comparison_gives_each_surveys_cost_f1_and_confusions(cohort, tmp_path):
    found = fg.design(cohort, tmp_path / "d", BRIEF)
    rows = table(tmp_path / "d" / "protocols.csv")
    for row in rows:
        bands = row["bands"].split(";")
        assert "1655" in bands
        assert float(row["cost"]) == pytest.approx(
            10 * len(bands) * (1.1 / float(row["pixel_um"])) ** 2, rel=1e-3
        )
    alone, *_, everything = (row for row in rows if row["pixel_um"] == "5.5")
    assert float(everything["f1"]) > float(alone["f1"]) + 15
    assert " called " in alone["confuses"]
    assert [row["recommended"] for row in rows].count("yes") == 1
    assert found.held_out_patients == 1
    assert "The tissue is simulated" in (tmp_path / "d" / "design.html").read_text("utf-8")


def test_on_ftir_only_the_pixel_size_is_chosen(cohort, tmp_path):
    finegrain("design", cohort, "-o", tmp_path, "--instrument", "ftir")
    rows = table(tmp_path / "protocols.csv")
    assert [float(row["pixel_um"]) for row in rows] == [11, 5.5, 1.1]
    assert {row["band_count"] for row in rows} == {"10"}
    assert float(rows[0]["minutes_per_mm2"]) < float(rows[-1]["minutes_per_mm2"])


def test_with_no_survey_named_training_chooses_one_and_evaluate_simulates_it(cohort, tmp_path):
    known = fg.read_cores(cohort)
    write_cores(tmp_path / "cores.csv", [replace(row, li=None) for row in known.cores[:3]], known.classes)
    model = fg.train(tmp_path / "cores.csv", options=fg.TrainOptions(steps=20, modes=()))
    assert model.li.simulated
    assert 1 < len(model.li.bands) < 10
    assert fg.evaluate([model], cohort, quick=True)["cores"] == 1


@pytest.mark.parametrize(
    ("asked", "said"), [("best:40", "from 1 to 10"), ("best", "best:5"), ("best:0", "best:5")]
)
def test_a_number_of_bands_that_cannot_be_had_is_refused(cohort, tmp_path, asked, said):
    assert (
        said in finegrain("train", cohort, "-o", tmp_path / "m.finegrain", "--li-bands", asked, status=2).err
    )
