"""From one scan of a microarray to each patient's own core."""

import json
from dataclasses import replace

import numpy as np
import openpyxl
import pytest
from scipy.optimize import linear_sum_assignment
from support import SAMPLE, contents, cut, finegrain, saved_map, table, written

import napari_finegrain as fg
from napari_finegrain.io.cores_table import write_cores
from napari_finegrain.microarray.lab_map import read_map
from napari_finegrain.review.reviewer import Reviewer
from napari_finegrain.store.opening import open_review
from napari_finegrain.training.data.painting import ground_of
from napari_finegrain.training.data.reading import CoreReader, open_core

PIXEL = 30.0


def slide(path, present, degrees=0, flips=(1, 1), lane=0, seed=0):
    """Returns each patient's centre, as (y, x) in µm. A lane of so many pitches parts two blocks."""
    rng, cells = np.random.default_rng(seed), np.argwhere(present)
    places = cells - cells.mean(axis=0) + rng.normal(0, 0.04, cells.shape)
    places[:, 1] += lane * (cells[:, 1] >= 4)
    places[:, 0] += 0.012 * places[:, 1] ** 2
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    centres = 28 * (places * flips) @ np.array([[cos, -sin], [sin, cos]]) + 190
    values = rng.normal(0, 0.01, (380, 380))
    for centre in centres:
        values[np.hypot(*(np.indices(values.shape) + 0.5 - centre[:, None, None])) < 10] += rng.uniform(
            0.2, 0.6
        )
    fg.write_stack(path, fg.Stack(values[None].astype(np.float32), (1655.0,), (PIXEL, PIXEL), "absorbance"))
    return {f"p{row}.{col}": centre * PIXEL for (row, col), centre in zip(cells, centres, strict=True)}


def lab_map(path, mapped):
    lines = [",".join(["", *map(str, range(1, mapped.shape[1] + 1))])]
    for row, own in enumerate(mapped):
        lines.append(",".join([chr(65 + row), *(f"p{row}.{col}" * bool(has) for col, has in enumerate(own))]))
    path.write_text("\n".join(lines))
    return path


def assert_own_patients(cores, centres):
    placed = {core.patient: core.box_um for core in cores if core.box_um}
    assert set(placed) == set(centres)
    for patient, (x, y, width, height) in placed.items():
        np.testing.assert_allclose((y + height / 2, x + width / 2), centres[patient], atol=4 * PIXEL)


def test_the_cores_of_real_slides_are_found(real_data, tmp_path):
    matched, marked, found = 0, 0, 0
    for picture in sorted((real_data / "microarrays").glob("*.png"))[::2]:
        boxes = np.array([core.box_um for core in fg.dearray(picture, tmp_path / "cores.csv").cores])
        known = np.loadtxt(picture.with_suffix(".csv"), delimiter=",", skiprows=1)
        gaps = np.linalg.norm(known[:, None, :2] - boxes[:, :2] - boxes[:, 2:] / 2, axis=2) / known[:, 2:]
        matched += np.count_nonzero(gaps[linear_sum_assignment(gaps.clip(max=1))] < 1)
        marked, found = marked + len(known), found + len(boxes)
    assert min(matched / marked, matched / found) >= 0.97


@pytest.mark.parametrize("seed", range(12))
def test_every_core_gets_its_own_patient_or_the_user_is_asked(seed, tmp_path):
    rng, mapped = np.random.default_rng(seed), np.ones((7, 8), bool)
    mapped[0, :3] = mapped[2, 1] = mapped[5, 2] = mapped[1, 4] = not seed % 2
    present, flips = mapped & (rng.random(mapped.shape) > 0.2), rng.choice([-1, 1], 2)
    scan, sheet = tmp_path / "slide.ome.tif", lab_map(tmp_path / "map.csv", mapped)
    centres = slide(scan, present, rng.uniform(-15, 15), flips, lane=(0, 0.5, 1)[seed % 3], seed=seed)
    corner = None
    if mapped.all():
        with pytest.raises(fg.FinegrainError, match="more than one way"):
            fg.dearray(scan, tmp_path / "cores.csv", lab_map=sheet)
        assert not (tmp_path / "cores.csv").exists()
        corner = f"{'top' if flips[0] > 0 else 'bottom'}-{'left' if flips[1] > 0 else 'right'}"
    fg.dearray(scan, tmp_path / "cores.csv", lab_map=sheet, corner=corner)
    read = fg.read_cores(tmp_path / "cores.csv", need=["li"])
    assert_own_patients(read.cores, centres)
    assert {core.patient for core in read.missing} == {f"p{y}.{x}" for y, x in np.argwhere(mapped & ~present)}


def test_a_lost_edge_row_and_another_slides_map_are_refused_and_a_turned_slide_is_named(tmp_path):
    scan, output, whole = tmp_path / "slide.ome.tif", tmp_path / "cores.csv", np.ones((5, 6), bool)
    centres = slide(scan, whole)
    for shape, message in (((6, 6), "lacks all or nearly all of a row"), ((3, 4), "does not fit")):
        sheet = lab_map(tmp_path / "map.csv", np.ones(shape))
        assert (
            message
            in finegrain("dearray", scan, "-o", output, "--map", sheet, "--corner", "top-left", status=2).err
        )
    sheet = lab_map(tmp_path / "map.csv", whole.T)
    finegrain("dearray", scan, "-o", output, "--map", sheet, "--corner", "top-left", "--turned")
    assert_own_patients(
        fg.read_cores(output).cores, {f"p{name[3]}.{name[1]}": at for name, at in centres.items()}
    )
    finegrain("dearray", scan, "-o", sheet, "--map", sheet, status=2)


def test_a_map_reads_the_same_however_it_was_saved(tmp_path):
    rows = [
        ["Block 7"],
        [],
        ["", "", 1, 2, "", 3, "Notes"],
        ["", "A", "007", "Müller, J", "", "-", "torn"],
        [],
        ["", "b", 1, 2, "", 3],
    ]
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(tmp_path / "map.xlsx")
    (tmp_path / "map.csv").write_bytes("\r\n".join(";".join(map(str, row)) for row in rows).encode("cp1252"))
    for name in ("map.xlsx", "map.csv"):
        named = {core.name: core.patient for core in read_map(tmp_path / name)}
        assert named == {"A1": "007", "A2": "Müller, J", "B1": "1", "B2": "2", "B3": "3"}
    for text, message in (
        (",1,2\nA,x1,y\nA,z,w", "comes twice"),
        (",1,2\nA,Doe, J,y", "under no column"),
        (',1,2\nA,"p\nq",y', "several lines"),
    ):
        (tmp_path / "map.csv").write_text(text)
        with pytest.raises(fg.FinegrainError, match=message):
            read_map(tmp_path / "map.csv")


def test_a_window_on_a_mosaic_gives_what_its_own_file_gives_and_keeps_its_place(mosaic, cohort, tmp_path):
    whole, apart = tmp_path / "whole", tmp_path / "apart"
    finegrain("batch", SAMPLE, mosaic, "-o", whole, "--geojson")
    finegrain("batch", SAMPLE, cohort, "-o", apart, "--geojson")
    assert "4 unchanged" in finegrain("batch", SAMPLE, mosaic, "-o", whole, "--geojson").out
    *rows, lost = table(whole / "cohort.csv")
    assert lost["status"] == "missing"
    assert [row["fused_agreement"] for row in rows] == [
        row["fused_agreement"] for row in table(apart / "cohort.csv")
    ]
    last = fg.read_cores(mosaic).cores[-1]
    fg.save_review(Reviewer().review(open_review(whole / last.name)), whole / last.name, geojson=True)
    np.testing.assert_array_equal(*(saved_map(own / last.name, "fused") for own in (whole, apart)))
    own, alone = (table(each / last.name / "plan.csv")[0] for each in (whole, apart))
    assert float(own["x_um"]) == pytest.approx(float(alone["x_um"]) + last.box_um[0])
    assert float(own["stage_y_um"]) == pytest.approx(float(own["y_um"]) + 5000)
    for name in ("plan", "classes"):
        own, alone = (
            np.ravel(
                json.loads((each / last.name / f"{name}.geojson").read_text())["features"][0]["geometry"][
                    "coordinates"
                ][0][0]
            )
            for each in (whole, apart)
        )
        np.testing.assert_allclose(own - alone, last.box_um[0] / 11, atol=0.01)


def test_training_and_painting_read_a_window_as_they_read_its_own_file(mosaic, cohort, model):
    classes = fg.read_cores(cohort).classes
    rows = [fg.read_cores(path).cores[2] for path in (mosaic, cohort)]
    for row in (rows[0], replace(rows[0], li=None)):
        own, alone = (
            CoreReader(open_core(each, fg.TrainOptions()), model.li, model.hi, classes, "average")
            for each in (row, rows[1])
        )
        assert own.fingerprint() == alone.fingerprint()
        np.testing.assert_array_equal(own.labels(), alone.labels())
    np.testing.assert_array_equal(*(ground_of(row, classes).labels[:, :] for row in rows))
    with pytest.raises(fg.FinegrainError, match="does not lie in"):
        open_core(replace(rows[0], box_um=(9000, 5000, 300, 300)), fg.TrainOptions())


def test_one_returned_folder_finds_each_core_by_name_or_by_place(mosaic, tmp_path):
    known, study, returned = fg.read_cores(mosaic), tmp_path / "study", tmp_path / "returned"
    write_cores(
        tmp_path / "cores.csv", [replace(core, hi=None, labels=None) for core in known.cores[1:]], None
    )
    finegrain("batch", SAMPLE, tmp_path / "cores.csv", "-o", study)
    hi, regions = fg.read_stack(known.cores[0].hi), table(study / "plan.csv")
    wanted = [core.name for core in known.cores[2:]]
    for k, region in enumerate(own for own in regions if own["core"] in wanted):
        stack = cut(hi, region)
        if region["core"] == wanted[0]:
            place = float(region["stage_y_um"]), float(region["stage_x_um"])
            stack = replace(stack, origin_um=place, name=f"scan{k}.ome.tif")
        written(returned / stack.name, stack)
    stray, before = written(tmp_path / "stray.ome.tif", cut(hi, regions[0])), contents(study)
    assert "stray.ome.tif fits" in finegrain("fuse", study, returned, stray, status=2).err
    assert contents(study) == before
    finegrain("fuse", study, returned)
    sources = {row["core"]: row["source"] for row in table(study / "measures.csv") if row["core"]}
    assert list(sources.values()) == ["no re-scans", "real re-scans", "real re-scans"]
    a, b = (replace(core, hi=None, labels=None) for core in known.cores[2:])
    write_cores(tmp_path / "cores.csv", [replace(a, box_um=b.box_um), b], None)
    assert "is kept in" in finegrain("batch", SAMPLE, tmp_path / "cores.csv", "-o", study).out
    sources = {row["core"]: row["source"] for row in table(study / "measures.csv") if row["core"]}
    assert sources == {a.name: "no re-scans", b.name: "real re-scans"}


def test_merged_cells_are_one_patients_and_two_spellings_of_a_patient_are_refused(tmp_path):
    book = openpyxl.Workbook()
    for row in (
        ["TMA 7"],
        ["", 1, 2, 3],
        ["A", "ann", None, "bo"],
        ["B", "cy", "di", None],
        ["Cut on Monday"],
    ):
        book.active.append(row)
    for span in ("A1:D1", "B3:C3", "D3:D4", "A5:D5"):
        book.active.merge_cells(span)
    book.save(tmp_path / "map.xlsx")
    assert [core.patient for core in read_map(tmp_path / "map.xlsx")] == [
        "ann",
        "ann",
        "bo",
        "cy",
        "di",
        "bo",
    ]
    (tmp_path / "map.csv").write_text(",1,2\nA,H21-3,h21-3\n")
    with pytest.raises(fg.FinegrainError, match="row 2: h21-3 is also written H21-3"):
        read_map(tmp_path / "map.csv")
