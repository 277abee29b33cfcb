"""The benchmarks' data and models. Each is made once, and kept in the results folder."""

import argparse
import os
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

import napari_finegrain as fg
from napari_finegrain import sample
from napari_finegrain.evaluation.labelled_cores import LabelledCore, load_labelled_cores
from napari_finegrain.io.cores_table import write_cores
from napari_finegrain.model.trained import Model
from napari_finegrain.networks.runtime import choose_runtime
from napari_finegrain.simulation.cohort import write_cohort

CAVEATS = (
    "breast-tma is ion-beam imaging (Risom et al., 2022), "
    "not infrared, and its labels come from a rule. Two of "
    "its classes rest on bands that LI lacks, so bands help far more than pixels. The saving assumes an "
    "instrument that pays for each band."
)


class Cohorts:
    def __init__(
        self, description: str | None, more: Callable[[argparse.ArgumentParser], object] = lambda _: None
    ) -> None:
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument(
            "--results", type=Path, default=Path("results"), help="models found here are used again"
        )
        parser.add_argument(
            "--data",
            type=Path,
            default=Path(os.environ.get("FINEGRAIN_DATA", "data")) / "breast-tma",
            help="with train/ and test/",
        )
        parser.add_argument("--seed", type=int, default=0)
        more(parser)
        self.arguments = parser.parse_args()
        self.results: Path = self.arguments.results
        self.results.mkdir(parents=True, exist_ok=True)

    def table(self, cohort: str, part: str) -> Path:
        if cohort == "simulated":
            folder = self.results / "simulated"
            return folder / "cores.csv" if folder.exists() else write_cohort(folder, range(400, 412))
        table = self.arguments.data / part / "cores.csv"
        if not table.exists():
            raise SystemExit(f"{table} is missing. Set FINEGRAIN_DATA, or give --data.")
        return self._sparsely_labelled(table) if (cohort, part) == ("sparse-labels", "train") else table

    def model(self, cohort: str = "default", seed: int | None = None) -> Model:
        """Of default, sparse-sampling, sparse-labels or five-bands; simulated is the sample's."""
        if cohort == "simulated":
            return fg.load_model(sample.MODEL)
        seed = self.arguments.seed if seed is None else seed
        path = self.results / f"{cohort}-seed{seed}.finegrain"
        if not path.exists():
            table, started = self.table(cohort, "train"), time.perf_counter()
            fg.train(
                table,
                path,
                fg.TrainOptions(
                    seed=seed,
                    sampling="sparse" if cohort == "sparse-sampling" else None,
                    li_bands="best:5" if cohort == "five-bands" else None,
                ),
            )
            print(f"Trained {path.name} in {time.perf_counter() - started:.0f} s", flush=True)
        return fg.load_model(path)

    def subjects(self, cohort: str = "default") -> list[LabelledCore]:
        return load_labelled_cores(
            self.model(cohort), fg.read_cores(self.table(cohort, "test")), choose_runtime()
        )[0]

    def _sparsely_labelled(self, source: Path) -> Path:
        folder, table = self.results / "sparse-labels", fg.read_cores(source)
        if not folder.exists():
            folder.mkdir()
            rng, cores = np.random.default_rng(0), []
            for core in table.cores:
                Image.fromarray(interior_patches(fg.read_labels(core.labels), rng)).save(
                    folder / f"{core.name}.png"
                )
                cores.append(replace(core, labels=folder / f"{core.name}.png"))
            write_cores(folder / "cores.csv", cores, table.classes)
        return folder / "cores.csv"


def interior_patches(labels: np.ndarray, rng: np.random.Generator, share: float = 0.04) -> np.ndarray:
    """Labels as a person gives them: small patches of each class in turn, none within 4 pixels of a
    border."""
    pure = (ndimage.maximum_filter(labels, 9) == ndimage.minimum_filter(labels, 9)) * labels
    spots = [np.argwhere(pure == value) for value in np.unique(pure[pure > 0])]
    kept = np.zeros_like(labels)
    for turn in range(10_000):
        if not spots or np.mean(kept > 0) >= share:
            break
        row, col = rng.choice(spots[turn % len(spots)])
        patch = slice(max(0, row - 10), row + 10), slice(max(0, col - 10), col + 10)
        kept[patch] = np.where(pure[patch] == pure[row, col], pure[patch], kept[patch])
    return kept
