"""DRUE's decoders and threshold, and the alarm."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch

from ..arrays import Array
from ..networks.drue import DrueDecoders, fit_drue
from ..networks.inference import segment
from ..networks.runtime import Runtime
from ..networks.unet import FEATURES, AttentionUNet
from ..progress import Progress
from ..uncertainty.alarm import Alarm, fit_alarm
from ..uncertainty.distances import Mahalanobis
from ..uncertainty.summaries import region_edges, statistics, summarise
from .batches import batches
from .fields import Field
from .segmenters import Bench, examples_of

_BATCH, _CROP = 16, 24


def train_decoders(
    bench: Bench, network: AttentionUNet, fields: Sequence[Field], steps: int, progress: Progress
) -> DrueDecoders:
    exact = Runtime(bench.runtime.device, torch.float32)
    crops = (exact.batch(x) for x, _ in batches(examples_of(bench, fields, 0, progress), _BATCH, _CROP, bench.rng))
    blocks = list(exact.ready(network).encoder)
    return fit_drue(blocks, crops, steps=steps, reduced=bench.runtime.reduced, progress=progress).cpu()


def calibrate_alarm(
    bench: Bench,
    network: AttentionUNet,
    decoders: DrueDecoders,
    familiar: Mahalanobis,
    fields: Sequence[Field],
    progress: Progress,
) -> tuple[Alarm, dict[Field, Array]]:
    """The alarm, and each field's DRUE map."""
    rows, patients, maps = [], [], {}
    for done, field in enumerate(fields):
        progress(done / len(fields), "Calibrating the alarm")
        bands = bench.survey(field)
        found = segment(network, bands, bench.runtime, decoders=decoders)
        assert found.drue_bands is not None
        drue = found.drue_bands.cpu().numpy()
        eu = familiar(found.features.view(-1, FEATURES)).view(found.au.shape).cpu().numpy()
        maps[field] = np.abs(drue).mean(axis=0)
        for top, bottom in pairwise(region_edges(len(eu))):
            rows.append(summarise(*(each[..., top:bottom, :] for each in (bands, drue, eu, field.tissue))))
            patients += [field.patient] * len(rows[-1][1])
    summaries, pixels = (np.concatenate(column) for column in zip(*rows, strict=True))
    return fit_alarm(summaries, pixels, np.array(patients), statistics(bench.modes[0].bands)), maps
