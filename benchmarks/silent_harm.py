"""Silent harm on real tissue, and false alarms on sound simulated cores."""

from dataclasses import replace

import numpy as np
from cohorts import CAVEATS, Cohorts
from scipy import ndimage, signal

import napari_finegrain as fg
from napari_finegrain.evaluation.faults import INSTRUMENT_FAULTS, try_faults

KNOWN_FAULTS = INSTRUMENT_FAULTS | {
    "second band zeroed": lambda x, *_: x * (np.arange(len(x)) != 1)[:, None, None],
    "gain x2": lambda x, *_: 2 * x,
    "stripes": lambda x, _, rng: x * (1 + 0.5 * rng.standard_normal((x.shape[1], 1))),
}


def tiles_in_the_wrong_order(x, *_):
    """A mosaic of 3 x 3 tiles, stitched by columns and not by rows."""
    side = min(x.shape[1:]) // 3
    tiles = x[:, : 3 * side, : 3 * side].reshape(len(x), 3, side, 3, side)
    x[:, : 3 * side, : 3 * side] = tiles.transpose(0, 3, 2, 1, 4).reshape(len(x), 3 * side, 3 * side).copy()
    return x


def one_band_turned(x, *_):
    x[2] = ndimage.rotate(x[2], 15, reshape=False, order=0, mode="reflect")
    return x


def magnified_by_band(x, *_):
    middle = np.array(x.shape[1:]) / 2
    zooms = 1 - 0.07 * np.arange(len(x))
    return np.stack(
        [
            ndimage.affine_transform(b, [z, z], middle * (1 - z), order=0)
            for b, z in zip(x, zooms, strict=True)
        ]
    )


# Written once the alarm was finished. Whoever changes the alarm must replace them with eight others.
FRESH_FAULTS = {
    "mosaic tiles in the wrong order": tiles_in_the_wrong_order,
    "a slow detector": lambda x, *_: signal.lfilter([0.4], [1, -0.6], x, axis=1),
    "one band turned by 15°": one_band_turned,
    "magnification differs by band": magnified_by_band,
    "every third column dead": lambda x, *_: x * (np.arange(x.shape[2]) % 3 > 0),
    "spill-over corrected twice": lambda x, *_: x - 0.5 * np.roll(x, -1, axis=0),
    "exported as a logarithm": lambda x, *_: np.log1p(5 * x / x.mean()) * x.mean(),
    "each pixel normalised": lambda x, *_: x / (x.mean(axis=0) + 1e-9) * x.mean(),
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
