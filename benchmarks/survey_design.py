"""What a chosen survey reaches with no re-scan: on the breast cores, and among 200 simulated bands."""

import time
from itertools import combinations

from cohorts import CAVEATS, Cohorts
from quality import figure

import napari_finegrain as fg
from napari_finegrain.core.bands import band_names
from napari_finegrain.evaluation.labelled_cores import load_labelled_cores
from napari_finegrain.evaluation.policies import Experiment
from napari_finegrain.networks.runtime import choose_runtime
from napari_finegrain.simulation.core import BANDS, LI_BANDS, LI_UM
from napari_finegrain.simulation.spectra import write_spectral_cohort

COUNT, STEPS, RIVALS = 4, 800, 2


def survey_f1(model, table) -> float:
    cores = load_labelled_cores(model, fg.read_cores(table), choose_runtime())[0]
    return figure(Experiment(cores, fg.Settings()).uniform(model.li))


def best_known(table) -> list[tuple[float, ...]]:
    """Of every choice among the ten bands that carry the classes, those with the best quick estimate."""
    scores = {}
    for others in combinations(BANDS[:-1], COUNT - 1):
        bands = (*others, BANDS[-1])
        options = fg.TrainOptions(hi_bands=bands, li_bands=f"best:{COUNT}", li_pixel_um=LI_UM)
        found = fg.design(table, options=options).protocols
        scores[bands] = next(own.f1 for own in found if own.pixel_um == LI_UM)
    return sorted(scores, key=scores.get, reverse=True)[:RIVALS]


def main() -> None:
    cohorts = Cohorts(__doc__)
    print(CAVEATS)
    model = cohorts.model("five-bands")
    f1 = survey_f1(model, cohorts.table("default", "test"))
    print(f"breast-tma, {band_names(model.li.bands)}: F1 {f1:.1f}")

    training, test = (
        write_spectral_cohort(cohorts.results / f"spectra-{name}", seeds, side=32)
        for name, seeds in (("train", range(700, 716)), ("test", range(720, 728)))
    )
    started = time.perf_counter()
    fg.design(training)
    print(f"Designing from 16 simulated cores of 200 bands takes {time.perf_counter() - started:.0f} s.")
    surveys = {"chosen from 200": f"best:{COUNT}", "the sample's": LI_BANDS}
    surveys |= {f"best known {k}": bands for k, bands in enumerate(best_known(training), start=1)}
    for name, bands in surveys.items():
        hi_bands = None if isinstance(bands, str) else BANDS
        options = fg.TrainOptions(steps=STEPS, modes=(), hi_bands=hi_bands, li_bands=bands, li_pixel_um=LI_UM)
        model = fg.train(training, options=options)
        print(f"simulated, {name}, {band_names(model.li.bands)}: F1 {survey_f1(model, test):.1f}", flush=True)


if __name__ == "__main__":
    main()
