"""The minutes saved on a simulated slide under both example profiles, whose times are invented."""

from dataclasses import replace

import numpy as np
from cohorts import Cohorts

import napari_finegrain as fg
from napari_finegrain.core.metrics import confusion, macro_f1
from napari_finegrain.simulation.core import CLASSES

ROWS, COLS = 3, 4
GAP = 16  # LI pixels of bare slide between cores


def simulated_slide() -> tuple[fg.Stack, fg.Stack, np.ndarray]:
    cores = [fg.simulate_core(seed) for seed in range(600, 600 + ROWS * COLS)]

    def laid_out(arrays, scale):
        padded = [np.pad(each, [(0, 0)] * (each.ndim - 2) + [(0, GAP * scale)] * 2) for each in arrays]
        return np.block([padded[k : k + COLS] for k in range(0, len(padded), COLS)])

    li, hi = (
        replace(getattr(cores[0], name), data=laid_out([getattr(core, name).data for core in cores], scale))
        for name, scale in (("li", 1), ("hi", 10))
    )
    return li, hi, laid_out([core.labels for core in cores], 10)


def main() -> None:
    model, (li, hi, labels) = Cohorts(__doc__).model("simulated"), simulated_slide()
    all_bands = replace(
        li, data=hi.data.reshape(10, li.shape[1], 10, -1, 10).mean(axis=(2, 4)), bands=hi.bands
    )
    print(
        "| Profile | Uniform scan | Minutes | F1 | Targeted plan within half a point: "
        "minutes | F1 | Saved |\n|---|---|---|---|---|---|---|"
    )
    for name, survey in (("ftir", all_bands), ("laser", li)):  # an FTIR survey has every band
        analysis = fg.analyze(model, survey)
        settings = fg.Settings(instrument=fg.read_instrument(name), budget="100%")

        def tried(analysis=analysis, settings=settings, **changes):
            review = fg.plan(analysis, settings.changed(**changes), hi=hi)
            return review.plan.minutes, 100 * macro_f1(confusion(labels, review.fused.classes, len(CLASSES)))

        uniform_scans = fg.plan(analysis, settings).planner.uniform_scans
        plans = [tried(budget=f"{minutes}min") for minutes in np.geomspace(1, uniform_scans[-1].spent, 20)]
        print(f"| {name} | survey alone | 0 | {tried(budget='0%')[1]:.1f} | | | |")
        for uniform_scan in uniform_scans:
            minutes, f1 = tried(uniform=uniform_scan.mode, budget=f"{uniform_scan.spent + 1}min")
            own = min((plan for plan in plans if plan[1] >= f1 - 0.5), default=None)
            cells = (
                f"{own[0]:.1f} | {own[1]:.1f} | {minutes - own[0]:.1f}"
                if own
                else f"none | {max(p[1] for p in plans):.1f} at best | none"
            )
            print(f"| {name} | {uniform_scan.label} | {minutes:.1f} | {f1:.1f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
