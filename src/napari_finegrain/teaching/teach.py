"""A new model from an old one and a few more labels, without the old training data."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..core.arrays import Array
from ..core.classes import TissueClass
from ..core.errors import FinegrainError
from ..core.progress import Progress, part, silent
from ..core.words import counted
from ..io.atomic import check_writable, refuse_to_replace
from ..io.cores_table import read_cores
from ..model.file import save_model
from ..model.trained import Model, ModelCard, TaughtPixels
from ..networks.runtime import computing_on
from ..networks.unet import FEATURES
from ..simulation.cohort import SIMULATED_NOTE
from .last_layer import Layer, familiar_with, refitted
from .lessons import Examples, Lesson, examples_of
from .recalibrating import calibration_accuracy, recalibrated, usual_weights
from .table_lessons import fingerprints_of, lessons_in
from .thinning import thinned

_LEAST_OF_A_NEW_CLASS = 4  # LI pixels
_NEW_PREVALENCE = 0.01  # the share of the tissue that an added class is taken to have
_MOST_KEPT = 600  # taught pixels of one lesson, for each network
_KEPT_WEIGHT = 0.2  # of all that was taught before, against the calibration pixels
_MOST_HELD = 8000  # calibration pixels
_NOTABLE_LOSS = 0.02  # of accuracy on those


@dataclass(frozen=True, eq=False)
class Taught:
    """A taught model, and its figures from the survey alone. Each pair is before and after."""

    model: Model
    on_labels: tuple[float, float]  # agreement with what was taught
    on_calibration: tuple[float, float]  # accuracy on the model's own held-out pixels
    unfamiliar: tuple[float, float]  # the share of the labelled tissue

    @property
    def rows(self) -> list[tuple[str, str, str]]:
        named = {
            "Agrees with your labels": self.on_labels,
            "Of those, unfamiliar": self.unfamiliar,
            "Right on its calibration data": self.on_calibration,
        }
        return [(name, f"{before:.1%}", f"{after:.1%}") for name, (before, after) in named.items()]

    @property
    def warning(self) -> str:
        before, after = self.on_calibration
        if before - after <= _NOTABLE_LOSS:
            return ""
        return f"It has lost {100 * (before - after):.0f} points on other patients' tissue. Check the labels."


def teach(
    model: Model,
    cores: str | Path,
    output: str | Path | None = None,
    *,
    details: Mapping[str, Any] | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> Taught:
    """Teach a model from a few more labels, in seconds. The model that is given stays as it is.

    Parameters
    ----------
    cores : path
        A cores table with `li` and `labels` columns. Where it has `hi` too, the re-scans are taught as well.
        A class that its annotations or its classes.csv name, and the model lacks, is added.
    output : path, optional
        The new model's file.
    details : dict, optional
        Those of `read_stack`, for surveys that lack them.

    Returns
    -------
    Taught
        `model` is the new one. `on_labels` and `on_calibration` are the survey's accuracy before and after.

    Examples
    --------
    >>> import napari_finegrain as fg
    >>> from napari_finegrain import sample
    >>> cores = fg.write_cohort("cohort", [5], side=32)
    >>> taught = fg.teach(fg.load_model(sample.MODEL), cores, "new.finegrain")
    >>> taught.on_labels[1] >= taught.on_labels[0]
    True
    """
    with computing_on(device):
        table = read_cores(Path(cores), need=("labels",))
        if output is not None:
            files = [path for core in table.cores for path in (core.li, core.hi, core.labels, core.stain)]
            refuse_to_replace([Path(output)], [table.path, table.path.with_name("classes.csv"), *files])
            check_writable(Path(output))
        lessons = lessons_in(table, model, details or {}, device, part(progress, 0, 0.4))
        taught = taught_model(model, lessons, part(progress, 0.4, 1))
        if table.path.with_name(SIMULATED_NOTE).exists():
            card = replace(taught.model.card, simulated=True)
            taught = replace(taught, model=replace(taught.model, card=card))
        if output is not None:
            save_model(taught.model, output)
        return taught


def taught_model(model: Model, lessons: Sequence[Lesson], progress: Progress = silent) -> Taught:
    classes = _classes_with(model, lessons)
    parts_by_network = defaultdict[int, list[Examples]](list)
    for done, lesson in enumerate(lessons):
        for network, tile_examples in examples_of(lesson, classes):
            progress(0.7 * done / len(lessons), "Reading the labels")
            parts_by_network[network].append(tile_examples)
    examples = {network: Examples.joined(parts) for network, parts in parts_by_network.items()}
    amounts = examples[0].shares.sum(axis=0) if examples else np.zeros(len(classes))
    if amounts.sum() < 1:
        raise FinegrainError("Less than one survey pixel of tissue is labelled. Label more.")
    for entry, amount in list(zip(classes, amounts, strict=True))[len(model.classes) :]:
        if amount < _LEAST_OF_A_NEW_CLASS:
            raise FinegrainError(f"Too little is labelled {entry.name} to add that class. Label more of it.")

    segmenters = list(model.segmenters)
    for network, taught in examples.items():
        progress(0.7 + 0.25 * network / len(segmenters), "Teaching")
        if network:
            # The re-scan networks do not learn the added classes.
            taught = replace(taught, shares=taught.shares[:, : model.card.trained_classes])
        old = segmenters[network]
        tau_eu = (model.rescan_card(model.modes[network]) if network else model.card.modes[0]).tau_eu
        if taught.shares.any():
            layer = refitted(Layer.of(old.network), taught, *_held(model, network))
            segmenters[network] = replace(
                old,
                network=layer.put_in(old.network),
                eu_distance=familiar_with(old.eu_distance, taught, tau_eu),
            )
    card = _card(model.card, classes, lessons, amounts, teaches_rescans=len(examples) > 1)
    new = recalibrated(
        model, replace(model, card=card, segmenters=tuple(segmenters), taught=_kept(model, examples))
    )
    on_labels, on_calibration, unfamiliar = zip(
        _figures(model, examples[0]), _figures(new, examples[0]), strict=True
    )
    return Taught(new, on_labels, on_calibration, unfamiliar)


def _classes_with(model: Model, lessons: Sequence[Lesson]) -> tuple[TissueClass, ...]:
    classes = list(model.classes)
    for lesson in lessons:
        for entry in lesson.classes:
            names = {known.name.casefold() for known in classes}
            if entry.value in lesson.labels.values and entry.name.casefold() not in names:
                classes.append(replace(entry, value=max(known.value for known in classes) + 1))
    return tuple(classes)


def _held(model: Model, network: int) -> tuple[Array, Array]:
    """Return the features whose answers should stay, and their weights."""
    modes = [mode for mode in range(len(model.modes)) if model.segmenter_position(mode) == network]
    features = np.concatenate([model.calibration.features[mode] for mode in modes])
    # The root goes only halfway to the usual weights, so that rare classes are kept too.
    weights = np.tile(np.sqrt(usual_weights(model)), len(modes))
    chosen = np.random.default_rng(0).permutation(len(features))[:_MOST_HELD]
    features = features[chosen]
    weights = weights[chosen] / weights[chosen].sum()
    if model.taught is not None:
        earlier = model.taught.features[model.taught.networks == network]
        if len(earlier):
            features = np.concatenate([features, earlier])
            weights = np.append(weights, np.full(len(earlier), _KEPT_WEIGHT / len(earlier)))
    return features, weights


def _kept(model: Model, examples: Mapping[int, Examples]) -> TaughtPixels:
    earlier = model.taught or TaughtPixels(np.zeros(0, np.uint8), np.zeros((0, FEATURES), np.float16))
    networks = [earlier.networks]
    features = [earlier.features]
    for network, taught in examples.items():
        kept = thinned(taught.features, _MOST_KEPT)
        features.append(kept.astype(np.float16))
        networks.append(np.full(len(kept), network, np.uint8))
    return TaughtPixels(np.concatenate(networks), np.concatenate(features))


def _card(
    card: ModelCard,
    classes: tuple[TissueClass, ...],
    lessons: Sequence[Lesson],
    amounts: Array,
    *,
    teaches_rescans: bool,
) -> ModelCard:
    added = classes[len(card.classes) :]
    pixel_mm2 = card.modes[0].mode.pixel_um ** 2 / 1e6
    listed = ", ".join(
        f"{amount * pixel_mm2:.2g} mm² of {entry.name}"
        for entry, amount in zip(classes, amounts, strict=True)
        if amount
    )
    note = f"Taught from {counted(len(lessons), 'core')}: {listed}."
    if added:
        names = ", ".join(entry.name for entry in added)
        note += f" That added {names}, which it finds from the survey alone."
    if not teaches_rescans:
        note += " There were no re-scans there, so only the survey's answers changed."
    note += " The scores and thresholds were adjusted on the calibration pixels, not measured afresh."
    prevalence = np.array([*card.prevalence, *[_NEW_PREVALENCE] * len(added)])
    return replace(
        card,
        classes=classes,
        added_classes=card.added_classes + len(added),
        modes=tuple(replace(mode, f1=(*mode.f1, *[None] * len(added))) for mode in card.modes),
        prevalence=tuple((prevalence / prevalence.sum()).tolist()),
        spectra=(*card.spectra, *[(None,) * len(card.spectra[0])] * len(added)),
        masked_share=(*card.masked_share, *[0.0] * len(added)),
        fingerprints=tuple(sorted({*card.fingerprints, *fingerprints_of(lessons)})),
        notes=(*card.notes, note),
    )


def _figures(model: Model, examples: Examples) -> tuple[float, float, float]:
    """Return the agreement with the labels, the calibration accuracy, and the unfamiliar share."""
    survey = model.segmenters[0]
    shares = examples.shares
    answers = Layer.of(survey.network)(examples.features).argmax(dim=1).numpy()
    is_strange = survey.eu_distance(torch.from_numpy(examples.features)).numpy() >= model.card.modes[0].tau_eu
    right = shares[np.arange(len(shares)), answers].sum() / shares.sum()
    return float(right), calibration_accuracy(model), float(shares[is_strange].sum() / shares.sum())
