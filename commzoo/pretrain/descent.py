"""Gradient descent on a loss that falls through many orders of magnitude."""

import time
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from commzoo.errors import UsageError


def logarithm(loss: Tensor) -> Tensor:
    """What is descended in place of `loss`: its gradient stays alive however small the error gets."""
    return (loss + 1e-15).log()


def descend(
    model: torch.nn.Module,
    loss: Callable[[], Tensor],
    *,
    steps: int | None = None,
    seconds: float | None = None,
    learning_rate: float,
    report: Callable[[int, float], None] = lambda step, loss: None,
) -> int:
    """Adam on `loss()`, which draws its own batch, until either budget is spent. Returns the steps taken.

    The rate warms up, holds for half the budget, and falls to zero along a cubic.
    """
    budgets = [budget for budget in (steps, seconds) if budget is not None]
    if not budgets or not all(0 < budget < np.inf for budget in budgets):
        raise UsageError("training needs a positive, finite number of steps or of seconds")
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    if not parameters:
        return 0
    optimiser = torch.optim.Adam(parameters, learning_rate, betas=(0.9, 0.99), fused=True)
    step, start = 0, time.process_time()
    while (spent := max(step / (steps or np.inf), (time.process_time() - start) / (seconds or np.inf))) < 1:
        step += 1
        optimiser.param_groups[0]["lr"] = learning_rate * min(1, step / 20, (2 - 2 * spent) ** 3)
        value = loss()
        optimiser.zero_grad()
        logarithm(value).backward()
        torch.nn.utils.clip_grad_norm_(parameters, 5.0, foreach=True)
        optimiser.step()
        report(step, value.item())
    return step
