"""Finding the cores of real microarrays, the intervals on breast-tma/test, and a 200-core mosaic's time."""

import argparse
import os
import resource
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment
from speed import in_a_process

import napari_finegrain as fg
from napari_finegrain import sample
from napari_finegrain.report.measures import estimate, measures_of
from napari_finegrain.report.summarising import summarise_review
from napari_finegrain.session.studies import listed
from napari_finegrain.store.study_record import Request
from napari_finegrain.study.batch import batch


def finding(data, scratch):
    matched, marked, found, seconds = 0, 0, 0, []
    for picture in sorted((data / "microarrays").glob("*.png")):
        started = time.perf_counter()
        boxes = np.array([core.box_um for core in fg.dearray(picture, scratch / "cores.csv").cores])
        seconds.append(time.perf_counter() - started)
        known = np.loadtxt(picture.with_suffix(".csv"), delimiter=",", skiprows=1)
        gaps = np.linalg.norm(known[:, None, :2] - boxes[:, :2] - boxes[:, 2:] / 2, axis=2) / known[:, 2:]
        matched += np.count_nonzero(gaps[linear_sum_assignment(gaps.clip(max=1))] < 1)
        marked, found = marked + len(known), found + len(boxes)
    print(
        f"{marked} cores: recall {matched / marked:.3f}, precision {matched / found:.3f}; "
        f"at most {max(seconds):.1f} s"
    )


def intervals(table, model):
    found, measures = {}, measures_of([entry.name for entry in model.classes])
    for core in table.cores:
        analysis, hi, labels = (
            fg.analyze(model, fg.read_stack(core.li)),
            fg.read_stack(core.hi),
            fg.read_labels(core.labels),
        )
        truths = [100 * np.mean(labels[labels > 0] == entry.value) for entry in model.classes]
        for name, review in (
            ("The survey", fg.plan(analysis)),
            ("Re-scans at 0.4%", fg.plan(analysis, fg.Settings(budget="0.4%"), hi=hi)),
            ("The default re-scan", fg.plan(analysis, hi=hi)),
        ):
            summary = summarise_review(review)
            ends = [estimate(measure, [summary])[1:] for measure in measures]
            found.setdefault(name, []).extend(np.column_stack([np.array(ends, float), truths]))
    for name, rows in found.items():
        low, high, truth = np.array(rows).T
        print(
            f"{name}: {np.mean((low <= truth) & (truth <= high)):.1%} of {len(rows)} hold the truth, "
            f"{np.isnan(low).sum()} are missing, and the mean width is {np.nanmean(high - low):.1f} points"
        )


def question(table, model, scratch, name="epithelium"):
    """The cut-off is the median of the patients' true shares of that class."""
    (entry,) = [own for own in model.classes if own.name == name]
    counts = {}
    for core in table.cores:
        labels = fg.read_labels(core.labels)
        counts.setdefault(core.patient, []).append([np.sum(labels == entry.value), np.sum(labels > 0)])
    truths = {patient: 100 * np.divide(*np.sum(own, axis=0)) for patient, own in counts.items()}
    cut_off = float(np.median([*truths.values()]))
    for title, settings, for_question in (
        ("The survey", fg.Settings(budget="0%"), False),
        ("The default", fg.Settings(), False),
        ("The default at half its cost", fg.Settings(budget="0.8%"), False),
        ("For the question", fg.Settings(budget="0.8%"), True),
        ("For the question, in two rounds", fg.Settings(budget="0.8%", rounds=2), True),
    ):
        folder = scratch / f"{entry.value} {title}"
        request = Request(settings=settings, for_question=for_question)
        study = batch(model, [table], folder, request, measures=[f"{entry.name} > {cut_off}"]).summary
        calls = {row.group.patient: row.call for row in study.patient_rows if row.measure.name == entry.name}
        right = [
            (call == "above") == (truths[who] > cut_off) for who, call in calls.items() if call != "undecided"
        ]
        print(
            f"{title}: {len(right)} of {len(calls)} decided, {right.count(False)} wrongly, "
            f"at cost {np.mean([summary.cost for summary in study.summaries]):.2f}"
        )


def mosaic(scratch):
    cores = [fg.simulate_core(seed).li for seed in range(10)]
    padded, rng = (
        [np.pad(own.data, ((0, 0), (8, 8), (8, 8)), "edge") for own in cores],
        np.random.default_rng(0),
    )
    slide = np.block([[padded[rng.integers(10)] for _ in range(20)] for _ in range(10)])
    fg.write_stack(scratch / "slide.ome.tif", replace(cores[0], data=slide))
    started = time.perf_counter()
    fg.dearray(scratch / "slide.ome.tif", scratch / "cores.csv")
    batch(fg.load_model(sample.MODEL), fg.read_cores(scratch / "cores.csv"), scratch / "study")
    entries, seconds = listed(scratch / "study").entries, time.perf_counter() - started
    peaks = [
        resource.getrusage(own).ru_maxrss / 1e6 for own in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    ]
    print(
        f"{len(entries)} simulated cores from file to the gallery's figures: {seconds:.0f} s, and "
        f"{sum(peaks):.2f} GB"
    )
    print(in_a_process("import dock, sys; dock.next_core(sys.argv[1])", scratch / "study")[2])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="trained on breast-tma/train with the defaults")
    folder, trained = Path(os.environ["FINEGRAIN_DATA"]), fg.load_model(parser.parse_args().model)
    test = fg.read_cores(folder / "breast-tma" / "test" / "cores.csv")
    with tempfile.TemporaryDirectory() as own:
        mosaic(Path(own))
        finding(folder, Path(own))
        question(test, trained, Path(own))
    intervals(test, trained)
