"""Simulated infrared sections of any size, and an instrument that scans their plans."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

import napari_finegrain as fg
from napari_finegrain.core.arrays import block_mean
from napari_finegrain.core.bands import parse_bands
from napari_finegrain.simulation.staining import STAIN_UM, simulate_stain

LI_UM = 11.0
# Cores down and across, and the bare slide around each, in LI pixels.
LAYOUTS = {"core": (1, 1, 0), "microarray": (10, 20, 8), "slide": (35, 107, 0)}


class Section:
    def __init__(self, kind: str, seed: int) -> None:
        *shape, self._margin = LAYOUTS[kind]
        self._cores = [fg.simulate_core(seed + k) for k in range(min(8, np.prod(shape)))]
        self._drawn = np.random.default_rng(seed).integers(len(self._cores), size=shape)
        self._side = self._cores[0].li.shape[1]
        self._scans: dict[int, np.ndarray] = {}

    def _padded(self, maps: list[np.ndarray]) -> np.ndarray:
        margin = self._margin * maps[0].shape[-1] // self._side
        return np.pad(maps, [(0, 0)] * (maps[0].ndim - 1) + [(margin, margin)] * 2, "edge")

    def _laid_out(self, maps: list[np.ndarray]) -> np.ndarray:
        padded = self._padded(maps)
        return np.block([[padded[k] for k in row] for row in self._drawn])

    def write(self, folder: Path) -> float:
        """li.ome.tif, stain.tif, and taught.csv with labels for one core. Returns the stain's pixel size."""
        survey = self._laid_out([core.li.data for core in self._cores])
        survey += np.random.default_rng(0).standard_normal(survey.shape, np.float32) / 1000  # no two alike
        fg.write_stack(folder / "li.ome.tif", replace(self._cores[0].li, data=survey))
        labels = self._laid_out([core.labels[5::10, 5::10] for core in self._cores])
        labels[self._side :], labels[:, self._side :] = 0, 0
        Image.fromarray(labels).save(folder / "labels.png")
        (folder / "taught.csv").write_text("core,li,labels\nall,li.ome.tif,labels.png\n")
        side, step = round(self._side * LI_UM / STAIN_UM), 2 if self._drawn.size == 1 else 20
        pictures = [simulate_stain(core)[0] for core in self._cores]
        edge = (len(pictures[0]) - side) // 2
        stains = [block_mean(np.moveaxis(own[edge:, edge:][:side, :side], -1, 0), step) for own in pictures]
        Image.fromarray(np.moveaxis(self._laid_out(stains), 0, -1).astype(np.uint8)).save(
            folder / "stain.tif"
        )
        return STAIN_UM * step

    def scan(self, box_um: list[float], pixel_um: float, bands: tuple[float, ...]) -> fg.Stack:
        """Of (y, x, height, width)."""
        hi, step = self._cores[0].hi, round(10 * pixel_um / LI_UM)
        if step not in self._scans:
            self._scans[step] = self._padded([block_mean(core.hi.data, step) for core in self._cores])
        scans, (top, left, height, width) = (
            self._scans[step],
            np.round(np.divide(box_um, pixel_um)).astype(int),
        )
        (down, rows), (across, cols) = (
            np.divmod(np.arange(start, start + size), scans.shape[-1])
            for start, size in ((top, height), (left, width))
        )
        kinds = self._drawn[down[:, None], across]
        values = np.stack([scans[kinds, hi.bands.index(band), rows[:, None], cols] for band in bands])
        return fg.Stack(values, bands, (pixel_um, pixel_um), "absorbance")

    def scan_plan(self, review: Path) -> Path:
        """A folder with a file for each region of the plan.csv of a review or a study."""
        (folder := review.with_name(f"{review.name}-scans")).mkdir()
        for row in csv.DictReader((review / "plan.csv").read_text("utf-8-sig").splitlines()):
            box = [float(row[name]) for name in ("stage_y_um", "stage_x_um", "height_um", "width_um")]
            scan = self.scan(box, float(row["pixel_um"]), parse_bands(row["bands"].replace(";", ",")))
            fg.write_stack(folder / f"{row['region']}.ome.tif", scan)
        return folder
