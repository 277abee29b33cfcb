"""Write tests/formatN: a tiny model and a review folder that every later release must open.

Run it once for each new format version, and never again for one that has been released.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import napari_finegrain as fg
from napari_finegrain.core.sparse_map import SparseMap, Stroke
from napari_finegrain.review.changing import with_rescans
from napari_finegrain.review.marks import NEVER, Marks
from napari_finegrain.review.reviewer import Reviewer
from napari_finegrain.simulation.cohort import write_cohort
from napari_finegrain.store.folder import FORMAT_VERSION

FOLDER = Path(__file__).parents[1] / "tests" / f"format{FORMAT_VERSION}" / "review"


def main() -> None:
    if FOLDER.exists():
        raise SystemExit(f"{FOLDER} exists.")
    with tempfile.TemporaryDirectory() as cohort:
        options = fg.TrainOptions(steps=60, modes=(), calibration_pixels=200)
        model = fg.train(write_cohort(Path(cohort), range(4), side=28), options=options)
    core, where = fg.simulate_core(9, side=16), np.zeros((16, 16), bool)
    where[4:6, 4:7] = True

    blank = SparseMap(where.shape, 10)

    def stroke(down: int) -> Stroke:
        return Stroke(np.roll(where, down, 0), 1, 1, 10)

    marks = (
        Marks()
        .with_rescan(NEVER * where)
        .with_class(blank, stroke(3), 2)
        .with_exclusion(blank, stroke(6), "fold")
        .recorded("AB", "marked the fixture")
    )
    settings = fg.Settings(tau_au=0.35, budget="10%", class_weights={"other": 2})
    case = replace(fg.plan(fg.analyze(model, core.li, precision="float32"), settings).case, marks=marks)
    review = fg.save_review(Reviewer().review(case), FOLDER)
    top, left, bottom, right = (10 * review.plan.regions.boxes[0]).astype(int)
    rescan = replace(core.hi.crop(top, left, bottom - top, right - left), name=review.round.identifiers()[0])
    fg.save_review(Reviewer().review(with_rescans(review.case, [rescan])), FOLDER)
    # A second window, whose class collides with the first's, and which plans another round.
    other = replace(case, marks=Marks().with_class(blank, stroke(3), 3))
    fg.save_review(Reviewer().review(other.with_settings(settings.changed(budget="3%"))), FOLDER)


if __name__ == "__main__":
    main()
