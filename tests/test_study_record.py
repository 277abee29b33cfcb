"""Ways in which a study once showed a stale number, or one patient's under another's name."""

import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from filelock import FileLock
from support import ROOT, SAMPLE, altered, contents, finegrain, held_open, summary, table, written
from two_slides import Lab, other_model, row_for, slide

import napari_finegrain as fg
from napari_finegrain.io.instrument_file import EXAMPLES
from napari_finegrain.networks.unet import AttentionUNet
from napari_finegrain.report.sentences import cost_sentence
from napari_finegrain.review.reviewer import Reviewer
from napari_finegrain.scan.survey import is_same_scan
from napari_finegrain.store.opening import open_review
from napari_finegrain.store.record_files import read_summary
from napari_finegrain.study.again import run_again

CLASS = "malignant epithelium"
LANDMARKS = [f"--landmark={x},{y},{x + 700},{y - 90}" for x, y in [(9000, 5000), (9400, 5000), (9000, 5200)]]


@pytest.fixture(scope="module")
def worked_on(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("lab"))
    lab.batch("--measure", f"{CLASS} > 0.01")
    lab.deliver("S1 A1")
    lab.mark(lab.folder("S1", "A2"))
    return lab


@pytest.fixture
def lab(worked_on, tmp_path):
    """S1's A1 has its re-scans, and its A2 a correction."""
    shutil.copytree(worked_on.study, tmp_path / "study")
    shutil.copy(worked_on.table, tmp_path)
    return Lab(tmp_path)


@pytest.fixture
def network_runs(monkeypatch):
    runs, encode = [], AttentionUNet.encode

    def counted(network, images):
        runs.append(network)
        return encode(network, images)

    monkeypatch.setattr(AttentionUNet, "encode", counted)
    return runs


def test_another_slides_table_gets_none_of_the_first_slides_work(lab, tmp_path):
    before, first_rows = lab.measured(), lab.rows
    lab.rows = [row_for("S3", position, "eve") | {"slide": "S1"} for position in range(2)]
    assert "is kept in" in lab.batch().out
    alone = Lab(tmp_path / "alone")
    alone.rows = lab.rows
    alone.batch("--measure", f"{CLASS} > 0.01")
    assert lab.measured() == alone.measured()
    assert {row["source"] for row in lab.measured().values()} == {"no re-scans"}
    lab.rows = first_rows
    lab.batch()
    assert lab.measured() == before


def test_work_follows_its_scan_when_two_swapped_scans_are_mended(lab):
    before = lab.measured()
    lab.swap_scans(0, 1)
    lab.batch()
    after = lab.measured()
    for one, other in (("S1 A1", "S1 A2"), ("S1 A2", "S1 A1")):
        assert [after[one][key] for key in ("value", "source")] == [
            before[other][key] for key in ("value", "source")
        ]
    assert after["bo"]["source"] == "real re-scans"


def test_a_mended_patient_reaches_the_cores_own_files_and_runs_no_network(lab, network_runs):
    plan = lab.read("plan")
    lab.rows[0]["patient"] = "di"
    assert "1 analysed, 3 unchanged" in lab.batch().out
    assert summary(lab.folder("S1", "A1"))["patient"] == "di"
    assert "Patient di" in (lab.folder("S1", "A1") / "report.html").read_text("utf-8")
    assert lab.read("plan") == plan
    assert not network_runs


def test_a_new_model_reaches_corrected_and_rescanned_cores_and_keeps_their_work(lab, tmp_path):
    (tmp_path / "lesson.csv").write_text("core,li,labels\nx,x.ome.tif,x.npy\n")
    core = fg.simulate_core(2, side=20)
    written(tmp_path / "x.ome.tif", core.li)
    np.save(tmp_path / "x.npy", core.labels)
    finegrain("teach", SAMPLE, tmp_path / "lesson.csv", "-o", tmp_path / "taught.finegrain")
    old = summary(lab.folder("S1", "A1"))["model"]["digest"]
    run_again(lab.study, None, tmp_path / "taught.finegrain")
    (new,) = {summary(path.parent)["model"]["digest"] for path in lab.study.glob("*/summary.json")}
    assert lab.measured()["S1 A1"]["source"] == "real re-scans"
    assert "changed by a pathologist" in lab.measured()["S1 A2"]["source"]
    report = (lab.study / "report.html").read_text("utf-8")
    assert (new in report, old in report, "taught" in report) == (True, False, True)


def test_a_core_that_is_saved_under_another_model_shows_no_numbers_until_the_study_runs(lab, tmp_path):
    before = lab.measured()
    analysis = fg.analyze(
        fg.load_model(other_model(tmp_path / "other.finegrain")), slide("S2")[0].crop(0, 0, 20, 20)
    )
    fg.save_review(fg.plan(analysis), lab.folder("S2", "A1"))
    assert (lab.measured()["S2 A1"]["value"], lab.measured()["ann"]["call"]) == ("", "undecided")
    assert "another model" in lab.read("cohort")[2]["note"]
    finegrain("measure", lab.study)
    assert lab.measured() == before


@pytest.mark.parametrize("trouble", ["raised the alarm", "failed", "is missing", "excluded"])
def test_a_patient_is_called_from_some_of_their_cores_only_if_a_person_left_out_the_rest(lab, trouble):
    assert lab.measured()["ann"]["call"] == "above"
    if trouble == "excluded":
        lab.change(lab.folder("S2", "A1"), lambda marks: replace(marks, core_excluded="folded"))
    elif trouble == "is missing":
        lab.rows[2] |= dict.fromkeys(("x_um", "y_um", "width_um", "height_um"), "")
    else:
        lab.rows[2]["li"] = "bad.ome.tif"
    if trouble == "raised the alarm":
        written(lab.place / "bad.ome.tif", altered(slide("S2")[0], lambda bands: bands[::-1]))
    said = lab.batch(status=trouble == "failed").out
    row = lab.measured()["ann"]
    assert (row["cores"], row["counted_cores"], row["not_counted"]) == ("2", "1", f"S2 A1 {trouble}")
    assert row["value"] == lab.measured()["S1 A1"]["value"]
    assert row["call"] == ("above" if trouble == "excluded" else "undecided")
    assert ("who can get no call" in said) == (trouble != "excluded")
    assert lab.read("patients")[0]["not_counted"] == row["not_counted"]
    assert f"1 of 2: S2 A1 {trouble}" in (lab.study / "report.html").read_text("utf-8")


def test_each_slide_has_its_own_sheet_setup_and_landmarks(lab, network_runs):
    finegrain("plan", lab.study, "--instrument", EXAMPLES["laser"], "--budget", "8min")
    before = lab.read("plan")
    assert sum(float(row["minutes"]) for row in before) <= 8
    scanning = dict.fromkeys(("S1", "S2"), 0)
    for row in lab.read("cohort"):
        scanning[row["slide"]] += float(row["minutes"])
    for name, minutes in scanning.items():
        regions = [row for row in before if row["slide"] == name]
        sheet = (lab.study / f"plan-slide-{name}.html").read_text("utf-8")
        assert re.findall(r"S\d-A\d-[0-9a-f]{8}-r\d-\d{4}", sheet) == [row["region"] for row in regions]
        assert sum(float(row["minutes"]) for row in regions) >= minutes + 1  # One set-up takes a minute.
    network_runs.clear()
    assert "--slide" in finegrain("plan", lab.study, *LANDMARKS, status=2).err
    finegrain("plan", lab.study, "--slide", "s2", *LANDMARKS)
    for old, new in zip(before, lab.read("plan"), strict=True):
        shift = float(new["stage_x_um"]) - float(old["stage_x_um"])
        assert shift == pytest.approx(700 if old["slide"] == "S2" else 0)
    assert not network_runs


def test_new_landmarks_and_measures_need_no_torch(lab):
    commands = [["plan", "--slide", "S1", *LANDMARKS], ["measure", "--measure", "other > 3"]]
    runs = "; ".join(f"app({[*command, str(lab.study)]}, standalone_mode=False)" for command in commands)
    program = f"import sys; from napari_finegrain.cli import app; {runs}; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
    assert lab.measured("other")["ann"]["cut_off"] == "3.0"


def microarray(path, seeds):
    cores = [fg.simulate_core(seed, side=28).li for seed in seeds]
    padded = [np.pad(core.data, ((0, 0), (4, 4), (4, 4)), "edge") for core in cores]
    return written(path, replace(cores[0], data=np.block([padded[:2], padded[2:]])))


def test_dearray_replaces_its_own_table_and_never_a_mended_one(tmp_path):
    scan, cores = microarray(tmp_path / "slide.ome.tif", range(4)), tmp_path / "cores.csv"
    for corner in ("top-left", "top-right"):
        finegrain("dearray", scan, "-o", cores, "--corner", corner)
    mended = cores.read_text().replace("A1,,", "A1,ann,")
    cores.write_text(mended)
    assert "has been changed" in finegrain("dearray", scan, "-o", cores, status=2).err
    assert cores.read_text() == mended


def test_dearray_adds_a_slide_that_stays_when_the_studys_table_is_run_again(lab):
    before = lab.measured()
    finegrain("dearray", microarray(lab.place / "third.ome.tif", range(4)), "-o", lab.study)
    lab.batch()
    after = lab.measured()
    assert {title: after[title] for title in before} == before
    assert all(after[f"third {name}"]["value"] for name in ("A1", "A2", "B1", "B2"))
    added = lab.study / "added" / "third.csv"
    added.write_text(added.read_text().replace("A1,,", "A1,flo,"))
    run_again(lab.study)
    assert lab.measured()["flo"]["value"] == after["third A1"]["value"]
    assert (
        "already has a slide" in finegrain("dearray", lab.place / "S1.ome.tif", "-o", lab.study, status=2).err
    )


def test_a_study_goes_on_without_its_scans_and_its_table(lab, tmp_path):
    before = lab.measured()
    for scan in tmp_path.glob("S?.ome.tif"):
        scan.unlink()
    assert "4 unchanged" in lab.batch().out
    lab.table.unlink()
    assert not run_again(lab.study, None, other_model(tmp_path / "other.finegrain")).failures
    assert lab.measured() != before
    run_again(lab.study, None, SAMPLE)
    assert lab.measured() == before


def test_fusing_changes_nothing_while_a_table_is_held_open(lab):
    before = contents(lab.study)
    files = lab.files_for([row for row in lab.read("plan") if row["slide"] == "S2"])
    with held_open(lab.study / "measures.csv"):
        assert "close it" in finegrain("fuse", lab.study, *files, status=2).err
    assert contents(lab.study) == before


def test_tables_that_cannot_follow_a_delivery_show_no_old_numbers_and_catch_up(lab):
    folder = lab.folder("S2", "A2")
    (folder / "plan - my notes.csv").write_text("ask Bo about this one\n")
    files = lab.files_for([row for row in lab.read("plan") if row["region"].startswith("S2-A2")])
    with held_open(lab.study / "measures.csv", once=(folder / "rescans.json").exists):
        assert "The re-scans are kept" in finegrain("fuse", lab.study, *files, status=2).err
    assert (lab.measured()["cy"]["value"], lab.measured()["cy"]["not_counted"]) == (
        "",
        "S2 A2 is not up to date",
    )
    finegrain("measure", lab.study)
    assert lab.measured()["cy"]["source"] == "real re-scans"


def test_identifiers_name_their_core_and_rounds_count_the_times_at_the_instrument(tmp_path):
    lab = Lab(tmp_path)
    lab.rows[2]["li"] = lab.rows[0]["li"]  # Even the same pixels get other identifiers.
    lab.batch()
    first = lab.read("plan")
    assert len({row["region"].split("-", 2)[2] for row in first}) == len(first)
    assert all(row["region"].startswith(f"{row['slide']}-{row['core']}-") for row in first)
    finegrain("plan", lab.study, "--budget", "3%")
    assert {row["round"] for row in lab.read("plan")} == {"1"}
    finegrain("fuse", lab.study, *lab.files_for(first[:1]))
    finegrain("plan", lab.study, "--budget", "0.5%")
    assert {row["round"] for row in lab.read("plan")} == {"2"}


def test_a_round_that_was_asked_for_outlasts_mending_the_table(lab):
    finegrain("plan", lab.study, "--budget", "3%")
    plan = lab.read("plan")
    lab.rows[3]["patient"] = "di"
    lab.batch()
    assert lab.read("plan") == plan


def test_opening_reads_the_results_and_computes_those_that_are_damaged(lab, network_runs):
    folder = lab.folder("S1", "A1")
    kept = Reviewer().review(open_review(folder))
    assert not network_runs
    for path in (folder / ".results").iterdir():
        path.write_bytes(path.read_bytes()[:-100])
    computed = Reviewer().review(open_review(folder))
    assert network_runs
    np.testing.assert_array_equal(kept.fused.classes, computed.fused.classes)
    np.testing.assert_array_equal(kept.current.categories, computed.current.categories)
    assert kept.forecast.accuracy == computed.forecast.accuracy


def test_large_results_are_mapped_and_serve_as_well(lab, monkeypatch):
    def next_plan():
        case = open_review(lab.folder("S1", "A1"))
        return Reviewer().plan(case.with_settings(case.settings.changed(tau_au=0.2, tile_um=33)))

    read = next_plan()
    monkeypatch.setattr("napari_finegrain.io.array_files.IN_MEMORY_BYTES", 0)
    mapped = next_plan()
    assert isinstance(mapped.fused.classes, np.memmap)
    np.testing.assert_array_equal(mapped.plan.modes, read.plan.modes)


def test_a_save_runs_no_network_while_it_holds_the_lock(lab, monkeypatch):
    folder, encode, free = lab.folder("S2", "A1"), AttentionUNet.encode, []
    stale = Reviewer().review(open_review(folder))
    lab.deliver("S2 A1")
    shutil.rmtree(folder / ".results")

    def checking(network, images):
        with FileLock(folder / ".lock", blocking=False):
            free.append(network)
        return encode(network, images)

    monkeypatch.setattr(AttentionUNet, "encode", checking)
    assert fg.save_review(stale, folder).fused is not None
    assert free


def test_a_window_that_was_open_meanwhile_brings_back_no_old_patient_model_or_scan(lab, tmp_path):
    folders = lab.folder("S1", "A1"), lab.folder("S2", "A1")
    stale = [Reviewer().review(open_review(folder).for_next_round()) for folder in folders]
    lab.rows[0]["patient"] = "di"
    lab.swap_scans(2, 3)
    lab.batch(model=other_model(tmp_path / "other.finegrain"))
    before = lab.measured()
    fg.save_review(stale[0], folders[0])
    with pytest.raises(fg.FinegrainError, match="now holds another scan"):
        fg.save_review(stale[1], folders[1])
    assert lab.measured() == before


def test_two_round_cores_of_even_tissue_are_not_the_same_scan():
    disc = np.hypot(*np.mgrid[-50:50, -50:50]) < 40
    noise = np.random.default_rng(0).normal(0, 0.01, (2, 1, 100, 100))
    one, other = (fg.Stack((disc * (0.6 + grain)).astype("f4"), (1655.0,), (11.0, 11.0)) for grain in noise)
    assert np.corrcoef(one.data.ravel(), other.data.ravel())[0, 1] > 0.99
    assert not is_same_scan(one, other)
    assert is_same_scan(one, altered(one, lambda bands: 1.1 * bands))


def test_the_tables_own_columns_stay_with_the_study(lab):
    for row, group in zip(lab.rows, ("treated", "=1+1", "treated", ""), strict=True):
        row |= {"Treatment group": group, "status": "alive"}
    assert "4 unchanged" in lab.batch().out
    lab.table.unlink()
    run_again(lab.study)
    assert [row["Treatment group"] for row in lab.read("patients")] == ["treated", "'=1+1", ""]
    assert (lab.read("cohort")[3]["status"], lab.read("cohort")[3]["table_status"]) == ("analysed", "alive")


def test_bad_settings_are_our_own_error():
    with pytest.raises(fg.FinegrainError, match="rounds"):
        fg.Settings(rounds=10)


def test_regions_that_have_come_back_are_not_said_to_be_waiting(lab):
    assert "to re-scan" in cost_sentence(read_summary(lab.folder("S2", "A1")))
    assert "re-scanned" in cost_sentence(read_summary(lab.folder("S1", "A1")))


def test_files_that_must_be_repeated_are_not_called_real_rescans(lab):
    files = lab.files_for([row for row in lab.read("plan") if row["region"].startswith("S2-A2")])
    for file in files:
        written(file, altered(fg.read_stack(file), lambda bands: 1000 * bands))
    finegrain("fuse", lab.study, *files)
    assert lab.measured()["cy"]["source"] == "no re-scans"


def test_a_study_of_format_2_opens_whole_and_goes_on(tmp_path):
    study = shutil.copytree(ROOT / "tests" / "format2" / "study", tmp_path / "study")
    stored = {name: table(study / f"{name}.csv") for name in ("measures", "plan", "cohort")}
    cores = contents(study / "A1"), contents(study / "A2")
    finegrain("measure", study)
    assert (contents(study / "A1"), contents(study / "A2")) == cores
    for name, rows in stored.items():
        columns = [column for column in rows[0] if column != "call"]
        for old, new in zip(rows, table(study / f"{name}.csv"), strict=True):
            assert [old[column] for column in columns] == [new[column] for column in columns]
    finegrain("plan", study, "--budget", "20%")
    assert not run_again(study, None, ROOT / "tests" / "format1" / "review" / "model.finegrain").failures
    rescanned, marked = open_review(study / "A1"), open_review(study / "A2")
    assert (len(rescanned.delivered.patches), rescanned.rounds[0].tag) == (1, "dadf")
    assert (marked.marks.record[0].author, marked.marks.classes.values) == ("AB", {2})
    region = table(study / "plan.csv")[0]
    assert float(region["stage_x_um"]) == pytest.approx(9700 + float(region["x_um"]))


def test_a_core_whose_file_was_held_open_catches_up_when_the_study_is_next_opened(lab):
    with held_open(lab.folder("S2", "A2") / "plan.csv"):
        assert "close it" in finegrain("plan", lab.study, "--slide", "S2", *LANDMARKS, status=1).err
    assert lab.measured()["cy"]["not_counted"] == "S2 A2 failed"
    finegrain("measure", lab.study)
    assert lab.measured()["cy"]["counted_cores"] == "1"


def test_a_colleague_may_read_every_file_that_they_may_read_the_record_of(lab):
    modes = {path.stat().st_mode for path in lab.study.rglob("*.safetensors")}
    assert modes == {(lab.study / "batch.json").stat().st_mode}


def test_a_core_of_format_2_that_names_another_patient_than_its_study_has_no_numbers(tmp_path):
    study = shutil.copytree(ROOT / "tests" / "format2" / "study", tmp_path / "study")
    index = study / "batch.json"
    index.write_text(index.read_text().replace('"P1"', '"P9"', 1))
    finegrain("measure", study)
    assert {row["value"] for row in table(study / "measures.csv") if row["patient"] == "P9"} == {""}
    assert "another scan" in table(study / "cohort.csv")[0]["note"]
    assert open_review(study / "A1").delivered.patches
