"""What is measured on a piece of tissue, none of which depends on which way the tissue lies.

That is each band's tones and texture, how the bands go together and line up, and whether scan lines show.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

import torch
from torch import Tensor
from torch.nn import functional

from ..core.arrays import Array

_FLOOR = 0.03  # of a standardised band; keeps logarithms and ratios calm on blank bands
_NEIGHBOURS = 3  # bands further apart in the list are not compared, to keep the work in proportion
_LEVELS = (-1.0, 0.0, 1.0)  # of a standardised band: how much of the tissue lies above each
_SHIFT = 16  # LI pixels, over which misalignment is looked for


# A name, and its (piece, value) measurements. Most have a value for each band, or for each pair of bands.
_Named = Iterator[tuple[str, Tensor]]


class _Tissue:
    """Takes statistics of (piece, band, row, col) tensors over the tissue alone."""

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask
        self.pixels = mask.sum((2, 3)).clamp(min=1)
        self._pixels_in_box = {side: _box_sums(mask, side).clamp(min=1) for side in (3, 5, 9)}

    def mean(self, values: Tensor) -> Tensor:
        return (values.flatten(2) @ self.mask.flatten(2).mT)[..., 0] / self.pixels

    def smoothed(self, values: Tensor, side: int) -> Tensor:
        return _box_sums(values * self.mask, side).div_(self._pixels_in_box[side])

    def standardised(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Return the standardised values, with zeros off the tissue, and the logarithm of their spread."""
        values = (values - self.mean(values)[..., None, None]).mul_(self.mask)
        spread = torch.linalg.vector_norm(values.flatten(2), dim=2) * self.pixels.rsqrt() + _FLOOR
        return values.div_(spread[..., None, None]), spread.log()

    def steps(self, values: Tensor, lag: int, axis: int) -> tuple[Tensor, Tensor]:
        """Return the differences between tissue pixels `lag` apart, and their mean size."""
        length = max(0, values.shape[axis] - lag)
        both = self.mask.narrow(axis, lag, length) * self.mask.narrow(axis, 0, length)
        steps = (values.narrow(axis, lag, length) - values.narrow(axis, 0, length)).mul_(both)
        return steps, steps.abs().sum((2, 3)) / both.sum((2, 3)).clamp(min=1) + 0.01


def _box_sums(values: Tensor, side: int) -> Tensor:
    """Return the sums over `side` x `side` pixels, with zeros beyond the edge."""
    if side == 9:  # a run of nine is three runs of three
        threes = _run_sums(functional.pad(values, (4,) * 4), count=3, lag=1)
        return _run_sums(threes, count=3, lag=3)
    return _run_sums(functional.pad(values, (side // 2,) * 4), side, 1)


def _run_sums(values: Tensor, count: int, lag: int) -> Tensor:
    for axis in (2, 3):
        length = values.shape[axis] - (count - 1) * lag
        total = values.narrow(axis, 0, length) + values.narrow(axis, lag, length)
        for term in range(2, count):
            total += values.narrow(axis, term * lag, length)
        values = total
    return values


def _tanh(values: Tensor) -> Tensor:
    return (2 * values).sigmoid_().mul_(2).sub_(1)  # several times as fast as torch's own on a CPU


def measure(bands: Array | Tensor, tissue: Array) -> Array:
    """Return the named measurements side by side, as (piece, measurement).

    A model's learned check depends on their order.
    """
    return torch.cat(list(named_measurements(bands, tissue).values()), dim=1).cpu().numpy()


@torch.inference_mode()
def named_measurements(bands: Array | Tensor, tissue: Array) -> dict[str, Tensor]:
    """Return (piece, value) tensors, from the LI network's (piece, band, row, col) input and each mask."""
    x = torch.as_tensor(bands)
    margins = (0, max(0, 4 - bands.shape[3]), 0, max(0, 4 - bands.shape[2]))
    within = _Tissue(functional.pad(torch.tensor(tissue[:, None]).to(x), margins))
    x = functional.pad(x.contiguous(), margins) * within.mask
    return dict(_measurements(x, within))


def _measurements(x: Tensor, within: _Tissue) -> _Named:
    near = within.smoothed(x, 3)
    far = within.smoothed(x, 9)
    whole, spread = within.standardised(x)
    fine, fine_spread = within.standardised(x - near)
    coarse, coarse_spread = within.standardised(near - far)
    yield "mean", within.mean(x)
    yield "spread", spread
    yield "fine spread", fine_spread
    yield "coarse spread", coarse_spread
    for name, values in (("whole", whole), ("fine", fine)):
        yield f"{name} skew", within.mean(values.clamp(-4, 4) ** 3).asinh()
        yield f"{name} mean deviation", (within.mean(values.abs()) + 0.05).log()

    off_tissue = 1e6 * (1 - within.mask)
    lowest = (x + off_tissue).amin((2, 3), keepdim=True)
    highest = (x - off_tissue).amax((2, 3), keepdim=True)
    signal = x - lowest
    # Sparse bands are mostly at their lowest, so the pixels above that are also measured apart.
    lit = signal.sign().clamp_(min=0).mul_(within.mask)
    yield "share above lowest", _log_odds(within.mean(lit))
    yield "share at highest", _log_odds(1 - within.mean((highest - x).sign_()))
    yield "lowest", lowest[..., 0, 0].asinh()
    yield "highest", highest[..., 0, 0].asinh()
    log_signal = signal.clamp(min=0).add_(_FLOOR).log_()
    for name, values in (("signal", signal), ("log signal", log_signal)):
        yield f"{name} where lit", (within.mean(values * lit) / within.mean(lit).clamp(min=1e-3)).asinh()
    for level in _LEVELS:
        yield f"share above {level:g}", within.mean(_tanh(3 * (x - level)))

    yield from _lines(x, fine, spread, within)
    yield from _shading(signal, within)
    yield from _echoes(fine.clamp(-2, 2))
    yield from _breaks(whole.clamp(-2, 2), within)
    pairs = [pair for pair in combinations(range(x.shape[1]), 2) if pair[1] - pair[0] <= _NEIGHBOURS]
    if pairs:
        views = {
            "whole": whole,
            "fine": fine,
            "coarse": coarse,
            "lit": within.standardised(lit)[0],
            "edges": within.standardised(within.smoothed(fine.abs(), 3))[0],
            "outline": within.standardised(within.smoothed(x, 5).clamp(-1.5, 1.5))[0],
            "lit detail": within.standardised(lit - within.smoothed(lit, 5))[0],
        }
        first, second = torch.tensor(pairs, device=x.device).T
        for name, view in views.items():
            correlations = view.flatten(2) @ view.flatten(2).mT / within.pixels[..., None]
            yield f"{name} correlation", correlations[:, first, second].clamp(-0.99, 0.99).atanh()
        detail, _ = within.standardised((x - far).clamp(-2, 2))
        yield from _alignment(detail, pairs, within)
    yield "size", within.pixels.log()


def _log_odds(share: Tensor) -> Tensor:
    return (0.98 * share + 0.01).logit()


def _lines(x: Tensor, fine: Tensor, spread: Tensor, within: _Tissue) -> _Named:
    """Yield measurements of sharpness, smear along one axis, seams, streaks and fringes."""
    step_sizes = []
    seams = []
    streaks = []
    sharpness = []
    for across, along in ((2, 3), (3, 2)):
        steps, step_size = within.steps(x, 1, across)
        _, double_step_size = within.steps(x, 2, across)
        step_sizes.append(step_size.log())
        sharpness.append((step_size / double_step_size).log())
        # Each pixel votes on whether the values rise or fall across its line.
        votes = _tanh(steps / step_size[..., None, None])
        seams.append((votes.sum(along).abs() / ((votes * votes).sum(along) + 1).sqrt()).amax(2))
        votes = votes.sum(1)
        by_line = votes.sum(along - 1)
        streaks.append((by_line**2).sum(1).log1p() - (votes * votes).sum((1, 2)).log1p())
    yield "sharpness", sharpness[0] + sharpness[1]
    yield "step size", step_sizes[0] + step_sizes[1] - 2 * spread
    yield "step size by axis", (step_sizes[0] - step_sizes[1]).mean(1, keepdim=True).abs()
    yield "sharpness by axis", (sharpness[0] - sharpness[1]).mean(1, keepdim=True).abs()
    seam = torch.maximum(*seams)
    yield "seam", seam
    yield "worst seam", seam.amax(1, keepdim=True)
    yield "streaks", torch.maximum(*streaks)[:, None]
    power = torch.fft.rfft2(_tanh(fine).sum(1)).abs() ** 2
    yield "fringes", (power.amax((1, 2)).log1p() - power.mean((1, 2)).log1p())[:, None]


def _breaks(values: Tensor, within: _Tissue) -> _Named:
    """Yield how much more the tissue changes across its worst lines than across those on either side."""
    worst_lines = []
    for axis in (2, 3):
        steps, _ = within.steps(values, 1, axis)
        sizes = steps.square().sum(1, keepdim=True).sqrt().movedim(axis, 2)
        before = sizes[:, :, :-2]
        middle = sizes[:, :, 1:-1]
        after = sizes[:, :, 2:]
        excess = (middle - (before + after) / 2) * (before * after * middle > 0)
        by_line = excess.sum(3) / (excess.square().sum(3) + 1).sqrt()
        worst_lines.append(functional.pad(by_line[:, 0], (0, 2)).topk(2).values)
    yield "breaks on the worse axis", torch.maximum(*worst_lines)
    yield "breaks on the better axis", torch.minimum(*worst_lines)


def _shading(signal: Tensor, within: _Tissue) -> _Named:
    """Yield how the bands' strength changes from the middle outwards, and from side to side."""
    rows, cols = (torch.arange(size).to(signal) for size in signal.shape[2:])
    down, _ = within.standardised(rows[:, None].expand_as(within.mask))
    across, _ = within.standardised(cols.expand_as(within.mask))
    outwards, _ = within.standardised(down**2 + across**2)
    share = signal / (within.mean(signal)[..., None, None] + _FLOOR)
    bowl = within.mean(share * outwards)
    slopes = torch.stack([within.mean(share * down), within.mean(share * across)])
    yield "bowl", bowl
    yield "mean bowl", bowl.mean(1, keepdim=True)
    yield "slope", slopes.norm(dim=0)
    yield "mean slope", slopes.mean(2, keepdim=True).norm(dim=0)


def _fft_size(images: Tensor) -> list[int]:
    """Return a size in which no move wraps around."""
    return [max(2 * _SHIFT + 16, math.ceil((side + _SHIFT) / 16) * 16) for side in images.shape[2:]]


def _at_shifts(spectra: Tensor, size: Sequence[int]) -> Tensor:
    """Return the inverse of `rfft2` for moves of up to `_SHIFT` each way, and spare the other rows."""
    rows = torch.fft.ifft(spectra, dim=-2)
    near_rows = torch.cat([rows[..., -_SHIFT:, :], rows[..., : _SHIFT + 1, :]], dim=-2)
    moved = torch.fft.irfft(near_rows, size[1])
    return torch.cat([moved[..., -_SHIFT:], moved[..., : _SHIFT + 1]], dim=-1)


def _echoes(fine: Tensor) -> _Named:
    """Yield how like itself the fine detail is when it is moved, at most and at least."""
    size = _fft_size(fine)
    spectra = torch.fft.rfft2(fine, size)
    alike = _at_shifts((spectra * spectra.conj()).sum(1), size)
    alike /= alike[:, _SHIFT, _SHIFT, None, None] + 1
    shifts = torch.arange(-_SHIFT, _SHIFT + 1, device=fine.device)
    distance = torch.maximum(shifts[:, None].abs(), shifts.abs())
    rings = {
        "echo at one pixel": distance == 1,
        "echo at two pixels": distance == 2,
        "far echo": distance > 2,
    }
    for name, ring in rings.items():
        yield name, torch.stack([alike[:, ring].amax(1), alike[:, ring].amin(1)], dim=1)


def _alignment(detail: Tensor, pairs: Sequence[tuple[int, int]], within: _Tissue) -> _Named:
    """Yield how well each pair of bands goes together, and how much better when one of them is moved."""
    size = _fft_size(detail)
    spectra = torch.fft.rfft2(detail, size)
    mirrored = spectra.conj_physical()
    by_pair = [_at_shifts(spectra[:, first] * mirrored[:, second], size) for first, second in pairs]
    moved = torch.stack(by_pair, dim=1)
    moved /= within.pixels[..., None, None]
    unmoved = moved[..., _SHIFT, _SHIFT].clone()
    moved[..., _SHIFT, _SHIFT] = 0
    close = slice(_SHIFT - 3, _SHIFT + 4)
    adjacent = slice(_SHIFT - 1, _SHIFT + 2)
    yield "match unmoved", unmoved
    yield "best move", moved.amax((2, 3)) - unmoved
    yield "worst move", moved.amin((2, 3)) - unmoved
    yield "best close move", moved[..., close, close].amax((2, 3)) - unmoved
    yield "mean adjacent move", moved[..., adjacent, adjacent].sum((2, 3)) / 8 - unmoved
