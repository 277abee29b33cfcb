import numpy as np
import pytest
from scipy import ndimage
from support import SAMPLE, altered, finegrain, written

import napari_finegrain as fg
from napari_finegrain.io.cores_table import Core, write_cores


@pytest.fixture(scope="module")
def sound():
    return [fg.simulate_core(seed).li for seed in range(30, 36)]


def test_sound_cores_do_not_raise_the_alarm(model, sound):
    assert sum(fg.analyze(model, stack).verdict.unfamiliar for stack in sound) <= 1


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (lambda x: x * [[[1]], [[0]], [[1]], [[1]]], "band 1238"),
        (lambda x: x * (1 + 0.2 * np.random.default_rng(0).normal(size=(64, 1))), "stripes along rows"),
        (lambda x: ndimage.gaussian_filter(x, (0, 2, 2)), "blurred"),
        (lambda x: 2 * x, "band 1655"),
    ],
)
def test_the_alarm_says_what_looks_wrong(model, sound, fault, reason):
    verdict = fg.analyze(model, altered(sound[0], fault)).verdict
    assert verdict.unfamiliar
    assert reason in "; ".join(verdict.reasons)


def test_one_bad_core_on_a_slide_is_not_averaged_away(model, sound):
    cores = [np.array(sound[k % 6].data) for k in range(25)]

    def slide():
        return altered(sound[0], lambda _: np.block([cores[k : k + 5] for k in range(0, 25, 5)]))

    assert not fg.analyze(model, slide()).verdict.unfamiliar
    cores[7] = cores[7][[1, 0, 2, 3]]
    verdict = fg.analyze(model, slide()).verdict
    top, left, bottom, right = verdict.regions[0]
    assert len(verdict.regions) <= 4
    assert top < 128
    assert bottom > 64
    assert left < 192
    assert right > 128


def test_recalibrating_makes_a_new_slide_familiar(model, sound, tmp_path):
    new_slide = [altered(stack, lambda x: x * [[[1.15]], [[1]], [[0.94]], [[1.1]]]) for stack in sound]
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
