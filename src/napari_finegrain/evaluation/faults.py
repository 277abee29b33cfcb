"""The alarm against simulated faults that IR labs meet, each mild, moderate and severe."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage
from skimage import data, transform
from sklearn.metrics import average_precision_score, roc_auc_score

from ..analysis.maps import Analysis
from ..core.arrays import Array, enlarge
from ..core.progress import Progress, silent
from ..core.windows import Window
from ..scan.survey import matching
from ..scan.variation import wax_spectrum
from .labelled_cores import LabelledCore, analysed

# A fault takes a (band, row, col) survey and its core, and returns the faulty survey.
Fault = Callable[[Array, LabelledCore, np.random.Generator], Array]

GRADES = {"mild": 0.25, "moderate": 0.5, "severe": 1.0}
HARM = 0.05  # of accuracy


def _bands_out_of_line(scan: Array, *_: object) -> Array:
    return np.stack([np.roll(band, (5 * index, -4 * index), (0, 1)) for index, band in enumerate(scan)])


def _odd_bands_shifted(scan: Array, *_: object) -> Array:
    return np.stack([np.roll(band, 2 * (index % 2), 1) for index, band in enumerate(scan)])


INSTRUMENT_FAULTS: dict[str, Fault] = {
    "bands out of line": _bands_out_of_line,
    "bands 2 pixels out of line": _odd_bands_shifted,
    "clipped detector": lambda scan, *_: np.minimum(scan, np.nanmedian(scan, axis=(1, 2), keepdims=True)),
    "smear along the rows": lambda scan, *_: ndimage.uniform_filter1d(scan, 7, axis=2),
    "crosstalk": lambda scan, *_: 0.6 * scan + 0.4 * np.roll(scan, 1, axis=0),
}


def graded_faults(level: float) -> dict[str, Fault]:
    """Return all the faults, by name.

    `level` is the tissue's typical signal, so that a grade means the same on any instrument.
    """
    faults: dict[str, Fault] = {}
    for grade, strength in GRADES.items():
        faults |= {f"{name}, {grade}": fault for name, fault in _at_strength(strength, level).items()}
    return faults | {
        **INSTRUMENT_FAULTS,
        "dead band": dead_band,
        "swapped bands": swapped_bands,
        "other tissue": other_bands,
        "photograph": photograph(3 * level),
    }


def _at_strength(strength: float, level: float) -> dict[str, Fault]:
    def paraffin(scan: Array, core: LabelledCore, rng: np.random.Generator) -> Array:
        # It scatters at every band, and absorbs at its own where a mode has them.
        wax = wax_spectrum(core.analysis.survey.bands)
        film = ndimage.gaussian_filter(rng.standard_normal(scan.shape[1:]), 3)
        return np.asarray(
            scan + strength * level * (0.5 + wax)[:, None, None] * np.maximum(film / film.std(), 0)
        )

    def folds(scan: Array, core: LabelledCore, rng: np.random.Generator) -> Array:
        slanted_rows = np.arange(scan.shape[1])[:, None] + np.arange(scan.shape[2]) / 3
        folded = (slanted_rows / 24 + rng.random()) % 1 < 0.4 * strength
        second_layer = np.roll(scan, scan.shape[2] // 5, axis=2)
        return np.asarray(scan + second_layer * folded)

    return {
        "gain": lambda scan, *_: scan * (1 + strength),
        "baseline drift": lambda scan, *_: (
            scan + 0.6 * strength * level * np.linspace(0.5, 1.5, scan.shape[1])[:, None]
        ),
        "noise": lambda scan, _, rng: scan + rng.normal(0, 0.6 * strength * level, scan.shape),
        "defocus": lambda scan, *_: ndimage.gaussian_filter(scan, (0, 2 * strength, 2 * strength)),
        "stripes": lambda scan, _, rng: scan * (1 + 0.5 * strength * rng.standard_normal((scan.shape[1], 1))),
        "residual paraffin": paraffin,
        "folds": folds,
    }


def dead_band(scan: Array, core: LabelledCore, rng: np.random.Generator) -> Array:
    alive = np.arange(len(scan)) != rng.integers(len(scan))
    return np.asarray(scan * alive[:, None, None])


def swapped_bands(scan: Array, core: LabelledCore, rng: np.random.Generator) -> Array:
    """Swap the first band with the second, the third with the fourth, and so on."""
    order = list(range(len(scan)))
    for first in range(0, len(scan) - 1, 2):
        order[first : first + 2] = first + 1, first
    return scan[order]


def other_bands(scan: Array, core: LabelledCore, rng: np.random.Generator) -> Array:
    """Return real structure with another chemistry: HI's other bands stand in for another tissue."""
    model = core.analysis.model
    survey = core.analysis.survey
    bands = [band for band in model.hi.bands if band not in model.li.bands]
    bands += model.hi.bands[::-1] * len(scan)  # in case there are too few others
    coarse = replace(model.hi, scale=1)
    views = (
        matching(core.hi, survey.stack, survey.grid, coarse, [band], model.card.sampling)
        for band in bands[: len(scan)]
    )
    return np.concatenate([view.read(Window.whole(survey.grid.shape)) for view in views])


def photograph(brightest: float) -> Fault:
    def fault(scan: Array, core: LabelledCore, rng: np.random.Generator) -> Array:
        top, left = rng.integers(0, 300, 2)
        crop = data.astronaut()[top : top + 200, left : left + 200] / 255
        colours = np.moveaxis(transform.resize(crop, scan.shape[1:]), -1, 0)
        return np.asarray(brightest * colours[np.arange(len(scan)) % 3])

    return fault


def stack_scores(analysis: Analysis) -> dict[str, float]:
    def mean(values: Array) -> float:
        return float(values[analysis.tissue].mean()) if analysis.tissue.any() else 0.0

    verdict = analysis.verdict
    return {
        "alarm": verdict.score,
        "drue_summary": verdict.drue_score,
        "mean_drue": mean(analysis.drue),
        "mean_eu": mean(analysis.eu),
        "mean_entropy": mean(analysis.au),
    }


def with_fault(core: LabelledCore, fault: Fault, rng: np.random.Generator) -> Analysis:
    analysis = core.analysis
    sound = np.array(analysis.survey.stack.data)
    values = fault(sound.copy(), core, rng).astype(np.float32)
    if np.nanmin(sound) >= 0:  # counts cannot be negative
        values = np.maximum(values, 0)
    return analysed(analysis.model, replace(analysis.survey.stack, data=values), analysis.runtime)


def harm(core: LabelledCore, faulty: Analysis) -> tuple[bool, bool]:
    """Return whether the fault cost over five points of accuracy, and whether it did so silently.

    Harm is silent if there is no alarm, and under half of the newly wrong pixels are marked UE.
    """
    model = faulty.model
    scored = core.labels > 0
    truth = model.class_values[core.labels[scored] - 1]
    before = enlarge(core.analysis.classes, model.hi.scale)[scored] == truth
    after = enlarge(faulty.classes, model.hi.scale)[scored] == truth
    if not scored.any() or before.mean() - after.mean() <= HARM:
        return False, False
    unfamiliar = enlarge(faulty.eu >= model.card.modes[0].tau_eu, model.hi.scale)[scored]
    is_marked = bool(unfamiliar[before & ~after].mean() >= 0.5)
    return True, not faulty.verdict.unfamiliar and not is_marked


def detection(clean: Sequence[float], faulty: Sequence[float]) -> dict[str, float]:
    truth = [0] * len(clean) + [1] * len(faulty)
    scores = [*clean, *faulty]
    return {
        "auroc": float(roc_auc_score(truth, scores)),
        "aupr": float(average_precision_score(truth, scores)),
    }


def try_faults(
    labelled_cores: Sequence[LabelledCore], faults: Mapping[str, Fault], progress: Progress = silent
) -> dict[str, dict[str, float]]:
    """Return a row of figures for each fault.

    It has how many cores the fault harms and how many silently, the share that raise the alarm, the alarm's
    AUROC and AUPR, and the other scores' AUROC.
    """
    clean = [stack_scores(core.analysis) for core in labelled_cores]
    rows = {}
    for done, (name, fault) in enumerate(faults.items()):
        progress(done / len(faults), "Trying faults")
        rng = np.random.default_rng(done)
        harmed = 0
        silently_harmed = 0
        raised = []
        faulty = []
        for core in labelled_cores:
            analysis = with_fault(core, fault, rng)
            is_harmed, is_silent = harm(core, analysis)
            harmed += is_harmed
            silently_harmed += is_silent
            raised.append(analysis.verdict.unfamiliar)
            faulty.append(stack_scores(analysis))
        row = {"harmed": harmed, "silent": silently_harmed, "raised": float(np.mean(raised))}
        for kind in clean[0]:
            areas = detection([scores[kind] for scores in clean], [scores[kind] for scores in faulty])
            if kind == "alarm":
                row |= areas
            else:
                row[f"{kind}_auroc"] = areas["auroc"]
        rows[name] = row
    return rows
