"""The learned check: from a piece's measurements, the odds that it is damaged, and in what way."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import special
from torch import Tensor
from torch.nn import functional

from ..core.arrays import Array
from ..core.progress import Progress, part
from ..networks.optimise import optimise
from .causes import Cause
from .distortions import DISTORTIONS

# Output 0 is a sound piece. These follow, and then `Cause.BAND_LEVEL` once for each band.
LEARNED_CAUSES = (*DISTORTIONS, Cause.SEAM)
FALSE_ALARMS = 0.025  # the share of sound pieces that may pass the limit
_FOLDS = 5
_HIDDEN = 128  # units
_BATCH = 256  # pieces
_INPUT_NOISE = 0.25  # a standard deviation, added to the inputs in training
# In log odds. Where damage is easy to tell, this leaves room for sound scans that differ from training.
_LEAST_LIMIT = 3.5
_MOST_AXES = 96  # along which the measurements are whitened
# Whitening finds subtle faults where patients are alike, and false ones where they are not. A huge floor on
# the variance turns it off.
_LEAST_VARIANCES = (0.02, 1e4)
_CLEAR_CAUSE = 0.7  # its share of the odds
_CLEAR_MOVE = 1.5  # standard deviations


@dataclass(frozen=True, eq=False)
class DamageCheck:
    """Small networks of one hidden layer, each fitted without one fold of the patients."""

    centre: Array  # (measurement,) of sound pieces
    spread: Array
    axes: Array  # (fold, measurement, axis), along which sound pieces vary most
    deviations: Array  # (fold, 1, axis), along those
    hidden: Array  # (fold, 2 x measurement + 1, unit), with the bias last
    output: Array  # (fold, unit + 1, cause)
    limit: Array  # (1,) log odds that few sound pieces of unseen patients pass

    def log_odds(self, measurements: Array) -> Array:
        """Return the (piece, cause) log odds of each kind of damage, against the piece being sound."""
        return np.asarray(self.log_odds_by_fold(measurements).mean(axis=0))

    def log_odds_by_fold(self, measurements: Array) -> Array:
        hidden = torch.tensor(self.hidden).float()
        logits = _logits(self.inputs(measurements), hidden, torch.tensor(self.output)).numpy()
        return np.asarray(logits[..., 1:] - logits[..., :1])

    def inputs(self, measurements: Array) -> Tensor:
        """Return the (fold, piece, input) values: each measurement, and then the same whitened.

        Whitening brings out whatever breaks the way that the measurements go together.
        """
        standard = torch.tensor((measurements - self.centre) / self.spread, dtype=torch.float32)
        axes = torch.tensor(self.axes)
        deviations = torch.tensor(self.deviations)
        least = deviations[..., :1]
        whitened = standard / least + (standard @ axes * (1 / deviations - 1 / least)) @ axes.mT
        return 3 * (torch.cat([standard.expand_as(whitened), whitened], dim=2) / 3).asinh()

    def centred_on(self, measurements: Array) -> DamageCheck:
        """Return the check for a new slide, of which these pieces are sound.

        A few pieces show only clear differences, so the centre moves only for those.
        """
        move = measurements.mean(axis=0) - self.centre
        is_clear = np.abs(move) > _CLEAR_MOVE * self.spread
        moved = replace(self, centre=self.centre + move * is_clear)
        worst = special.logsumexp(moved.log_odds(measurements), axis=1).max()
        return replace(moved, limit=np.maximum(self.limit, worst + _LEAST_LIMIT / 2))


def likeliest_cause(log_odds: Array) -> tuple[Cause, int]:
    """Return one piece's cause, and its band's position or else 0. A cause is named only if it stands out."""
    best = int(log_odds.argmax())
    if special.softmax(log_odds)[best] < _CLEAR_CAUSE:
        return Cause.DAMAGED, 0
    if best < len(LEARNED_CAUSES):
        return LEARNED_CAUSES[best], 0
    return Cause.BAND_LEVEL, best - len(LEARNED_CAUSES)


def _logits(inputs: Tensor, hidden: Tensor, output: Tensor) -> Tensor:
    units = torch.relu(inputs @ hidden[:, :-1] + hidden[:, -1:])
    return units @ output[:, :-1] + output[:, -1:]


def fit_damage_check(
    measurements: Array, causes: Array, patients: Array, outputs: int, steps: int, progress: Progress
) -> DamageCheck:
    """Return the fit that finds most damage in unseen patients. `causes` is 0 for a sound piece."""
    fold = np.unique(patients, return_inverse=True)[1] % _FOLDS
    least_variances = _LEAST_VARIANCES if fold.max() else _LEAST_VARIANCES[1:]
    fits = []
    for done, least_variance in enumerate(least_variances):
        fitting = part(progress, done / 2, (done + 1) / 2)
        fits.append(_fitted(measurements, causes, fold, outputs, least_variance, steps, fitting))
    best_check, _ = max(fits, key=lambda fit: fit[1])
    return best_check


def _random_weights(folds: int, inputs: int, outputs: int) -> Tensor:
    return torch.nn.Parameter(torch.randn(folds, inputs, outputs) / (3 * inputs) ** 0.5)


def _fitted(
    measurements: Array,
    causes: Array,
    fold: Array,
    outputs: int,
    least_variance: float,
    steps: int,
    progress: Progress,
) -> tuple[DamageCheck, float]:
    """Return a check, and the share of the damage that it finds.

    Each piece is scored by the network that never saw its patient. That sets the limit too.
    """
    sound = causes == 0
    folds = int(fold.max()) + 1
    hidden = _random_weights(folds, 2 * measurements.shape[1] + 1, _HIDDEN)
    output = _random_weights(folds, _HIDDEN + 1, outputs)
    centre = measurements[sound].mean(axis=0)
    spread = measurements[sound].std(axis=0) + 0.02
    taught = [np.flatnonzero((fold != left_out) | (folds == 1)) for left_out in range(folds)]
    covariances = []
    for pieces in taught:
        standard = (measurements[pieces[sound[pieces]]] - centre) / spread
        covariances.append(standard.T @ standard / max(1, len(standard)))
    variances, axes = np.linalg.eigh(covariances)
    deviations = np.sqrt(variances[:, None, -_MOST_AXES:] + least_variance).astype(np.float32)
    unfitted = np.zeros(0)
    check = DamageCheck(
        centre, spread, axes[..., -_MOST_AXES:].astype(np.float32), deviations, unfitted, unfitted, unfitted
    )
    # Each piece is whitened without its own patient, as a new patient's will be.
    inputs = check.inputs(measurements)[torch.as_tensor(fold), torch.arange(len(fold))]
    targets = torch.tensor(causes)
    pieces_by_fold = [torch.tensor(pieces) for pieces in taught]

    def losses() -> Iterator[Tensor]:
        while True:
            drawn = torch.stack([pieces[torch.randint(len(pieces), (_BATCH,))] for pieces in pieces_by_fold])
            noisy = inputs[drawn] + _INPUT_NOISE * torch.randn(_BATCH, inputs.shape[1])
            logits = _logits(noisy, hidden, output)
            yield functional.cross_entropy(logits.flatten(0, 1), targets[drawn].flatten())

    optimise([hidden, output], losses(), steps, progress, rate=1e-2, decay=0.3)
    check = replace(check, hidden=hidden.detach().half().numpy(), output=output.detach().numpy())
    unseen = special.logsumexp(check.log_odds_by_fold(measurements)[fold, np.arange(len(fold))], axis=1)
    limit = max(_LEAST_LIMIT, np.quantile(unseen[sound], 1 - FALSE_ALARMS))
    return replace(check, limit=np.array([limit])), float(np.mean(unseen[~sound] > limit))
