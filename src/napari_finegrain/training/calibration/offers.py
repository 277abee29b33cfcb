"""The sets of bands that plans may ask for, besides the model's modes: those that most often pay best."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ...core.modes import Mode, named_among, richness, scales_in
from ...networks.expected_gain.by_band import Doubts, ScanGain
from ..context import TrainingContext
from ..networks.rescan_network import surveyed
from ..networks.scan_gain import TriedScans

_OFFERS = 40  # the most that a model gets
_PLACES = 150  # after the survey, and as many after a re-scan
_RUNS = (3, 12, 200)  # neighbouring pixels in a place, from a tile's worth to a region's
_MOST_BANDS = 12  # in one offer
_PRICES = 8  # of a scan's cost, at which the offers are compared
_MOST_PLACE_PIXELS = 24


def choose_offers(
    gains: Sequence[ScanGain], tried: Sequence[TriedScans], context: TrainingContext, scales: Sequence[int]
) -> tuple[Mode, ...]:
    hi = context.modes[-1]
    places = []
    for gain, tries in zip(gains, tried, strict=True):
        for turn in range(_PLACES):
            run_length = _RUNS[turn % len(_RUNS)]
            places.append((gain, _random_place(gain, tries, run_length, context.rng)))

    # The candidates are the model's own modes, and the scans that suit every other place.
    ladder = torch.tensor([scales_in(mode, hi.bands) for mode in context.modes], dtype=torch.uint8)
    chains = []
    for gain, doubts in places[::2]:
        for scale in scales:
            chains += _growing_scans(gain, doubts, scale, len(hi.bands))
    scans = torch.cat([ladder, torch.stack(chains).unique(dim=0)])
    new = scans > torch.from_numpy(surveyed(context.modes)).ravel()
    costs = (new * scans.float() ** 2).sum(dim=1)
    worth = torch.stack([_worth(gain, doubts, scans) for gain, doubts in places])

    # Prices run from one at which most places buy one band to one at which they buy fine pixels.
    dearest = float((worth / costs.clamp(min=1)).amax(dim=1).quantile(0.75))
    prices = torch.tensor(np.geomspace(1, 1e-3, _PRICES) * dearest, dtype=torch.float32)
    net = worth - prices[:, None, None] * costs  # (price, place, scan)
    best = net[..., : len(ladder)].amax(dim=2, keepdim=True)
    chosen = []
    for _ in range(_OFFERS):
        added = (net - best).clamp_(min=0).sum(dim=(0, 1))
        if added.max() <= 0:
            break
        chosen.append(int(added.argmax()))
        best = torch.maximum(best, net[..., chosen[-1], None])

    modes = [_as_mode(scan, context.modes[0], hi) for scan in scans[chosen]]
    named = list(context.modes)
    for mode in sorted(modes, key=richness):
        named.append(replace(named_among(mode, named), simulated=True))
    return tuple(named[len(context.modes) :])


def _as_mode(scan: Tensor, li: Mode, hi: Mode) -> Mode:
    """Return the unnamed mode of a scan, which gives a scale or 0 for each HI band."""
    scale = int(scan.max())
    bands = []
    for band, band_scale in zip(hi.bands, scan, strict=True):
        if band_scale or (scale == 1 and band in li.bands):
            bands.append(band)
    pixel_um = hi.pixel_um if scale == hi.scale else li.pixel_um / scale
    return Mode("", tuple(bands), pixel_um, scale)


def _random_place(gain: ScanGain, tried: TriedScans, pixels: int, rng: np.random.Generator) -> Doubts:
    """Return the doubts of a random run of neighbouring pixels. A long run is thinned."""
    first = int(rng.integers(max(1, len(tried.au) - pixels)))
    stop = min(first + pixels, len(tried.au))
    step = math.ceil(pixels / _MOST_PLACE_PIXELS)
    return tried.doubts(gain, torch.arange(first, stop, step))


def _worth(gain: ScanGain, doubts: Doubts, scans: Tensor) -> Tensor:
    """Return the accuracy that each scan is expected to gain, as a mean over a place's pixels."""
    at_stake = doubts.stakes.sum(dim=2)[..., None]
    return (gain.settled(doubts, scans) * at_stake).sum(dim=1).mean(dim=0)


def _growing_scans(gain: ScanGain, doubts: Doubts, scale: int, bands: int) -> list[Tensor]:
    """Return ever larger scans at one scale, each with the band that adds most to the one before."""
    chain = [torch.zeros(bands, dtype=torch.uint8)]
    additions = scale * torch.eye(bands, dtype=torch.uint8)
    for _ in range(min(bands, _MOST_BANDS)):
        longer = torch.maximum(chain[-1], additions)[chain[-1] == 0]
        chain.append(longer[_worth(gain, doubts, longer).argmax()])
    return chain[1:]
