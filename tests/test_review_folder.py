import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import shapely
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from support import (
    MAPS,
    ROOT,
    SAMPLE,
    altered,
    contents,
    finegrain,
    saved_map,
    summary,
    table,
    with_class,
    with_exclusion,
    written,
)

import napari_finegrain as fg
from napari_finegrain.review.marks import Marks
from napari_finegrain.review.reviewer import Reviewer
from napari_finegrain.store.opening import open_review

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits and signals")


@pytest.fixture(scope="module")
def folder(core_files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("review") / "cœur à l'étude"
    finegrain("analyze", SAMPLE, core_files[0], "--hi", core_files[1], "-o", folder, "--geojson")
    return folder


def test_the_folder_agrees_with_itself_and_with_python(folder, analysis, model):
    figures = summary(folder)
    plan = table(folder / "plan.csv")
    categories = saved_map(folder, "categories")
    for name in ("classes", "eu", "au", "drue"):
        np.testing.assert_array_equal(saved_map(folder, name), getattr(analysis, name))
    np.testing.assert_array_equal(np.isnan(saved_map(folder, "uar")), ~np.isin(categories, (2, 3)))
    np.testing.assert_array_equal(saved_map(folder, "uar") > 0, categories == 2)
    assert figures["cost"] == pytest.approx(1 + sum(float(row["cost"]) for row in plan))
    assert list(figures["fractions"].values()) == pytest.approx(
        np.bincount(categories.ravel())[1:] / np.count_nonzero(categories)
    )
    for kind, name, pixel in (("survey", "classes", 0.011), ("fused", "fused", 0.0011)):
        assert list(figures["areas_mm2"][kind].values()) == pytest.approx(
            np.bincount(saved_map(folder, name).ravel())[1:] * pixel**2
        )
    outlines = [
        shapely.geometry.shape(f["geometry"])
        for f in json.loads((folder / "plan.geojson").read_text())["features"]
    ]
    assert [11 * outline.bounds[0] for outline in outlines] == pytest.approx(
        [float(row["x_um"]) for row in plan]
    )
    np.testing.assert_array_equal(
        fg.read_labels(folder / "classes.geojson", (64, 64), model.classes), analysis.classes
    )
    assert all(
        words in (folder / "report.html").read_text("utf-8")
        for words in ("research use only", "simulated data", "Forecast")
    )


def test_it_opens_again_when_moved_away_from_its_inputs(core, tmp_path):
    li = written(tmp_path / "in" / "li.ome.tif", core.li)
    hi = written(tmp_path / "in" / "hi.ome.tif", core.hi)
    finegrain("analyze", SAMPLE, li, "--hi", hi, "-o", tmp_path / "a", "--tau-au", "0.3", "--policy", "uar")
    shutil.rmtree(tmp_path / "in")
    fg.save_review(Reviewer().review(open_review((tmp_path / "a").rename(tmp_path / "b"))), tmp_path / "c")
    for name in (*MAPS, "fused"):
        np.testing.assert_array_equal(saved_map(tmp_path / "c", name), saved_map(tmp_path / "b", name))
    assert table(tmp_path / "c" / "plan.csv") == table(tmp_path / "b" / "plan.csv")


@pytest.mark.parametrize(("version", "rounds", "disputes"), [(1, 1, 0), (2, 2, 1)])
def test_every_format_version_opens_whole_and_unchanged_and_saves_again(version, rounds, disputes, tmp_path):
    folder = shutil.copytree(ROOT / "tests" / f"format{version}" / "review", tmp_path / "review")
    before, plan, fused = contents(folder), table(folder / "plan.csv"), saved_map(folder, "fused")
    assert summary(folder)["format_version"] == version
    for _ in ("as stored", "as saved today"):
        review = Reviewer().review(open_review(folder))
        case = review.case
        assert case.settings.tau_au == 0.35
        assert case.marks.reasons == ("fold",)
        assert set(case.marks.maps) == {"rescan", "classes", "excluded"}
        assert (len(case.rounds), len(case.marks.disputed), len(case.delivered.patches)) == (
            rounds,
            disputes,
            1,
        )
        assert review.round.identifiers() == [row["region"] for row in plan]
        assert np.mean(case.analysis.classes == saved_map(folder, "classes")) > 0.99
        assert np.mean(review.fused.classes == fused) > 0.99
        np.testing.assert_allclose(case.analysis.eu, saved_map(folder, "eu"), rtol=0.01)
        assert contents(folder) == before
        fg.save_review(review, folder)
        assert [{name: row[name] for name in plan[0]} for row in table(folder / "plan.csv")] == plan
        before = contents(folder)


def test_the_pathologists_marks_are_stored_apart_and_never_overwritten(analysis, core_files, tmp_path):
    where = np.zeros((64, 64), bool)
    where[30:34, 30:35] = True
    marks = with_exclusion(with_class(Marks(), where, 6), np.roll(where, 8, 0), "<i>fold</i>")
    fg.save_review(
        Reviewer().review(replace(fg.plan(analysis).case, marks=marks)), tmp_path / "r", geojson=True
    )
    figures, before = summary(tmp_path / "r"), contents(tmp_path / "r")
    np.testing.assert_array_equal(saved_map(tmp_path / "r", "classes"), analysis.classes)
    reviewed = np.where(where, 6, analysis.classes) * ~np.roll(where, 8, 0)
    assert list(figures["areas_mm2"]["reviewed"].values()) == pytest.approx(
        np.bincount(reviewed.ravel())[1:] * 0.011**2
    )
    assert "&lt;i&gt;fold" in (tmp_path / "r" / "report.html").read_text("utf-8")
    assert "other (pathologist)" in (tmp_path / "r" / "pathologist-classes.geojson").read_text()
    assert (
        "a person has worked on"
        in finegrain("analyze", SAMPLE, core_files[0], "-o", tmp_path / "r", status=2).err
    )
    assert contents(tmp_path / "r") == before


def test_a_second_run_replaces_ours_keeps_the_users_and_numbers_a_new_round(folder, core_files, tmp_path):
    own = shutil.copytree(folder, tmp_path / "r")
    (own / "notes.txt").write_text("mine")
    finegrain("analyze", SAMPLE, core_files[0], "-o", own, "--budget", "0.5%")
    assert (own / "notes.txt").read_text() == "mine"
    assert not (own / "fused.ome.tif").exists()
    assert [table(path) for path in own.glob("plan-*-r1.csv")] == [table(folder / "plan.csv")]
    assert (own / "classes.geojson").exists()
    assert "-r2-" in table(own / "plan.csv")[0]["region"]
    assert (
        "one of the inputs" in finegrain("analyze", SAMPLE, own / "survey.ome.tif", "-o", own, status=2).err
    )


def test_two_runs_into_one_folder_leave_one_whole_review(analysis, tmp_path):
    reviews = [fg.plan(analysis, fg.Settings(budget=f"{k + 1}%", tau_au=k / 10)) for k in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda review: fg.save_review(review, tmp_path / "r"), reviews))
    winner = reviews[round(summary(tmp_path / "r")["tau_au"] * 10)]
    np.testing.assert_array_equal(saved_map(tmp_path / "r", "categories"), winner.sorting.categories)
    assert len(table(tmp_path / "r" / "plan.csv")) == len(winner.plan.regions)


def analyze_in_a_process(core_files, folder, prelude):
    program = (
        f"import napari_finegrain.store.saving\n{prelude}\nfrom napari_finegrain.cli import main; main()"
    )
    arguments = ["analyze", SAMPLE, core_files[0], "-o", folder, "--tau-au", "0.2", "--budget", "0.7%"]
    return subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)


@posix_only
@pytest.mark.parametrize(("moment", "finished"), [("open", False), ("os.rename", True)])
def test_a_kill_in_the_middle_of_a_save_leaves_the_old_review_or_the_new(
    folder, core_files, tmp_path, moment, finished
):
    own = shutil.copytree(folder, tmp_path / "r")
    hook = (
        f"lambda event, args: event == {moment!r} and '/r/.' in str(args[0]) "
        "and str(args[0]).endswith('plan.csv') and os.kill(os.getpid(), 9)"
    )
    assert (
        analyze_in_a_process(core_files, own, f"import os, sys; sys.addaudithook({hook})").returncode
        == -signal.SIGKILL
    )
    review = Reviewer().plan(open_review(own))
    assert (review.case.settings.tau_au == 0.2) == finished
    np.testing.assert_array_equal(saved_map(own, "categories"), review.sorting.categories)
    assert len(table(own / "plan.csv")) == len(review.plan.regions)


@posix_only
def test_a_disk_that_takes_no_more_gives_a_message_and_loses_nothing(folder, core_files, tmp_path):
    own = shutil.copytree(folder, tmp_path / "r")
    run = analyze_in_a_process(
        core_files, own, "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000))"
    )
    assert run.returncode == 2
    assert "Cannot write" in run.stderr
    assert "Traceback" not in run.stderr
    assert contents(own) == contents(folder)


def test_a_place_that_cannot_be_written_gives_a_message(core_files, tmp_path):
    (tmp_path / "file").write_text("mine")
    for place in (
        tmp_path / "file",
        tmp_path / "file" / "inside",
        *([Path("/proc/review")] if sys.platform == "linux" else []),
    ):
        assert str(place.parent) in finegrain("analyze", SAMPLE, core_files[0], "-o", place, status=2).err
    assert (tmp_path / "file").read_text() == "mine"


@pytest.mark.parametrize(
    "options",
    [
        ("--budget", "0%"),
        ("--budget", "100%"),
        ("--tau-au", "0", "--tau-eu", "0"),
        ("--tau-au", "1", "--tau-eu", "1e9"),
        ("--ue-rule", "drue", "--tau-drue", "0"),
    ],
)
def test_the_ends_of_each_control(core_files, tmp_path, options):
    finegrain("analyze", SAMPLE, core_files[0], "--hi", core_files[1], "-o", tmp_path, *options)
    assert (summary(tmp_path)["cost"] > 1) == ("100%" in options)
    assert saved_map(tmp_path, "fused").shape == (
        640,
        640,
    )


@pytest.mark.parametrize(
    ("change", "classified"),
    [
        (lambda x: x[:, 30:31, 30:31], 1),
        (lambda x: x[:, 30:31, 20:45], 25),
        (lambda x: x * np.nan, 0),
        (lambda x: x * 0, 0),
    ],
)
def test_stacks_with_almost_nothing_in_them(core, tmp_path, change, classified):
    run = finegrain(
        "analyze", SAMPLE, written(tmp_path / "li.ome.tif", altered(core.li, change)), "-o", tmp_path / "r"
    )
    assert np.count_nonzero(saved_map(tmp_path / "r", "classes")) == classified
    assert ("no tissue" in run.out) == (classified == 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--budget", "20"), "with its unit"),
        (("--budget", "120%"), "more than a full HI scan"),
        (("--budget", "15min"), "--instrument"),
        (("--tau-au", "40"), "tau_au"),
        (("--tau-eu", "nan"), "tau_eu"),
        (("--policy", "best"), "policy"),
        (("--uniform", "middle"), "no mode 'middle'"),
        (("--device", "cuda:99"), "not available"),
        (("--hi", "nowhere.tif"), "nowhere.tif"),
    ],
)
def test_bad_options_end_with_status_2_and_no_output(core_files, tmp_path, options, message):
    assert (
        message in finegrain("analyze", SAMPLE, core_files[0], "-o", tmp_path / "r", *options, status=2).err
    )
    assert not list(tmp_path.iterdir())


def test_a_damaged_or_newer_model_is_refused(tmp_path):
    whole, path = SAMPLE.read_bytes(), tmp_path / "m.finegrain"
    for damaged in (
        b"",
        whole[:5000],
        whole[:-1],
        whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:],
        whole.replace(b"benign", b"malign"),
    ):
        path.write_bytes(damaged)
        with pytest.raises(fg.FinegrainError, match=r"m\.finegrain is damaged"):
            fg.load_model(path)
    with safe_open(SAMPLE, "numpy") as file:
        header = json.loads(file.metadata()["finegrain"]) | {"format_version": 3}
    save_file(load_file(SAMPLE), path, {"finegrain": json.dumps(header)})
    with pytest.raises(fg.FinegrainError, match="newer release"):
        fg.load_model(path)


def test_what_the_files_lack_is_given_by_options(folder, core, tmp_path):
    for name, stack in (("li", core.li), ("hi", core.hi)):
        np.save(tmp_path / name, np.moveaxis(stack.data, 0, -1))
    command = "analyze", SAMPLE, tmp_path / "li.npy", "--hi", tmp_path / "hi.npy", "-o", tmp_path / "r"
    li, hi = (",".join(map(str, stack.bands)) for stack in (core.li, core.hi))
    assert "--hi-pixel-um" in finegrain(*command, "--pixel-um", 11, "--bands", li, status=2).err
    finegrain(*command, "--pixel-um", 11, "--bands", li, "--hi-pixel-um", 1.1, "--hi-bands", hi)
    np.testing.assert_array_equal(saved_map(tmp_path / "r", "fused"), saved_map(folder, "fused"))


def test_info_prints_what_a_file_holds(core_files):
    expected = {
        "shape": [4, 64, 64],
        "bands": [1080, 1238, 1545, 1655],
        "pixel_size_um": [11, 11],
        "origin_um": None,
        "signal": "absorbance",
    }
    assert json.loads(finegrain("info", core_files[0]).out) == expected


@pytest.mark.parametrize(
    "start",
    [
        "import napari_finegrain as fg; fg.read_stack",
        "sys.argv[1:] = ['--help']; from napari_finegrain.cli import app; app(standalone_mode=False)",
    ],
)
def test_starting_imports_neither_torch_nor_qt(start):
    program = f"import sys; {start}; sys.exit(bool({{'torch', 'qtpy', 'napari'}} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).returncode == 0
