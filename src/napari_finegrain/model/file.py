"""A model as one safetensors file, with its card as JSON metadata. Nothing is unpickled."""

import hashlib
import json
from dataclasses import fields
from functools import lru_cache
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save
from torch import nn

from .. import upgrades
from ..alarm.damage import DamageCheck
from ..core.arrays import Array
from ..core.errors import FinegrainError
from ..io.atomic import atomic_file
from ..networks.drue import DrueDecoders
from ..networks.expected_gain.by_band import ScanGain
from ..networks.expected_gain.by_mode import GainRegressor
from ..networks.rescan_network.network import MixedScanNetwork
from ..networks.unet import AttentionUNet, fold_batch_norm
from ..uncertainty.blind import CalibrationSet
from ..uncertainty.distances import Mahalanobis
from .trained import Model, ModelCard, Segmenter, TaughtPixels

FORMAT_VERSION = 2
_KEY = "finegrain"
_CARD = TypeAdapter(ModelCard)


# A model that was opened keeps its file's bytes, so that reviews know it by the same digest in any release.
_opened_from: WeakKeyDictionary[Model, bytes] = WeakKeyDictionary()


@lru_cache(maxsize=4)
def model_bytes(model: Model) -> bytes:
    if model in _opened_from:
        return _opened_from[model]
    parts: dict[str, Any] = {"decoders": model.decoders, "calibration": model.calibration}
    if model.damage:
        parts["damage"] = model.damage
    if model.taught:
        parts["taught"] = model.taught
    for position, segmenter in enumerate(model.segmenters):
        parts[f"mode{position}.network"] = segmenter.network
        parts[f"mode{position}.familiar"] = segmenter.eu_distance
        parts[f"mode{position}.gain"] = segmenter.gain
    tensors = {
        f"{prefix}/{name}": np.ascontiguousarray(array)
        for prefix, part in parts.items()
        for name, array in _arrays(part).items()
    }
    card = _CARD.dump_python(model.card, mode="json")
    header = {"format_version": FORMAT_VERSION, "checksum": _checksum(card, tensors), "card": card}
    return bytes(save(tensors, {_KEY: json.dumps(header)}))


@lru_cache(maxsize=4)
def model_digest(model: Model) -> str:
    return hashlib.sha256(model_bytes(model)).hexdigest()[:16]


def save_model(model: Model, path: str | Path) -> None:
    """Write a model as one file, whole or not at all. It names no patient, core or file.

    Examples
    --------
    >>> import napari_finegrain as fg
    >>> from napari_finegrain import sample
    >>> fg.save_model(fg.load_model(sample.MODEL), "copy.finegrain")
    >>> len(fg.load_model("copy.finegrain").classes)
    6
    """
    with atomic_file(Path(path)) as draft:
        draft.write_bytes(model_bytes(model))


def load_model(path: str | Path) -> Model:
    """Open a `.finegrain` file. Nothing is unpickled, and a damaged file is refused.

    Returns
    -------
    Model
        `li` and `hi` are its modes, with `bands` in cm⁻¹ or by name, and `pixel_um` in µm.

    Examples
    --------
    >>> import napari_finegrain as fg
    >>> from napari_finegrain import sample
    >>> model = fg.load_model(sample.MODEL)
    >>> model.li.bands, model.li.pixel_um
    ((1080.0, 1238.0, 1545.0, 1655.0), 11.0)
    """
    path = Path(path)
    if not path.is_file():
        raise FinegrainError(f"There is no model file {path}. Check the path, or train a model first.")
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})[_KEY])
            if header["format_version"] > FORMAT_VERSION:
                raise FinegrainError(
                    f"{path.name} has model format {header['format_version']}, from a newer release. "
                    "Update napari-finegrain to open it."
                )
            names = file.keys()
            tensors = {name: file.get_tensor(name) for name in names}
        if _checksum(header["card"], tensors) != header["checksum"]:
            raise ValueError("the checksum differs")
        card = _CARD.validate_python(upgrades.model_card(header["card"], header["format_version"]))
        with torch.random.fork_rng(devices=[]):  # building networks draws numbers
            model = _assembled(card, tensors)
        _opened_from[model] = path.read_bytes()
        return model
    except (SafetensorError, OSError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise FinegrainError(
            f"{path.name} is damaged, or is not a finegrain model. Copy it again, or train a new one."
        ) from error


def _arrays(part: Any) -> dict[str, Array]:
    if not isinstance(part, nn.Module):
        return {field.name: getattr(part, field.name) for field in fields(part)}
    # Segmenters are rounded to half precision when their training ends, so this loses nothing.
    dtype = np.float16 if isinstance(part, AttentionUNet) else np.float32
    return {name: tensor.numpy().astype(dtype) for name, tensor in part.state_dict().items()}


def _checksum(card: Any, tensors: dict[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(card, sort_keys=True).encode())
    for name, array in sorted(tensors.items()):
        digest.update(f"{name}{array.dtype}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def _untrained_networks(card: ModelCard) -> list[AttentionUNet]:
    li, *others = card.modes
    bands = len(li.mode.bands)
    classes = card.trained_classes
    survey = AttentionUNet(bands, len(card.classes), li.widths)
    if card.mixed:
        return [survey, MixedScanNetwork(card.mixed.inputs, bands, classes, others[-1].widths)]
    networks = [survey]
    for mode_card in others:
        channels = bands + len(mode_card.mode.bands) + 1  # the last says where the re-scan was acquired
        networks.append(AttentionUNet(channels, classes, mode_card.widths))
    return networks


def _untrained_gain(card: ModelCard) -> GainRegressor | ScanGain:
    if card.mixed:
        return ScanGain(len(card.modes[-1].mode.bands), card.mixed.inputs.scales, card.trained_classes)
    return GainRegressor(len(card.modes), card.trained_classes)


def _assembled(card: ModelCard, tensors: dict[str, Array]) -> Model:
    def part(prefix: str) -> dict[str, Array]:
        return {name.split("/")[1]: array for name, array in tensors.items() if name.startswith(prefix + "/")}

    def loaded[Network: nn.Module](network: Network, prefix: str) -> Network:
        fold_batch_norm(network)
        stored = part(prefix)  # format 1 has some tensors that nothing reads now
        network.load_state_dict({name: torch.tensor(stored[name]) for name in network.state_dict()})
        return network

    li = card.modes[0]
    segmenters = [
        Segmenter(
            loaded(network, f"mode{position}.network"),
            Mahalanobis(**part(f"mode{position}.familiar")),
            loaded(_untrained_gain(card), f"mode{position}.gain"),
        )
        for position, network in enumerate(_untrained_networks(card))
    ]
    decoders = loaded(DrueDecoders([len(li.mode.bands), *li.widths]), "decoders")
    damage = DamageCheck(**part("damage")) if part("damage") else None
    taught = TaughtPixels(**part("taught")) if part("taught") else None
    return Model(card, tuple(segmenters), decoders, CalibrationSet(**part("calibration")), damage, taught)
