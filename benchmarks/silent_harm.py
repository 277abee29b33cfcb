"""Silent harm on real tissue, and false alarms on sound simulated cores."""

from dataclasses import replace

import numpy as np
from cohorts import CAVEATS, Cohorts
from scipy import ndimage
from skimage import exposure, transform

import napari_finegrain as fg
from napari_finegrain.evaluation.faults import INSTRUMENT_FAULTS, try_faults

KNOWN_FAULTS = INSTRUMENT_FAULTS | {
    "second band zeroed": lambda x, *_: x * (np.arange(len(x)) != 1)[:, None, None],
    "gain x2": lambda x, *_: 2 * x,
    "stripes": lambda x, _, rng: x * (1 + 0.5 * rng.standard_normal((x.shape[1], 1))),
}


def one_band(change):
    def fault(x, *_):
        x[3] = change(x[3])
        return x

    return fault


def coarse(band):
    return transform.resize(transform.rescale(band, 1 / 4, anti_aliasing=True), band.shape)


def uneven_tiles(x, _, rng):
    rows, cols = np.indices(x.shape[1:]) // 8
    return x * np.exp(rng.normal(0, 0.7, (rows.max() + 1, cols.max() + 1)))[rows, cols]


# Written once the alarm was finished. Whoever changes the alarm must replace them with eight others.
FRESH_FAULTS = {
    "one band at a quarter of the resolution": one_band(coarse),
    "one band inverted": one_band(lambda band: np.quantile(band, 0.95) - band),
    "the stage moves only every fourth row": lambda x, *_: x[:, np.arange(x.shape[1]) // 4 * 4],
    "tiles of 8 pixels with uneven gains": uneven_tiles,
    "blooming": lambda x, *_: ndimage.maximum_filter(x, (1, 2, 2)),
    "histograms equalised": lambda x, *_: np.stack([exposure.equalize_hist(b) * 2 * b.mean() for b in x]),
    "speckle": lambda x, _, rng: x * rng.exponential(1, x.shape),
    "bands in reverse order": lambda x, *_: x[::-1],
}


def harm_table(subjects, faults):
    rows = try_faults(subjects, faults)
    print("\n| Fault | Harmed | Silently | Alarm raised |\n|---|---|---|---|")
    for name, row in rows.items():
        print(f"| {name} | {row['harmed']} | {row['silent']} | {row['raised'] * len(subjects):.0f} |")
    print(
        "| All | {} | {} | |".format(
            *(sum(row[key] for row in rows.values()) for key in ("harmed", "silent"))
        )
    )


def false_alarms(model):
    rng = np.random.default_rng(0)
    cores = [fg.simulate_core(seed).li for seed in range(2000, 2300)]

    def on_bare_slide(stack):
        slide, (top, left) = rng.normal(0, 0.003, (4, 200, 200)), rng.integers(136, size=2)
        slide[:, top : top + 64, left : left + 64] = stack.data
        return replace(stack, data=slide)

    sides = np.geomspace(20, 250, 60).round().astype(int).tolist()
    for name, stacks in {
        "alone": cores,
        "anywhere on bare slide": map(on_bare_slide, cores),
        "20 to 250 pixels wide": (fg.simulate_core(3000 + k, side).li for k, side in enumerate(sides)),
    }.items():
        raised = [fg.analyze(model, stack).verdict.unfamiliar for stack in stacks]
        print(f"Simulated cores, {name}: {sum(raised)} of {len(raised)} raise the alarm", flush=True)
    slide = rng.normal(0, 0.003, (4, 10, 80, 20, 80))
    for k, stack in enumerate(cores[:200]):
        slide[:, k // 20, 8:72, k % 20, 8:72] = stack.data
    flagged = fg.analyze(model, replace(cores[0], data=slide.reshape(4, 800, 1600))).flagged
    print(f"On one slide: {flagged.reshape(10, 80, 20, 80).any(axis=(1, 3)).sum()} of 200 are flagged")


def main() -> None:
    cohorts = Cohorts(__doc__)
    subjects = cohorts.subjects()
    raised = sum(subject.analysis.verdict.unfamiliar for subject in subjects)
    print(f"{CAVEATS}\n\nFalse alarms: {raised} of {len(subjects)} clean cores")
    harm_table(subjects, KNOWN_FAULTS)
    harm_table(subjects, FRESH_FAULTS)
    false_alarms(cohorts.model("simulated"))


if __name__ == "__main__":
    main()
