"""The sets of bands that plans may ask for, besides the model's modes: those that most often pay best."""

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

_OFFERS = 40
_PLACES = 150  # after the survey, and as many after a re-scan
_RUNS = (3, 12, 200)  # neighbouring pixels in a place, from a tile's worth to a region's
_MOST_BANDS = 12
_PRICES = 8


def choose_offers(
    gains: Sequence[ScanGain], tried: Sequence[TriedScans], context: TrainingContext, scales: Sequence[int]
) -> tuple[Mode, ...]:
    li = context.modes[0]
    hi = context.modes[-1]
    places = [
        (gain, _place(gain, own, _RUNS[k % len(_RUNS)], context.rng))
        for gain, own in zip(gains, tried, strict=True)
        for k in range(_PLACES)
    ]
    ladder = torch.tensor([scales_in(mode, hi.bands) for mode in context.modes], dtype=torch.uint8)
    chains = [
        scan for place in places[::2] for scale in scales for scan in _chain(*place, scale, len(hi.bands))
    ]
    scans = torch.cat([ladder, torch.stack(chains).unique(dim=0)])
    new = scans > torch.from_numpy(surveyed(context.modes)).ravel()
    costs = (new * scans.float() ** 2).sum(dim=1)
    worth = torch.stack([_worth(*place, scans) for place in places])
    # From a price at which most places buy one band to one at which they buy fine pixels.
    dearest = float((worth / costs.clamp(min=1)).amax(dim=1).quantile(0.75))
    prices = torch.tensor(np.geomspace(1, 1e-3, _PRICES) * dearest, dtype=torch.float32)
    net = worth - prices[:, None, None] * costs
    best = net[..., : len(ladder)].amax(dim=2, keepdim=True)
    chosen = []
    for _ in range(_OFFERS):
        added = (net - best).clamp_(min=0).sum(dim=(0, 1))
        if added.max() <= 0:
            break
        chosen.append(int(added.argmax()))
        best = torch.maximum(best, net[..., chosen[-1], None])
    modes = []
    for scan in scans[chosen]:
        scale = int(scan.max())
        bands = [
            band for band, own in zip(hi.bands, scan, strict=True) if own or (scale == 1 and band in li.bands)
        ]
        modes.append(Mode("", tuple(bands), hi.pixel_um if scale == hi.scale else li.pixel_um / scale, scale))
    named = list(context.modes)
    for mode in sorted(modes, key=richness):
        named.append(replace(named_among(mode, named), simulated=True))
    return tuple(named[len(context.modes) :])


def _place(gain: ScanGain, tried: TriedScans, pixels: int, rng: np.random.Generator) -> Doubts:
    """Some neighbouring pixels. A long run is thinned."""
    first = int(rng.integers(max(1, len(tried.au) - pixels)))
    return tried.doubts(gain, torch.arange(first, min(first + pixels, len(tried.au)), -(-pixels // 24)))


def _worth(gain: ScanGain, doubts: Doubts, scans: Tensor) -> Tensor:
    return (gain.settled(doubts, scans) * doubts.stakes.sum(dim=2)[..., None]).sum(dim=1).mean(dim=0)


def _chain(gain: ScanGain, doubts: Doubts, scale: int, bands: int) -> list[Tensor]:
    """Growing scans at one scale, each with the band that adds most to the last."""
    chain = [torch.zeros(bands, dtype=torch.uint8)]
    additions = scale * torch.eye(bands, dtype=torch.uint8)
    for _ in range(min(bands, _MOST_BANDS)):
        longer = torch.maximum(chain[-1], additions)[chain[-1] == 0]
        chain.append(longer[_worth(gain, doubts, longer).argmax()])
    return chain[1:]
