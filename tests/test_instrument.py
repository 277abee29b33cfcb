import tomllib
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from support import SAMPLE, altered, contents, cut, finegrain, overlaps, saved_map, summary, table, written

import napari_finegrain as fg
from napari_finegrain.core.metrics import confusion, macro_f1
from napari_finegrain.core.orientation import ORIENTATIONS
from napari_finegrain.io.instrument_file import EXAMPLES
from napari_finegrain.report.plan_table import plan_columns
from napari_finegrain.review.reviewer import Reviewer
from napari_finegrain.store.opening import open_review
from napari_finegrain.store.saving import save_review

LARGE_TILES = ("--policy", "max-au", "--tile-um", "176", "--budget", "45%")


@pytest.fixture(scope="module")
def slide(model, core):
    return fg.analyze(model, altered(core.li, lambda x: np.tile(x, (1, 3, 4))))


def planned(folder, core_files, *options):
    finegrain("analyze", SAMPLE, core_files[0], "-o", folder, *options)
    return table(folder / "plan.csv")


def largest_first(regions):
    return sorted(regions, key=lambda region: -float(region["cost"]))


def deliver(folder, stacks):
    return [written(folder / stack.name, stack) for stack in stacks]


def f1(folder, core):
    return 100 * macro_f1(confusion(core.labels, saved_map(folder, "fused"), 6))


@settings(max_examples=12)
@given(st.sampled_from(list(EXAMPLES)), st.floats(0, 60), st.sampled_from(["gain", "uar"]))
def test_minutes_are_the_profiles_own_sum_and_within_the_budget(slide, name, minutes, policy):
    review = fg.plan(
        slide, fg.Settings(instrument=fg.read_instrument(name), budget=f"{minutes}min", policy=policy)
    )
    profile = tomllib.loads(EXAMPLES[name].read_text("utf-8"))
    plan = plan_columns(review.round, slide.survey.stack)

    def number(text):
        return float(text.split()[0]) / (60 if text.endswith(" s") else 1)

    total, used = 0, {}
    for width, height, pixel, bands in zip(
        plan["width_um"], plan["height_um"], plan["pixel_um"], plan["bands"], strict=True
    ):
        mode = next(
            m for m in profile["modes"] if number(m["pixel"]) == pytest.approx(pixel) and "bands" not in m
        )
        frames = np.array([width, height]) / number(mode["frame"])
        np.testing.assert_allclose(frames, frames.round(), atol=1e-6)
        passes = len(bands.split(";")) if profile["bands_cost_time"] else 1
        total += frames.prod() * passes * number(mode["frame_time"]) + number(profile["move_time"])
        used[mode["name"]] = number(mode["setup_time"])
    assert review.plan.minutes == pytest.approx(total + sum(used.values()))
    assert review.plan.minutes <= minutes + 1e-9
    assert not overlaps(review.plan.regions.boxes)
    assert plan["cost"] or minutes < 6


def test_slow_moves_make_fewer_regions(slide):
    laser = fg.read_instrument("laser")
    counts = [
        len(
            fg.plan(
                slide,
                fg.Settings(
                    instrument=laser.model_copy(update={"move_time": move}), budget="12min", modes=["HI"]
                ),
            ).plan.regions
        )
        for move in (0.0, 0.3)
    ]
    assert 0 < counts[1] < counts[0] / 2


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("frame_time", "frametime", "frametime"),
        ('"2 s"', "2", "move_time"),
        ('"5.5 µm"', '"0.5 µm"', "'standard'"),
        ('"704 µm"', '"704"', "frame"),
    ],
)
def test_a_faulty_profile_gets_a_message_that_names_the_fault(old, new, named, core_files, tmp_path):
    (tmp_path / "own.toml").write_text(EXAMPLES["ftir"].read_text("utf-8").replace(old, new), "utf-8")
    assert (
        named
        in finegrain(
            "analyze",
            SAMPLE,
            core_files[0],
            "-o",
            tmp_path / "out",
            "--instrument",
            tmp_path / "own.toml",
            status=2,
        ).err
    )
    assert not (tmp_path / "out").exists()


def test_two_deliveries_after_moving_the_folder_and_the_sliders_give_what_hi_gives(
    core, core_files, tmp_path
):
    planned(tmp_path / "simulated", core_files, "--reference-band", "--hi", core_files[1])
    files = deliver(
        tmp_path / "files",
        (cut(core.hi, region) for region in planned(tmp_path / "monday", core_files, "--reference-band")),
    )
    folder = (tmp_path / "monday").rename(tmp_path / "thursday é")
    case = open_review(folder)
    save_review(
        Reviewer().review(case.with_settings(case.settings.changed(tau_au=0.5, budget="0.1%"))), folder
    )
    assert "-r2-" in table(folder / "plan.csv")[0]["region"]
    finegrain("fuse", folder, *files[::-2])
    assert summary(folder)["rescans"]["counts"]["outstanding"] > 0
    finegrain("fuse", folder, tmp_path / "files")
    np.testing.assert_array_equal(saved_map(folder, "fused"), saved_map(tmp_path / "simulated", "fused"))
    assert summary(folder)["rescans"]["counts"]["fused"] == len(files)
    assert summary(folder)["rescans"]["rounds"][0]["match"] > 0.95


def test_the_next_round_does_not_pay_again(core, core_files, tmp_path):
    finegrain(
        "fuse",
        tmp_path / "r",
        *deliver(
            tmp_path / "files",
            (cut(core.hi, region) for region in planned(tmp_path / "r", core_files, "--budget", "0.3%")),
        ),
    )
    case = open_review(tmp_path / "r")
    review = Reviewer().plan(case.with_settings(case.settings.changed(budget="20%")))
    assert review.round.number == 2
    assert ((review.plan.modes > 0) & (review.current.rescans.modes > 0)).any()
    for key, mode in review.plan.scans.items():
        assert review.current.holds(mode)[review.plan.modes == key].mean() < 0.1


def test_a_drift_of_three_pixels_is_found_and_costs_less_than_a_point(core, core_files, tmp_path):
    for name, drift in (("true", (0, 0)), ("drifted", (-18, 24))):
        regions = planned(tmp_path / name, core_files, *LARGE_TILES)
        finegrain(
            "fuse",
            tmp_path / name,
            *deliver(tmp_path / f"{name} files", (cut(core.hi, region, drift) for region in regions)),
        )
    found = summary(tmp_path / "drifted")["rescans"]["rounds"][0]
    assert (found["drift_y_um"], found["drift_x_um"]) == pytest.approx((-19.8, 26.4), abs=1.2)
    assert f1(tmp_path / "drifted", core) > f1(tmp_path / "true", core) - 1


def test_another_cores_files_are_refused_and_nothing_changes(core, core_files, tmp_path):
    regions = largest_first(planned(tmp_path / "r", core_files, *LARGE_TILES))
    stranger = fg.simulate_core(8).hi
    before = contents(tmp_path / "r")
    wrong = deliver(tmp_path / "wrong", (cut(stranger, region) for region in regions))
    assert "not match the survey's tissue" in finegrain("fuse", tmp_path / "r", *wrong, status=2).err
    right = deliver(tmp_path / "right", (cut(core.hi, region) for region in regions[1:]))
    assert wrong[0].name in finegrain("fuse", tmp_path / "r", wrong[0], *right, status=2).err
    renamed = wrong[1].rename(wrong[1].with_name("0000-r1-0001.ome.tif"))
    assert "another core" in finegrain("fuse", tmp_path / "r", renamed, status=2).err
    assert contents(tmp_path / "r") == before


def test_a_file_too_small_to_check_is_used_but_unverified(core, core_files, tmp_path):
    region = min(planned(tmp_path / "r", core_files, "--tile-um", "33"), key=lambda row: float(row["cost"]))
    finegrain("fuse", tmp_path / "r", *deliver(tmp_path / "files", [cut(core.hi, region)]))
    assert table(tmp_path / "r" / "rescans.csv")[0]["status"] == "unverified"


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (lambda x: ndimage.gaussian_filter(x, (0, 3, 3)), "out of focus"),
        (lambda x: x * (np.arange(10) != 5)[:, None, None], "band 1338 is flat"),
        (lambda x: 1000 * x, "check the units"),
        (lambda x: x[[4, 1, 5, 3, 0, 2, 7, 6, 8, 9]], "check their order"),
    ],
)
def test_a_bad_rescan_keeps_the_surveys_classes_until_it_is_repeated(
    core, core_files, tmp_path, fault, reason
):
    folder = tmp_path / "r"
    sound = cut(core.hi, largest_first(planned(folder, core_files, *LARGE_TILES))[0])
    planned(tmp_path / "survey", core_files, "--budget", "0%", "--hi", core_files[1])
    assert reason in finegrain("fuse", folder, *deliver(tmp_path / "bad", [altered(sound, fault)])).out
    assert table(folder / "rescans.csv")[0]["status"] == "repeat"
    np.testing.assert_array_equal(saved_map(folder, "fused"), saved_map(tmp_path / "survey", "fused"))
    finegrain("fuse", folder, *deliver(tmp_path / "good", [sound]))
    assert not summary(folder)["rescans"]["repeat"]
    assert f1(folder, core) > f1(tmp_path / "survey", core)


@pytest.mark.parametrize("mirror", [1, -1])
def test_after_remounting_every_region_lands_on_its_tissue_and_comes_back(core, core_files, tmp_path, mirror):
    angle = np.radians(2)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])  # of (x, y)

    def on_stage(points):
        return np.asarray(points, float) @ turn.T * (mirror, 1) + (2000, -150)

    picked = np.array([[80, 100], [620, 140], [330, 650]])
    typed = on_stage(picked) + np.random.default_rng(0).normal(0, 1.5, (3, 2))
    options = [word for row in np.hstack([picked, typed]) for word in ("--landmark", ",".join(map(str, row)))]
    files = []
    for k, region in enumerate(planned(tmp_path / "r", core_files, *LARGE_TILES, *options)):
        x, y, width, height, *stage = (
            float(region[f"{n}_um"])
            for n in ("x", "y", "width", "height", "stage_x", "stage_y", "stage_centre_x", "stage_centre_y")
        )
        assert np.abs(on_stage([[x, y], [x + width / 2, y + height / 2]]).ravel() - stage).max() < 11
        # The instrument scans along its own axes, and names the file as it likes.
        rows, cols = np.mgrid[: round(height / 1.1), : round(width / 1.1)]
        along = (
            np.stack([mirror * ((cols + 0.5) * 1.1 - width / 2), (rows + 0.5) * 1.1 - height / 2], axis=-1)
            + stage[2:]
        )
        places = np.moveaxis((along - (2000, -150)) * (mirror, 1) @ turn / 1.1 - 0.5, -1, 0)[::-1]
        data = np.stack(
            [ndimage.map_coordinates(band, places, order=0, mode="nearest") for band in core.hi.data]
        )
        files.append(
            replace(
                core.hi,
                data=data,
                origin_um=(stage[3], stage[2]),
                origin_pixel=(len(rows) / 2, cols.shape[1] / 2),
                name=f"scan{k}.ome.tif",
            )
        )
    finegrain("fuse", tmp_path / "r", *deliver(tmp_path / "files", files))
    planned(tmp_path / "simulated", core_files, *LARGE_TILES, "--hi", core_files[1])
    assert summary(tmp_path / "r")["rescans"]["counts"] == {"fused": len(files)}
    planned(tmp_path / "survey", core_files, "--budget", "0%", "--hi", core_files[1])
    ours, ideal, survey = (f1(tmp_path / name, core) for name in ("r", "simulated", "survey"))
    assert ours - survey > 0.8 * (ideal - survey)  # the landmarks are a µm or two off, as typed ones are


@pytest.mark.parametrize(
    ("points", "message"),
    [
        (["0,0,0,0", "100,0,100,0", "200,1,200,1"], "one line"),
        (["0,0,0,0", "500,0,500,0", "0,500,0,5000"], "miss their stage positions"),
    ],
)
def test_landmarks_that_cannot_be_right_are_refused(core_files, tmp_path, points, message):
    options = [word for point in points for word in ("--landmark", point)]
    assert (
        message in finegrain("analyze", SAMPLE, core_files[0], "-o", tmp_path / "r", *options, status=2).err
    )


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0)])
def test_a_bare_array_named_for_its_region_takes_its_details_from_the_plan(core, core_files, tmp_path, order):
    region = largest_first(planned(tmp_path / "r", core_files, *LARGE_TILES))[0]
    np.save(path := tmp_path / f"{region['region']}.npy", cut(core.hi, region).data.transpose(order))
    finegrain("fuse", tmp_path / "r", path)
    assert table(tmp_path / "r" / "rescans.csv")[0]["status"] == "fused"


@pytest.mark.parametrize("options", [LARGE_TILES, ("--reference-band",)])
@pytest.mark.parametrize(("saved", "mended"), [("flip-y", "flip-y"), ("turn-90", "turn-270")])
def test_files_that_lie_another_way_are_told_and_mended(core, core_files, tmp_path, options, saved, mended):
    sound = [cut(core.hi, region) for region in planned(tmp_path / "r", core_files, *options)]
    files = deliver(tmp_path / "files", [altered(stack, ORIENTATIONS[saved].applied) for stack in sound])
    assert f"--orientation {mended})" in finegrain("fuse", tmp_path / "r", *files, status=2).err
    finegrain("fuse", tmp_path / "r", *files, "--orientation", mended)
    assert summary(tmp_path / "r")["rescans"]["rounds"][0]["match"] > 0.97
