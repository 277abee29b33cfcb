"""Which few bands tell the classes apart best, by a linear discriminant."""

from collections.abc import Sequence

import numpy as np
import torch

from ...core.arrays import Array

_RIDGE = 1e-4
_BALANCE = 0.5  # a class's prior is its prevalence to the power of one less this


class BandChooser:
    def __init__(self, values: Array, shares: Array) -> None:
        """From (pixel, band) preprocessed values, and each pixel's (pixel, class) true shares."""
        shares = shares[:, shares.sum(axis=0) > 0].astype(float)
        x = (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-9)
        sizes = shares.sum(axis=0)
        self._means = shares.T @ x / sizes[:, None]
        total = (x.T * shares.sum(axis=1)) @ x
        self._within = (total - (self._means.T * sizes) @ self._means) / sizes.sum() + _RIDGE * np.eye(
            len(total)
        )
        self._priors = (1 - _BALANCE) * np.log(sizes)
        self._x, self._shares = (
            torch.tensor(each.T, dtype=torch.float32).contiguous() for each in (x, shares)
        )

    def best(self, count: int, kept: Sequence[int], start: Sequence[int] = ()) -> list[int]:
        """Those to be `kept`, and the others: added one at a time, then exchanged while that helps."""
        chosen = list(dict.fromkeys([*kept, *start]))
        while len(chosen) < min(count, len(self._x)):
            chosen.append(self._best_addition(chosen))
        for band in chosen[len(kept) : -1]:
            others = [own for own in chosen if own != band]
            chosen = [*others, self._best_addition(others)]
        return chosen

    def _best_addition(self, chosen: list[int]) -> int:
        return max((k for k in range(len(self._x)) if k not in chosen), key=lambda k: self._f1([*chosen, k]))

    def _f1(self, bands: list[int]) -> float:
        """Counted in probabilities, which is steadier than in winners."""
        means = self._means[:, bands]
        weights = np.linalg.solve(self._within[np.ix_(bands, bands)], means.T).T
        offsets = self._priors - (means * weights).sum(axis=1) / 2
        scores = torch.addmm(
            torch.tensor(offsets).float()[:, None], torch.tensor(weights).float(), self._x[bands]
        )
        answers = scores.softmax(dim=0)
        return float((2 * (answers * self._shares).sum(dim=1) / (answers + self._shares).sum(dim=1)).mean())
