"""Each slow result as plain arrays and facts, and back."""

import numpy as np
import torch

from ..alarm.causes import Cause
from ..alarm.verdict import Finding, Verdict
from ..analysis.categories import Categories
from ..analysis.current import RescanAnswers
from ..analysis.maps import Analysis
from ..core.arrays import Array
from ..core.windows import Window
from ..io.array_files import StoredArrays
from ..model.trained import Model
from ..networks.feature_map import FeatureMap
from ..networks.runtime import Runtime
from ..planning.gains import Gains
from ..rescan.fuse import Fused
from ..rescan.sources import Rescans
from ..scan.survey import Survey
from ..uncertainty.thresholds import Thresholds
from .drawn import Drawn

_ANALYSIS_MAPS = ("tissue", "classes", "eu", "au", "drue", "probabilities")
_SORTING_MAPS = ("categories", "uar_score", "to_uar")
_ANSWER_MAPS = ("modes", "complete", "held", "probabilities", "au", "eu")


def packed(result: Analysis | Categories | Fused | Gains | Drawn) -> StoredArrays:
    match result:
        case Analysis():
            return _packed_analysis(result)
        case Categories():
            return StoredArrays(_maps_of(result, _SORTING_MAPS), {"note": result.note})
        case Fused():
            return _packed_fusion(result)
        case Drawn():
            files = {digest: np.frombuffer(content, np.uint8) for digest, content in result.files.items()}
            return StoredArrays(files | {"tissue": result.tissue}, {"title": result.title})
        case Gains():
            tiles = {f"option {position}": gains for position, gains in enumerate(result.tiles)}
            facts = {"step": result.step, "accuracy": result.accuracy, "options": list(tiles)}
            return StoredArrays(tiles | {"stakes": result.stakes, "weights": result.weights}, facts)


def _maps_of(result: object, names: tuple[str, ...]) -> dict[str, Array]:
    return {name: getattr(result, name) for name in names}


def _packed_analysis(analysis: Analysis) -> StoredArrays:
    verdict = analysis.verdict
    arrays = _maps_of(analysis, _ANALYSIS_MAPS)
    arrays |= {"features": _feature_bits(analysis.kept), "alarm": verdict.where}
    facts = {
        "findings": [
            [finding.cause.name, [*map(int, finding.window)], float(finding.score), finding.band]
            for finding in verdict.findings
        ],
        "scores": [float(verdict.score), float(verdict.drue_score)],
        "pieces": verdict.pieces,
        "measurements": verdict.measurements.tolist(),
    }
    return StoredArrays(arrays, facts)


def unpacked_analysis(stored: StoredArrays, model: Model, survey: Survey, runtime: Runtime) -> Analysis:
    arrays, facts = stored
    findings = [
        Finding(Cause[cause], Window(*window), score, band)
        for cause, window, score, band in facts["findings"]
    ]
    score, drue_score = facts["scores"]
    measurements = np.array(facts["measurements"], np.float32)
    return Analysis(
        model,
        survey,
        runtime,
        kept=_feature_map(arrays["features"], runtime),
        verdict=Verdict(arrays["alarm"], findings, score, drue_score, facts["pieces"], measurements),
        **{name: arrays[name] for name in _ANALYSIS_MAPS},
    )


def unpacked_sorting(stored: StoredArrays, thresholds: Thresholds) -> Categories:
    categories, uar_score, to_uar = (stored.arrays[name] for name in _SORTING_MAPS)
    return Categories(thresholds, categories, uar_score, to_uar, stored.facts["note"])


def _packed_fusion(fused: Fused) -> StoredArrays:
    assert fused.answers is not None
    arrays = _maps_of(fused.answers, _ANSWER_MAPS) | {"classes": fused.classes, "changed": fused.changed}
    if fused.answers.features is not None:
        arrays["features"] = _feature_bits(fused.answers.features)
    return StoredArrays(arrays, {"areas": fused.areas})


def unpacked_fusion(stored: StoredArrays, analysis: Analysis, rescans: Rescans) -> Fused:
    arrays = stored.arrays
    answers = RescanAnswers(analysis, rescans.scans)
    for name in _ANSWER_MAPS:
        setattr(answers, name, arrays[name])
    if "features" in arrays:
        answers.features = _feature_map(arrays["features"], analysis.runtime)
    return Fused(
        arrays["classes"],
        answers,
        arrays["changed"],
        np.ones(analysis.shape, bool),
        rescans,
        stored.facts["areas"],
    )


def unpacked_gains(stored: StoredArrays) -> Gains:
    arrays, facts = stored
    tiles = tuple(arrays[name] for name in facts["options"])
    return Gains(tiles, facts["step"], arrays["stakes"], facts["accuracy"], arrays["weights"])


def unpacked_drawings(stored: StoredArrays) -> Drawn:
    files = {digest: content.tobytes() for digest, content in stored.arrays.items() if digest != "tissue"}
    return Drawn(stored.arrays["tissue"], stored.facts["title"], files)


def _feature_bits(features: FeatureMap) -> Array:
    """NumPy has no bfloat16, so the 16 bits of either kind are stored as float16's."""
    if features.scratch is not None:
        return features.scratch
    return features.values.view(torch.float16).cpu().numpy()


def _feature_map(bits: Array, runtime: Runtime) -> FeatureMap:
    """Stored features stay on the host, and each part goes to the device as it is read."""
    features = FeatureMap(runtime, (0, 0))
    features.scratch = bits
    features.values = torch.from_numpy(bits).view(features.values.dtype)
    return features
