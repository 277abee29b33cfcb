"""One budget over several rounds: simulated, by hand, in a batch, and on a scripted instrument."""

from dataclasses import asdict

import numpy as np
import pytest
from support import SAMPLE, altered, cut, delivered, finegrain, saved_map, summary, table

import napari_finegrain as fg
from napari_finegrain.core.arrays import block_mean
from napari_finegrain.review.reviewer import Reviewer
from napari_finegrain.store.opening import open_review

TWO = fg.Settings(rounds=2)


@pytest.fixture(scope="module")
def simulated(analysis, core):
    return fg.plan(analysis, TWO, hi=core.hi)


def cost(rows):
    return sum(float(row["cost"]) for row in rows)


def instrument_of(core):
    def scan(requests):
        for request in requests:
            stack = cut(core.hi, asdict(request) | {"bands": ";".join(map(str, request.bands))})
            yield block_mean(stack.data, round(request.pixel_um / 1.1))

    return scan


def test_the_second_round_follows_what_the_first_brought_back(analysis, core):
    settings = TWO.changed(tile_um=33)
    first, second = fg.plan(analysis, settings, hi=core.hi).plan.regions.by_round()
    assert 1 + first.costs.sum() == pytest.approx(np.sqrt(6), abs=0.1)
    new = np.isin(core.hi.bands, analysis.model.li.bands, invert=True)[:, None, None]
    other = altered(core.hi, lambda x: np.where(new, x[:, ::-1], x))
    same_first, other_second = fg.plan(analysis, settings, hi=other).plan.regions.by_round()
    assert same_first.is_same_as(first)
    assert np.mean(other_second.raster(analysis.shape) != second.raster(analysis.shape)) > 0.1


def test_simulated_rounds_are_all_listed_reopen_and_can_really_be_delivered(
    simulated, core, core_files, tmp_path
):
    folder = tmp_path / "r"
    said = finegrain("analyze", SAMPLE, core_files[0], "--hi", core_files[1], "-o", folder, "--rounds", 2).out
    rows = table(folder / "plan.csv")
    assert "2 rounds" in said
    assert {row["round"] for row in rows} == {"1", "2"}
    assert all(f"-r{row['round']}-" in row["region"] for row in rows)
    assert summary(folder)["cost"] == pytest.approx(1 + cost(rows))
    np.testing.assert_array_equal(saved_map(folder, "fused"), simulated.fused.classes)
    np.testing.assert_array_equal(
        Reviewer().review(open_review(folder)).fused.classes, simulated.fused.classes
    )
    finegrain("fuse", folder, *delivered(tmp_path / "files", core.hi, rows))
    assert summary(folder)["fused_from"] == "re-scans"
    assert table(folder / "plan.csv") == rows
    assert np.mean(saved_map(folder, "fused") == simulated.fused.classes) > 0.999


def test_without_hi_fuse_plans_the_next_round_once_all_of_one_is_back(simulated, core, core_files, tmp_path):
    folder = tmp_path / "r"
    assert (
        "kept for 1 more round"
        in finegrain("analyze", SAMPLE, core_files[0], "-o", folder, "--rounds", 2).out
    )
    first = table(folder / "plan.csv")
    files = delivered(tmp_path / "first", core.hi, first)
    assert "also paid" in finegrain("fuse", folder, *files).out
    second = table(folder / "plan.csv")
    assert {row["round"] for row in second} == {"2"}
    assert 4.5 < cost(first + second) <= 5 + 1e-9
    finegrain("fuse", folder, *delivered(tmp_path / "second", core.hi, second))
    assert table(folder / "plan.csv") == second
    assert np.mean(saved_map(folder, "fused") == simulated.fused.classes) > 0.99


def test_no_round_is_planned_while_part_of_one_is_out(core, core_files, tmp_path):
    finegrain("analyze", SAMPLE, core_files[0], "-o", tmp_path / "r", "--rounds", 2, "--tile-um", 176)
    first = table(tmp_path / "r" / "plan.csv")
    finegrain("fuse", tmp_path / "r", *delivered(tmp_path / "first", core.hi, first[1:]))
    assert table(tmp_path / "r" / "plan.csv") == first


def test_a_round_that_can_buy_nothing_leaves_its_part_to_the_next(analysis):
    settings = fg.Settings(instrument=fg.read_instrument("laser"), budget="1.5min", rounds=3)
    assert 0 < fg.plan(analysis, settings).plan.minutes <= 1.5


@pytest.mark.parametrize("with_hi", [True, False])
def test_a_batch_shares_one_budget_over_cores_and_rounds(cohort, tmp_path, with_hi):
    known = fg.read_cores(cohort)
    lines = [f"{core.name},{core.li},{core.hi if with_hi else ''}" for core in known.cores]
    (tmp_path / "cores.csv").write_text("\n".join(["core,li,hi", *lines]))
    finegrain("batch", SAMPLE, tmp_path / "cores.csv", "-o", tmp_path / "b", "--share-budget", "--rounds", 2)
    rows = table(tmp_path / "b" / "plan.csv")
    assert {row["round"] for row in rows} == ({"1", "2"} if with_hi else {"1"})
    assert cost(rows) / 4 == pytest.approx(5 if with_hi else np.sqrt(6) - 1, rel=0.15)
    budgets = [summary(tmp_path / "b" / core.name)["settings"]["budget"]["amount"] for core in known.cores]
    assert np.mean(budgets) <= 2 + 1e-9
    assert np.ptp(budgets) > 0.1


def test_a_scripted_instrument_gives_what_the_simulation_gives(simulated, analysis, core, tmp_path):
    review = fg.scan_in_rounds(analysis, instrument_of(core), TWO, tmp_path / "r")
    assert [each.number for each in review.case.rounds] == [1, 2]
    assert np.mean(review.fused.classes == simulated.fused.classes) > 0.99
    np.testing.assert_array_equal(saved_map(tmp_path / "r", "fused"), review.fused.classes)


def test_what_was_scanned_before_the_instrument_failed_is_kept(analysis, core, tmp_path):
    def failing(requests):
        yield from instrument_of(core)(requests[:2])
        raise OSError("the laser is off")

    with pytest.raises(OSError, match="laser"):
        fg.scan_in_rounds(analysis, failing, None, tmp_path / "r")
    assert len(open_review(tmp_path / "r").delivered.patches) == 2
    with pytest.raises(fg.FinegrainError, match="gave 0 scans"):
        fg.scan_in_rounds(analysis, lambda _: [])
