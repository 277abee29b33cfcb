"""What is measured on a piece of tissue: each band's tones and texture, how the bands go together and line
up, and whether the scan's lines show. None of it depends on which way the tissue lies."""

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


class _Tissue:
    """Means over the tissue of (piece, band, row, col) tensors."""

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask
        self.pixels = mask.sum((2, 3)).clamp(min=1)
        self._boxed = {side: _box_sums(mask, side).clamp(min=1) for side in (3, 5, 9)}

    def mean(self, values: Tensor) -> Tensor:
        return (values.flatten(2) @ self.mask.flatten(2).mT)[..., 0] / self.pixels

    def smoothed(self, values: Tensor, side: int) -> Tensor:
        return _box_sums(values * self.mask, side).div_(self._boxed[side])

    def standardised(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """With zeros off the tissue, and the logarithm of the spread."""
        values = (values - self.mean(values)[..., None, None]).mul_(self.mask)
        spread = torch.linalg.vector_norm(values.flatten(2), dim=2) * self.pixels.rsqrt() + _FLOOR
        return values.div_(spread[..., None, None]), spread.log()

    def steps(self, values: Tensor, lag: int, axis: int) -> tuple[Tensor, Tensor]:
        """The differences between tissue pixels `lag` apart, and their mean size."""
        length = max(0, values.shape[axis] - lag)
        both = self.mask.narrow(axis, lag, length) * self.mask.narrow(axis, 0, length)
        steps = (values.narrow(axis, lag, length) - values.narrow(axis, 0, length)).mul_(both)
        return steps, steps.abs().sum((2, 3)) / both.sum((2, 3)).clamp(min=1) + 0.01


def _box_sums(values: Tensor, side: int) -> Tensor:
    """Over `side` x `side` pixels, with zeros beyond the edge."""
    if side == 9:  # three runs of three
        return _run_sums(_run_sums(functional.pad(values, (4,) * 4), 3, 1), 3, 3)
    return _run_sums(functional.pad(values, (side // 2,) * 4), side, 1)


def _run_sums(values: Tensor, count: int, lag: int) -> Tensor:
    for axis in (2, 3):
        length = values.shape[axis] - (count - 1) * lag
        total = values.narrow(axis, 0, length) + values.narrow(axis, lag, length)
        for k in range(2, count):
            total += values.narrow(axis, k * lag, length)
        values = total
    return values


def _tanh(values: Tensor) -> Tensor:
    return (2 * values).sigmoid_().mul_(2).sub_(1)  # several times as fast as torch's own on a CPU


@torch.inference_mode()
def measure(bands: Array | Tensor, tissue: Array) -> Array:
    """(piece, measurement), from the LI network's (piece, band, row, col) input, and each piece's mask."""
    x = torch.as_tensor(bands)
    margins = (0, max(0, 4 - bands.shape[3]), 0, max(0, 4 - bands.shape[2]))
    within = _Tissue(functional.pad(torch.tensor(tissue[:, None]).to(x), margins))
    x = functional.pad(x.contiguous(), margins) * within.mask
    return torch.cat([*_measurements(x, within), within.pixels.log()], dim=1).cpu().numpy()


def _measurements(x: Tensor, within: _Tissue) -> Iterator[Tensor]:
    near = within.smoothed(x, 3)
    far = within.smoothed(x, 9)
    (whole, spread), (fine, fine_spread), (coarse, coarse_spread) = map(
        within.standardised, (x, x - near, near - far)
    )
    yield from (within.mean(x), spread, fine_spread, coarse_spread)
    for values in (whole, fine):
        yield within.mean(values.clamp(-4, 4) ** 3).asinh()
        yield (within.mean(values.abs()) + 0.05).log()

    off_tissue = 1e6 * (1 - within.mask)
    lowest = (x + off_tissue).amin((2, 3), keepdim=True)
    highest = (x - off_tissue).amax((2, 3), keepdim=True)
    above = x - lowest
    lit = above.sign().clamp_(min=0).mul_(within.mask)  # sparse bands are mostly at their lowest
    for share in (within.mean(lit), 1 - within.mean((highest - x).sign_())):
        yield (0.98 * share + 0.01).logit()
    yield from (lowest[..., 0, 0].asinh(), highest[..., 0, 0].asinh())
    for values in (above, above.clamp(min=0).add_(_FLOOR).log_()):
        yield (within.mean(values * lit) / within.mean(lit).clamp(min=1e-3)).asinh()

    for level in _LEVELS:
        yield within.mean(_tanh(3 * (x - level)))
    yield from _lines(x, fine, spread, within)
    yield from _shading(above, within)
    yield from _echoes(fine.clamp(-2, 2))
    yield from _breaks(whole.clamp(-2, 2), within)
    pairs = [(a, b) for a, b in combinations(range(x.shape[1]), 2) if b - a <= _NEIGHBOURS]
    if not pairs:
        return
    first, second = torch.tensor(pairs, device=x.device).T
    edges = within.smoothed(fine.abs(), 3)
    outline = within.smoothed(x, 5).clamp(-1.5, 1.5)
    views = [within.standardised(each)[0] for each in (lit, edges, outline, lit - within.smoothed(lit, 5))]
    for view in (whole, fine, coarse, *views):
        correlations = view.flatten(2) @ view.flatten(2).mT / within.pixels[..., None]
        yield correlations[:, first, second].clamp(-0.99, 0.99).atanh()
    yield from _alignment(within.standardised((x - far).clamp(-2, 2))[0], pairs, within)


def _lines(x: Tensor, fine: Tensor, spread: Tensor, within: _Tissue) -> Iterator[Tensor]:
    """Sharpness, smear along one axis, seams, streaks and fringes."""
    sizes = []
    seams = []
    streaks = []
    blur = []
    for axis in (2, 3):
        steps, size = within.steps(x, 1, axis)
        sizes.append(size.log())
        blur.append((size / within.steps(x, 2, axis)[1]).log())
        votes = _tanh(steps / size[..., None, None])
        along = 5 - axis
        seams.append((votes.sum(along).abs() / ((votes * votes).sum(along) + 1).sqrt()).amax(2))
        votes = votes.sum(1)
        streaks.append((votes.sum(along - 1) ** 2).sum(1).log1p() - (votes * votes).sum((1, 2)).log1p())
    yield from (blur[0] + blur[1], sizes[0] + sizes[1] - 2 * spread)
    yield (sizes[0] - sizes[1]).mean(1, keepdim=True).abs()
    yield (blur[0] - blur[1]).mean(1, keepdim=True).abs()
    yield from (
        torch.maximum(*seams),
        torch.maximum(*seams).amax(1, keepdim=True),
        torch.maximum(*streaks)[:, None],
    )
    power = torch.fft.rfft2(_tanh(fine).sum(1)).abs() ** 2
    yield (power.amax((1, 2)).log1p() - power.mean((1, 2)).log1p())[:, None]


def _breaks(values: Tensor, within: _Tissue) -> Iterator[Tensor]:
    """The lines across which the tissue changes more than it does across the lines on either side."""
    surprises = []
    for axis in (2, 3):
        sizes = within.steps(values, 1, axis)[0].square().sum(1, keepdim=True).sqrt().movedim(axis, 2)
        before = sizes[:, :, :-2]
        own = sizes[:, :, 1:-1]
        after = sizes[:, :, 2:]
        excess = (own - (before + after) / 2) * (before * after * own > 0)
        by_line = excess.sum(3) / (excess.square().sum(3) + 1).sqrt()
        surprises.append(functional.pad(by_line[:, 0], (0, 2)).topk(2).values)
    yield from (torch.maximum(*surprises), torch.minimum(*surprises))


def _shading(signal: Tensor, within: _Tissue) -> Iterator[Tensor]:
    """How the bands' strength changes from side to side, and from the middle outwards."""
    rows, cols = (torch.arange(size).to(signal) for size in signal.shape[2:])
    down, across = (within.standardised(at.expand_as(within.mask))[0] for at in (rows[:, None], cols))
    outwards = within.standardised(down**2 + across**2)[0]
    share = signal / (within.mean(signal)[..., None, None] + _FLOOR)
    trends = torch.stack([within.mean(share * at) for at in (down, across, outwards)])
    yield from (trends[2], trends[2].mean(1, keepdim=True))
    yield from (trends[:2].norm(dim=0), trends[:2].mean(2, keepdim=True).norm(dim=0))


def _padded(images: Tensor) -> list[int]:
    """A size in which no move wraps around."""
    return [max(2 * _SHIFT + 16, -(-(side + _SHIFT) // 16) * 16) for side in images.shape[2:]]


def _at_shifts(spectra: Tensor, size: Sequence[int]) -> Tensor:
    """The inverse of `rfft2`, for moves of up to `_SHIFT` each way. The other rows are spared."""
    rows = torch.fft.ifft(spectra, dim=-2)
    moved = torch.fft.irfft(torch.cat([rows[..., -_SHIFT:, :], rows[..., : _SHIFT + 1, :]], dim=-2), size[1])
    return torch.cat([moved[..., -_SHIFT:], moved[..., : _SHIFT + 1]], dim=-1)


def _echoes(fine: Tensor) -> Iterator[Tensor]:
    """How like itself the fine detail is when it is moved."""
    spectra = torch.fft.rfft2(fine, _padded(fine))
    alike = _at_shifts((spectra * spectra.conj()).sum(1), _padded(fine))
    alike /= alike[:, _SHIFT, _SHIFT, None, None] + 1
    shifts = torch.arange(-_SHIFT, _SHIFT + 1, device=fine.device)
    reach = torch.maximum(shifts[:, None].abs(), shifts.abs())
    for ring in (reach == 1, reach == 2, reach > 2):
        yield torch.stack([alike[:, ring].amax(1), alike[:, ring].amin(1)], dim=1)


def _alignment(detail: Tensor, pairs: Sequence[tuple[int, int]], within: _Tissue) -> Iterator[Tensor]:
    """Whether two bands go together better when one is moved."""
    size = _padded(detail)
    spectra = torch.fft.rfft2(detail, size)
    mirrored = spectra.conj_physical()
    moved = torch.stack([_at_shifts(spectra[:, a] * mirrored[:, b], size) for a, b in pairs], dim=1)
    moved /= within.pixels[..., None, None]
    unmoved = moved[..., _SHIFT, _SHIFT].clone()
    moved[..., _SHIFT, _SHIFT] = 0
    close, closest = (moved[..., _SHIFT - r : _SHIFT + r + 1, _SHIFT - r : _SHIFT + r + 1] for r in (3, 1))
    yield unmoved
    for rival in (moved.amax((2, 3)), moved.amin((2, 3)), close.amax((2, 3)), closest.sum((2, 3)) / 8):
        yield rival - unmoved
