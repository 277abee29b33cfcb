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

Fault = Callable[[Array, LabelledCore, np.random.Generator], Array]

GRADES = {"mild": 0.25, "moderate": 0.5, "severe": 1.0}
HARM = 0.05  # of accuracy
INSTRUMENT_FAULTS: dict[str, Fault] = {
    "bands out of line": lambda x, *_: np.stack(
        [np.roll(b, (5 * k, -4 * k), (0, 1)) for k, b in enumerate(x)]
    ),
    "bands 2 pixels out of line": lambda x, *_: np.stack(
        [np.roll(b, 2 * (k % 2), 1) for k, b in enumerate(x)]
    ),
    "clipped detector": lambda x, *_: np.minimum(x, np.nanmedian(x, axis=(1, 2), keepdims=True)),
    "smear along the rows": lambda x, *_: ndimage.uniform_filter1d(x, 7, axis=2),
    "crosstalk": lambda x, *_: 0.6 * x + 0.4 * np.roll(x, 1, axis=0),
}


def graded_faults(level: float) -> dict[str, Fault]:
    """`level` is the tissue's typical signal, so that a grade means the same on any instrument."""
    faults: dict[str, Fault] = {}
    for grade, s in GRADES.items():
        faults |= {f"{name}, {grade}": fault for name, fault in _at_strength(s, level).items()}
    return faults | {
        **INSTRUMENT_FAULTS,
        "dead band": dead_band,
        "swapped bands": swapped_bands,
        "other tissue": other_bands,
        "photograph": photograph(3 * level),
    }


def _at_strength(s: float, level: float) -> dict[str, Fault]:
    def paraffin(x: Array, labelled: LabelledCore, rng: np.random.Generator) -> Array:
        # It scatters at every band, and absorbs at its own where a mode has them.
        own = wax_spectrum(labelled.analysis.survey.bands)
        film = ndimage.gaussian_filter(rng.standard_normal(x.shape[1:]), 3)
        return np.asarray(x + s * level * (0.5 + own)[:, None, None] * np.maximum(film / film.std(), 0))

    def folds(x: Array, labelled: LabelledCore, rng: np.random.Generator) -> Array:
        rows = np.arange(x.shape[1])[:, None] + np.arange(x.shape[2]) / 3
        return np.asarray(
            x + np.roll(x, x.shape[2] // 5, axis=2) * ((rows / 24 + rng.random()) % 1 < 0.4 * s)
        )

    return {
        "gain": lambda x, *_: x * (1 + s),
        "baseline drift": lambda x, *_: x + 0.6 * s * level * np.linspace(0.5, 1.5, x.shape[1])[:, None],
        "noise": lambda x, _, rng: x + rng.normal(0, 0.6 * s * level, x.shape),
        "defocus": lambda x, *_: ndimage.gaussian_filter(x, (0, 2 * s, 2 * s)),
        "stripes": lambda x, _, rng: x * (1 + 0.5 * s * rng.standard_normal((x.shape[1], 1))),
        "residual paraffin": paraffin,
        "folds": folds,
    }


def dead_band(x: Array, labelled: LabelledCore, rng: np.random.Generator) -> Array:
    return np.asarray(x * (np.arange(len(x)) != rng.integers(len(x)))[:, None, None])


def swapped_bands(x: Array, labelled: LabelledCore, rng: np.random.Generator) -> Array:
    return x[[min(k ^ 1, len(x) - 1) for k in range(len(x))]]


def other_bands(x: Array, labelled: LabelledCore, rng: np.random.Generator) -> Array:
    """Real structure with another chemistry: HI's other bands stand in for another tissue."""
    model = labelled.analysis.model
    survey = labelled.analysis.survey
    bands = [*(band for band in model.hi.bands if band not in model.li.bands), *model.hi.bands[::-1] * len(x)]
    coarse = replace(model.hi, scale=1)
    views = (
        matching(labelled.hi, survey.stack, survey.grid, coarse, [b], model.card.sampling)
        for b in bands[: len(x)]
    )
    return np.concatenate([view.read(Window.whole(survey.grid.shape)) for view in views])


def photograph(brightest: float) -> Fault:
    def fault(x: Array, labelled: LabelledCore, rng: np.random.Generator) -> Array:
        top, left = rng.integers(0, 300, 2)
        crop = data.astronaut()[top : top + 200, left : left + 200] / 255
        colours = np.moveaxis(transform.resize(crop, x.shape[1:]), -1, 0)
        return np.asarray(brightest * colours[np.arange(len(x)) % 3])

    return fault


def stack_scores(analysis: Analysis) -> dict[str, float]:
    def mean(values: Array) -> float:
        return float(values[analysis.tissue].mean()) if analysis.tissue.any() else 0.0

    verdict = analysis.verdict
    maps = {"mean_drue": analysis.drue, "mean_eu": analysis.eu, "mean_entropy": analysis.au}
    return {"alarm": verdict.score, "drue_summary": verdict.drue_score} | {
        k: mean(v) for k, v in maps.items()
    }


def with_fault(labelled: LabelledCore, fault: Fault, rng: np.random.Generator) -> Analysis:
    own = labelled.analysis
    sound = np.array(own.survey.stack.data)
    values = fault(sound.copy(), labelled, rng).astype(np.float32)
    if np.nanmin(sound) >= 0:  # counts
        values = np.maximum(values, 0)
    return analysed(own.model, replace(own.survey.stack, data=values), own.runtime)


def harm(labelled: LabelledCore, faulty: Analysis) -> tuple[bool, bool]:
    """Whether the fault cost over five points of accuracy, and whether it did so silently: with no alarm, and
    with under half of the newly wrong pixels marked UE."""
    model = faulty.model
    scored = labelled.labels > 0
    truth = model.class_values[labelled.labels[scored] - 1]
    before, after = (
        enlarge(each.classes, model.hi.scale)[scored] == truth for each in (labelled.analysis, faulty)
    )
    if not scored.any() or before.mean() - after.mean() <= HARM:
        return False, False
    unfamiliar = enlarge(faulty.eu >= model.card.modes[0].tau_eu, model.hi.scale)[scored]
    return True, not faulty.verdict.unfamiliar and bool(unfamiliar[before & ~after].mean() < 0.5)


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
    """For each fault: how many cores it harms and how many silently, the share that raise the alarm, the
    alarm's AUROC and AUPR, and other scores' AUROC."""
    clean = [stack_scores(labelled.analysis) for labelled in labelled_cores]
    rows = {}
    for done, (name, fault) in enumerate(faults.items()):
        progress(done / len(faults), "Trying faults")
        rng = np.random.default_rng(done)
        analyses = (with_fault(labelled, fault, rng) for labelled in labelled_cores)
        tried = (
            (*harm(labelled, each), each.verdict.unfamiliar, stack_scores(each))
            for labelled, each in zip(labelled_cores, analyses, strict=True)
        )
        harmed, untold, raised, faulty = zip(*tried, strict=True)
        found = {kind: detection([s[kind] for s in clean], [s[kind] for s in faulty]) for kind in clean[0]}
        others = {f"{kind}_auroc": each["auroc"] for kind, each in found.items() if kind != "alarm"}
        rows[name] = {
            "harmed": sum(harmed),
            "silent": sum(untold),
            "raised": float(np.mean(raised)),
            **found["alarm"],
            **others,
        }
    return rows
