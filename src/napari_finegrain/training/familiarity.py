"""DRUE's decoders and threshold, and the alarm with its artefact classifier."""

import copy
from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..alarm.artefacts import ArtefactClassifier
from ..alarm.distortions import distorted
from ..alarm.regions import summarise_row
from ..alarm.statistics import REGION_SIDE, regions_of, statistics
from ..alarm.verdict import Alarm, fit_alarm
from ..core.arrays import Array
from ..core.progress import Progress
from ..core.windows import Window
from ..networks.drue import DrueDecoders, fit_drue
from ..networks.inference import segment
from ..networks.optimise import optimise
from ..networks.runtime import Runtime
from ..networks.unet import FEATURES, AttentionUNet, fold_batch_norm
from ..scan.preprocess import fill_gaps
from ..uncertainty.distances import Mahalanobis
from .batches import batches
from .fields import Field
from .segmenters import TrainingContext, examples_of

_BATCH, _CROP = 16, 24
_ARTEFACT_PAIRS, _ARTEFACT_CROP = 12, 28
_SOUND_GAIN = 0.07  # a band's gain may vary this much in a sound scan


def train_decoders(
    context: TrainingContext, network: AttentionUNet, fields: Sequence[Field], steps: int, progress: Progress
) -> DrueDecoders:
    exact = Runtime(context.runtime.device, torch.float32)
    crops = (
        exact.batch(x)
        for x, _ in batches(examples_of(context, fields, 0, progress), _BATCH, _CROP, context.rng)
    )
    blocks = list(copy.deepcopy(network.encoder).to(exact.device))
    return fit_drue(blocks, crops, steps=steps, reduced=context.runtime.reduced, progress=progress).cpu()


def train_artefact_classifier(
    context: TrainingContext, fields: Sequence[Field], steps: int, progress: Progress
) -> ArtefactClassifier:
    """On sound crops of the survey, and the same crops damaged at random."""
    rng, device = context.rng, context.runtime.device
    side = min(_ARTEFACT_CROP, *(max(field.tissue.shape) for field in fields))
    padding = [[(0, max(0, side - size)) for size in field.tissue.shape] for field in fields]
    surveys = [
        np.pad(fill_gaps(f.li), [(0, 0), *own], "symmetric") for f, own in zip(fields, padding, strict=True)
    ]
    tissues = [np.pad(f.tissue, own, "symmetric") for f, own in zip(fields, padding, strict=True)]
    spread = np.concatenate(
        [survey[:, tissue] for survey, tissue in zip(surveys, tissues, strict=True)], axis=1
    ).std(axis=1)
    artefacts = ArtefactClassifier(len(spread)).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    damaged = (torch.arange(2 * _ARTEFACT_PAIRS, device=device) >= _ARTEFACT_PAIRS).float()

    def crop() -> tuple[Array, Array]:
        k = rng.integers(len(surveys))
        turns = int(rng.integers(4))
        mirror = rng.choice([1, -1])
        top, left = (rng.integers(size - side + 1) for size in tissues[k].shape)
        raw, tissue = (
            np.rot90(each[..., top : top + side, left : left + side], turns, (-2, -1))[..., ::mirror]
            for each in (surveys[k], tissues[k])
        )
        return raw * np.exp(rng.normal(0, _SOUND_GAIN, (len(raw), 1, 1))).astype(np.float32), tissue

    def losses() -> Iterator[Tensor]:
        while True:
            sound, tissue = zip(*(crop() for _ in range(_ARTEFACT_PAIRS)), strict=True)
            raw = np.stack(
                [*sound, *(distorted(each, sound[k - 1], spread, rng) for k, each in enumerate(sound))],
                axis=1,
            )
            x = Runtime(device, torch.float32).batch(context.preprocessing[0].apply(raw).swapaxes(0, 1))
            seen = torch.from_numpy(np.stack(2 * tissue)[:, None, ::2, ::2]).to(device)
            with torch.autocast(device.type, torch.bfloat16, enabled=context.runtime.reduced):
                evidence = artefacts.local(x)
            odds = artefacts.judge(
                (evidence.float() * seen).sum(dim=(2, 3)) / seen.sum(dim=(2, 3)).clamp(min=1)
            )
            yield functional.binary_cross_entropy_with_logits(odds, damaged)

    optimise(artefacts.parameters(), losses(), steps, progress, rate=1e-2, decay=0.05)
    fold_batch_norm(artefacts)
    return cast(ArtefactClassifier, artefacts.cpu())


def calibrate_alarm(
    context: TrainingContext,
    segmenter: tuple[AttentionUNet, Mahalanobis],
    decoders: DrueDecoders,
    artefacts: ArtefactClassifier,
    fields: Sequence[Field],
    held_out: Sequence[Field],
    progress: Progress,
) -> tuple[Alarm, dict[Field, Array]]:
    """The alarm, and each field's DRUE map."""
    (network, eu_distance), rows, maps = segmenter, [], {}
    for done, field in enumerate(fields):
        progress(done / len(fields), "Calibrating the alarm")
        bands = context.survey(field)
        found = segment(network, bands, context.runtime, decoders=decoders)
        assert found.drue_bands is not None
        drue = found.drue_bands.cpu().numpy()
        eu = eu_distance(found.features.view(-1, FEATURES)).view(found.au.shape).cpu().numpy()
        maps[field] = np.abs(drue).mean(axis=0)
        # A slide's regions do not follow its cores, so parts of cores are familiar too.
        height, width = (min(REGION_SIDE, -(-7 * size // 10)) for size in eu.shape)
        corners = context.rng.integers(np.subtract(eu.shape, (height - 1, width - 1)), size=(2, 2)).tolist()
        parts = [[Window(top, left, top + height, left + width)] for top, left in corners]
        for row in [*regions_of(eu.shape), *parts]:
            own = (each[..., row[0].top : row[0].bottom, :] for each in (bands, drue, eu, field.tissue))
            regions = summarise_row(artefacts, context.runtime, row, *own)
            rows += [(summary, pixels, field.patient, field in held_out) for _, summary, pixels in regions]
    summaries, pixels, patients, unseen = map(np.array, zip(*rows, strict=True))
    return fit_alarm(summaries, pixels, patients, unseen, statistics(context.modes[0].bands)), maps
