"""Which few bands tell the classes apart best, by a linear discriminant."""

from collections.abc import Sequence

import numpy as np
import torch

from ...core.arrays import Array

_RIDGE = 1e-4
_BALANCE = 0.5  # a class's prior is its prevalence to the power of one less this


class BandChooser:
    def __init__(self, values: Array, shares: Array) -> None:
        """Take (pixel, band) preprocessed values, and each pixel's (pixel, class) true shares."""
        shares = shares[:, shares.sum(axis=0) > 0].astype(float)
        x = (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-9)
        sizes = shares.sum(axis=0)
        self._means = shares.T @ x / sizes[:, None]
        total = (x.T * shares.sum(axis=1)) @ x
        between = (self._means.T * sizes) @ self._means
        self._within = (total - between) / sizes.sum() + _RIDGE * np.eye(len(total))
        self._priors = (1 - _BALANCE) * np.log(sizes)
        self._x = torch.tensor(x.T, dtype=torch.float32).contiguous()
        self._shares = torch.tensor(shares.T, dtype=torch.float32).contiguous()

    def best(self, count: int, kept: Sequence[int], start: Sequence[int] = ()) -> list[int]:
        """Return the positions of the `count` best bands, beginning with those to be `kept`.

        The others are added one at a time. Then each is exchanged for a better one, if there is any.
        """
        chosen = list(dict.fromkeys([*kept, *start]))
        while len(chosen) < min(count, len(self._x)):
            chosen.append(self._best_addition(chosen))
        for band in chosen[len(kept) : -1]:
            others = [other for other in chosen if other != band]
            chosen = [*others, self._best_addition(others)]
        return chosen

    def _best_addition(self, chosen: list[int]) -> int:
        candidates = [band for band in range(len(self._x)) if band not in chosen]
        return max(candidates, key=lambda band: self._f1([*chosen, band]))

    def _f1(self, bands: list[int]) -> float:
        """Return these bands' mean F1. It is counted in probabilities, which is steadier than in winners."""
        means = self._means[:, bands]
        weights = np.linalg.solve(self._within[np.ix_(bands, bands)], means.T).T
        offsets = self._priors - (means * weights).sum(axis=1) / 2
        scores = torch.addmm(
            torch.tensor(offsets).float()[:, None], torch.tensor(weights).float(), self._x[bands]
        )
        answers = scores.softmax(dim=0)
        class_f1 = 2 * (answers * self._shares).sum(dim=1) / (answers + self._shares).sum(dim=1)
        return float(class_f1.mean())
