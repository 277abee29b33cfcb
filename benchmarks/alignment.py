"""Aligning stains: the error against people's landmarks, the time, and what is trusted.

Each trial takes one of a pair as the stain, and turns, mirrors, scales and crops the other into a scan.
"""

import argparse
import itertools
import os
import time
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.transform import AffineTransform, warp

import napari_finegrain as fg
from napari_finegrain.core.affine import mapped

PAIRS = (("Izd2-29-041-w35_HE", "Izd2-29-041-w35_proSPC"), ("Rat-Kidney_HE", "Rat-Kidney_PanCytokeratin"))


def landmarks(folder, name):
    return np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1)[:, 1:]


def made_scan(picture, rng, grey=False):
    """A scan whose pixel is 1 to 4 of the picture's, and the affine from the picture's pixels to its own."""
    size, covered, pixel = np.array(picture.shape[1::-1]), rng.uniform(0.55, 1.1), rng.uniform(1, 4)
    shape = (covered * size * rng.uniform(0.9, 1.1, 2) / pixel).astype(int)
    centre = size * (0.5 + max(0, 1 - covered) * rng.uniform(-0.4, 0.4, 2))
    to_picture = (
        AffineTransform(translation=-shape / 2)
        + AffineTransform(scale=(rng.choice([-pixel, pixel]), pixel), rotation=rng.uniform(0, 2 * np.pi))
        + AffineTransform(translation=centre)
    )
    density = -np.log10((picture + 1.0) / 256).transpose(2, 0, 1)
    density = ndimage.gaussian_filter(
        density.mean(axis=0)[None] if grey else density, (0, pixel / 2, pixel / 2)
    )
    bare = np.quantile(density, 0.05, axis=(1, 2))
    bands = [
        warp(band, to_picture, output_shape=shape[::-1], cval=own)
        for band, own in zip(density, bare, strict=True)
    ]
    return fg.Stack(np.array(bands, np.float32), None, (pixel, pixel)), to_picture.inverse.params


def trial(folder, stain_name, scan_name, seed):
    """The median error beyond the best affine's, as a share of the diagonal; the alignment; the seconds."""
    rng = np.random.default_rng(seed)
    picture = np.asarray(Image.open(folder / f"{scan_name}.jpg"))
    scan, to_scan = made_scan(picture, rng, grey=seed % 3 == 0)
    started = time.perf_counter()
    alignment = fg.align(fg.read_stain(folder / f"{stain_name}.jpg", 1.0 if seed % 2 else None), scan)
    seconds = time.perf_counter() - started
    source, target = landmarks(folder, stain_name), landmarks(folder, scan_name)
    count = min(len(source), len(target))
    source, target = source[:count], target[:count]
    inside = ((mapped(to_scan, target) >= 0) & (mapped(to_scan, target) < scan.shape[:0:-1])).all(axis=1)
    source, target = source[inside], target[inside]
    places = np.column_stack([source, np.ones(len(source))])
    best = places @ np.linalg.lstsq(places, target)[0]
    ours = mapped(np.linalg.inv(to_scan) @ alignment.matrix, source)
    own_error, best_error = (np.median(np.linalg.norm(each - target, axis=1)) for each in (ours, best))
    return (own_error - best_error) / np.hypot(*picture.shape[:2]), alignment, seconds


def main(folder, trials, first_seed):
    seeds = range(first_seed, first_seed + trials)
    for stain, scan in (order for pair in PAIRS for order in (pair, pair[::-1])):
        errors, alignments, seconds = zip(*(trial(folder, stain, scan, seed) for seed in seeds), strict=True)
        print(
            f"{stain} on {scan}: excess error {np.median(errors):.4f}, at worst {max(errors):.4f}; "
            f"{sum(error <= 0.002 for error in errors)} of {trials} within 0.002; "
            f"{sum(each.trusted for each in alignments)} trusted, the least margin "
            f"{min(each.margin for each in alignments)}; at most {max(seconds):.1f} s"
        )
    others = [*itertools.product(*PAIRS), *itertools.product(*PAIRS[::-1])]
    found = [
        trial(folder, *others[seed % len(others)], seed)[1:]
        for seed in range(first_seed, first_seed + 2 * trials)
    ]
    print(
        f"Other tissue: {sum(each.trusted for each, _ in found)} of {len(found)} trusted, the highest margin "
        f"{max(each.margin for each, _ in found)}; at most {max(seconds for _, seconds in found):.1f} s"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=12)
    parser.add_argument("--first-seed", type=int, default=1000)
    chosen = parser.parse_args()
    main(Path(os.environ["FINEGRAIN_DATA"], "stained-pairs"), chosen.trials, chosen.first_seed)
