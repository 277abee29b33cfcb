"""Painting and teaching, on breast-tma and simulated folds. A stroke is a square of the data's own labels."""

import argparse
import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

import napari_finegrain as fg
from napari_finegrain import sample
from napari_finegrain.core.arrays import enlarge
from napari_finegrain.core.classes import TissueClass
from napari_finegrain.core.metrics import confusion, macro_f1
from napari_finegrain.core.windows import Window
from napari_finegrain.io.cores_table import Core, write_cores
from napari_finegrain.review.worklist import findings
from napari_finegrain.simulation.anatomy import Planted
from napari_finegrain.teaching.filter_bank import FilterBank
from napari_finegrain.teaching.painting import Painter, Painting
from napari_finegrain.training.data.painting import labels_in

DATA = Path(os.environ.get("FINEGRAIN_DATA", "")) / "breast-tma"
SIDE, PATCHES = 25, 16  # which cover 4% of a core
WHOLE, SCORED = Window(0, 0, 510, 510), np.s_[::3, ::3]


def loaded(split):
    return [
        (fg.read_stack(row.hi), fg.read_labels(row.labels))
        for row in fg.read_cores(DATA / split / "cores.csv").cores
    ]


def with_patch(mask, row, col):
    top, left = (int(np.clip(at - SIDE // 2, 0, len(mask) - SIDE)) for at in (row, col))
    mask[top : top + SIDE, left : left + SIDE] = True


def random_patches(rng):
    mask = np.zeros(WHOLE.shape, bool)
    for row, col in rng.integers(0, 510, (PATCHES, 2)):
        with_patch(mask, row, col)
    return mask


def paintings(cores, masks):
    return [
        Painting(stack, labels_in(stack, labels * mask))
        for (stack, labels), mask in zip(cores, masks, strict=True)
    ]


def f1(answers, test):
    return 100 * macro_f1(
        sum(confusion(labels[SCORED], own, 6) for own, (_, labels) in zip(answers, test, strict=True))
    )


def forest_features(stack):
    bands = np.sqrt(np.asarray(stack.data[:], np.float32))
    return multiscale_basic_features(np.moveaxis(bands, 0, -1), sigma_min=1, sigma_max=8, channel_axis=-1)


def against_a_forest(train, test, draws):
    theirs = [forest_features(stack)[SCORED] for stack, _ in test]
    rows = []
    for draw in range(draws):
        rng = np.random.default_rng(draw)
        cores = [train[k] for k in rng.choice(len(train), 4, replace=False)]
        masks = [random_patches(rng) for _ in cores]
        painter = Painter(bank := FilterBank.for_scan(cores[0][0]))
        ours = [bank.features(stack, WHOLE)[SCORED] for stack, _ in test]
        started = time.perf_counter()
        painter.learn(own := paintings(cores, masks))
        painter.predict(own[0], WHOLE)
        at_once = time.perf_counter() - started
        quick = f1([painter.classifier(each)[0] for each in ours], test)
        started = time.perf_counter()
        took_over = painter.try_network()
        later = at_once + time.perf_counter() - started
        final = f1([painter.classifier(each)[0] for each in ours], test)
        started = time.perf_counter()
        features = [forest_features(stack) for stack, _ in cores]
        x = np.concatenate([each[mask] for each, mask in zip(features, masks, strict=True)])
        y = np.concatenate([labels[mask] for (_, labels), mask in zip(cores, masks, strict=True)])
        forest = RandomForestClassifier(50, n_jobs=-1, max_depth=12, max_samples=0.25, random_state=0).fit(
            x, y
        )
        forest.predict(features[0].reshape(-1, x.shape[1]))
        forest_seconds = time.perf_counter() - started
        answers = [forest.predict(each.reshape(-1, x.shape[1])).reshape(each.shape[:2]) for each in theirs]
        rows.append([quick, at_once, final, later, f1(answers, test), forest_seconds, took_over])
    quick, at_once, final, later, forest, forest_seconds, took_over = np.array(rows).T
    print(f"Patches on 4% of four cores, {draws} draws: F1 on test (the least), and the longest time")
    print(f"  at once {quick.mean():.1f} ({quick.min():.1f}) in {at_once.max():.1f} s")
    print(
        f"  in the end {final.mean():.1f} ({final.min():.1f}) in {later.max():.1f} s; "
        f"the network took over {took_over.sum():.0f} times"
    )
    print(f"  random forest {forest.mean():.1f} ({forest.min():.1f}) in {forest_seconds.min():.1f} s or more")


def suggestions(train, test, draws):
    scores = {}
    for draw in range(draws):
        cores = [train[k] for k in np.random.default_rng(draw).choice(len(train), 4, replace=False)]
        bank = FilterBank.for_scan(cores[0][0])
        ours = [bank.features(stack, WHOLE)[SCORED] for stack, _ in test]
        for how, counts in (("random", (16, 32, 64)), ("suggested", (8, 16, 32))):
            rng, masks, painters = (
                np.random.default_rng(draw),
                np.zeros((4, *WHOLE.shape), bool),
                [Painter(bank) for _ in cores],
            )
            for count in range(1, counts[-1] + 1):
                turn, place = (count - 1) % 4, rng.integers(0, 510, 2)
                if how == "suggested" and count > 4:
                    painters[turn].learn(own := paintings(cores, masks))
                    found = painters[turn].predict(own[turn], WHOLE)
                    place = found.suggestion[1:] if found else place
                with_patch(masks[turn], *place)
                if count in counts:
                    painters[0].learn(paintings(cores, masks))
                    scores.setdefault((how, count), []).append(
                        f1([painters[0].classifier(each)[0] for each in ours], test)
                    )
    print(
        f"F1 on test by strokes, {draws} draws:",
        "; ".join(f"{count} {how} {np.mean(own):.1f}" for (how, count), own in scores.items()),
    )


def teaching(model, folder, draws):
    table = fg.read_cores(DATA / "test" / "cores.csv")
    truths = [fg.read_labels(row.labels) for row in table.cores]

    def hits(own):
        answers = (fg.analyze(own, fg.read_stack(row.li), drue=False).classes for row in table.cores)
        return np.array([enlarge(answer, 10) == truth for answer, truth in zip(answers, truths, strict=True)])

    before = hits(model)
    order, rows = np.argsort(before.mean(axis=(1, 2))), []
    for draw in range(draws):
        masks, cores = np.array([random_patches(np.random.default_rng([draw, k])) for k in range(3)]), []
        for k, mask in zip(order[:3], masks, strict=True):
            Image.fromarray(truths[k] * mask).save(folder / f"{k}.png")
            cores.append(replace(table.cores[k], hi=None, labels=folder / f"{k}.png"))
        write_cores(folder / "cores.csv", cores, table.classes)
        started = time.perf_counter()
        taught = fg.teach(model, folder / "cores.csv", folder / "taught.finegrain")
        seconds = time.perf_counter() - started
        change = 100 * (hits(taught.model).astype(float) - before)
        rows.append([change[order[:3]][~masks].mean(), change[order[3:]].mean(), seconds])
    gained, cost, seconds = np.array(rows).T
    print(
        f"Teaching the three worst test cores, {draws} draws: {gained.mean():+.1f} points outside them "
        f"(at least {gained.min():+.1f}), {cost.mean():+.1f} on the others (at worst {cost.min():+.1f}), "
        f"in {seconds.max():.1f} s"
    )


def review_list(model):
    found, errors, counts = [], [], []
    for row in fg.read_cores(DATA / "test" / "cores.csv").cores:
        review = fg.plan(fg.analyze(model, fg.read_stack(row.li)), hi=fg.read_stack(row.hi))
        wrong = review.fused.classes != fg.read_labels(row.labels)
        listed = [wrong[own.where.window.slices()][own.where.mask] for own in findings(review)]
        found.append(np.concatenate(listed)[: wrong.size // 10].sum())
        errors.append(wrong.sum())
        counts.append(np.searchsorted(np.cumsum([len(own) for own in listed]), wrong.size // 10))
    print(
        f"The list's first tenth of the tissue, in {np.mean(counts):.0f} regions, "
        f"holds {sum(found) / sum(errors):.1%} "
        f"of the errors ({np.mean(np.divide(found, errors)):.1%} on the average core)"
    )


def new_class(folder):
    cores = [fg.simulate_core(seed, plant=tuple(Planted)) for seed in range(300, 306)]
    found, strays = [], []
    for taught_on in cores:
        fg.write_stack(folder / "li.ome.tif", taught_on.li)
        Image.fromarray(np.uint8(taught_on.planted == Planted.FOLD)).save(folder / "fold.png")
        row = Core("a", li=folder / "li.ome.tif", labels=folder / "fold.png")
        write_cores(folder / "cores.csv", [row], [TissueClass(1, "fold", "#000000")])
        model = fg.teach(fg.load_model(sample.MODEL), folder / "cores.csv").model
        for core in (each for each in cores if each is not taught_on):
            is_called = (
                fg.plan(fg.analyze(model, core.li), hi=core.hi).fused.classes == model.classes[-1].value
            )
            found.append(is_called[core.planted == Planted.FOLD].mean())
            strays.append(is_called[(core.planted != Planted.FOLD) & (core.anatomy.labels > 0)].mean())
    print(
        f"A simulated fold taught on one core: {np.mean(found):.0%} of another's is found "
        f"(at least {min(found):.0%}), "
        f"and {np.mean(strays):.1%} of other tissue is called fold"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="trained on breast-tma/train with the defaults")
    parser.add_argument("--draws", type=int, default=6)
    chosen = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        teaching(fg.load_model(chosen.model), Path(name), chosen.draws)
        new_class(Path(name))
    review_list(fg.load_model(chosen.model))
    cores = loaded("train"), loaded("test")
    against_a_forest(*cores, chosen.draws)
    suggestions(*cores, chosen.draws)
