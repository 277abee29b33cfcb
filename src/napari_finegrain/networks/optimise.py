"""The one training loop, and a quicker way for linear fits."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from ..core.progress import Progress
from .triton_loading import load_triton_apart


def optimise(
    parameters: Iterable[Tensor],
    losses: Iterable[Tensor],
    steps: int,
    progress: Progress,
    *,
    rate: float,
    decay: float = 0.01,
    one_cycle: bool = True,
    on_loss: Callable[[float], None] | None = None,
) -> None:
    """Take one AdamW step for each of the next `steps` losses, which are computed as they are drawn."""
    load_triton_apart()
    optimiser = torch.optim.AdamW(parameters, rate, weight_decay=decay, fused=True)
    warm_up = max(1.0, 0.1 * steps)

    def share_of_rate(step: int) -> float:
        if not one_cycle:
            return 1
        rising = (step + 1) / warm_up
        falling = (steps - step) / max(1.0, steps - warm_up)
        return min(rising, falling, 1)

    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, share_of_rate)
    for step, loss in zip(range(steps), losses, strict=False):
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        if on_loss:
            on_loss(loss.item())
        progress((step + 1) / steps, "Training")


def minimise(parameters: list[Tensor], loss: Callable[[], Tensor], steps: int = 40) -> None:
    """Minimise by L-BFGS a smooth loss that is quick to work out on all of its data."""
    load_triton_apart()
    optimiser = torch.optim.LBFGS(parameters, max_iter=steps, history_size=10, line_search_fn="strong_wolfe")

    def evaluated() -> Tensor:
        optimiser.zero_grad()
        value = loss()
        value.backward()
        return value

    optimiser.step(evaluated)
