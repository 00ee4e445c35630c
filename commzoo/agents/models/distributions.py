"""Distributions over actions, from an actor's outputs.

An action is kept as float32 [k]: the index of each discrete choice, then each continuous number.
"""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from commzoo.comms.arrays import beside, first_order, kernels_take, to_numpy
from commzoo.comms.kernels import categorical
from commzoo.envs import flat_actions

type Array = np.ndarray


class Distribution(ABC):
    """One for each row. `log_prob` and `entropy` give [rows], and the others [rows, k]."""

    @abstractmethod
    def sample(self, generator: torch.Generator) -> Tensor: ...

    @abstractmethod
    def mode(self) -> Tensor: ...

    @abstractmethod
    def log_prob(self, actions: Tensor) -> Tensor: ...

    @abstractmethod
    def entropy(self) -> Tensor: ...

    def scores(self, actions: Tensor) -> tuple[Tensor, Tensor]:
        """`log_prob` and `entropy`, which may be quicker together."""
        return self.log_prob(actions), self.entropy()


class Categorical(Distribution):
    """Independent discrete choices, from `logits` [rows, choices, alternatives]."""

    def __init__(self, logits: Tensor) -> None:
        self.logits = logits

    @cached_property
    def _softmax(self) -> tuple[Array, Array]:
        return categorical.softmax(to_numpy(self.logits))

    @cached_property
    def _log_probs(self) -> Tensor:
        return self.logits.log_softmax(2)

    def sample(self, generator: torch.Generator) -> Tensor:
        draws = torch.rand(self.logits.shape[:2], generator=generator).numpy()
        return beside(self.logits, categorical.drawn(self._softmax[0], draws))

    def mode(self) -> Tensor:
        return self.logits.argmax(2).float()

    def log_prob(self, actions: Tensor) -> Tensor:
        if self._kernels_serve(actions):
            return self.scores(actions)[0]
        return self._log_probs.gather(2, actions.long()[..., None]).sum((1, 2))

    def entropy(self) -> Tensor:
        return -(self._log_probs.exp() * self._log_probs).sum((1, 2))

    def scores(self, actions: Tensor) -> tuple[Tensor, Tensor]:
        if not self._kernels_serve(actions):
            return super().scores(actions)
        given = *self._softmax, to_numpy(actions)
        return _Scores.apply(self.logits, given) if self.logits.requires_grad else _scores(given)

    def _kernels_serve(self, actions: Tensor) -> bool:
        plain = self.logits.dtype is actions.dtype is torch.float32
        return plain and actions.shape == self.logits.shape[:2] and kernels_take(self.logits)


def _scores(given: tuple[Array, Array, Array]) -> tuple[Tensor, Tensor]:
    log_probs, entropies = categorical.scores(*given)
    return torch.from_numpy(log_probs), torch.from_numpy(entropies)


class _Scores(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, logits: Tensor, given: tuple[Array, Array, Array]) -> tuple[Tensor, Tensor]:
        context.given = given
        return _scores(given)

    @staticmethod
    @first_order
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return torch.from_numpy(categorical.scores_backwards(*context.given, *map(to_numpy, gradients))), None


class Gaussian(Distribution):
    """Independent numbers around `mean` [rows, k], with one `log_deviation` [k] for all rows."""

    def __init__(self, mean: Tensor, log_deviation: Tensor) -> None:
        self.mean, self.log_deviation = mean, log_deviation

    def sample(self, generator: torch.Generator) -> Tensor:
        noise = torch.randn(self.mean.shape, generator=generator).to(self.mean.device)
        return self.mean + self.log_deviation.exp() * noise

    def mode(self) -> Tensor:
        return self.mean

    def log_prob(self, actions: Tensor) -> Tensor:
        squares = ((actions - self.mean) / self.log_deviation.exp()).square()
        return -0.5 * squares.sum(1) - (self.log_deviation + 0.5 * math.log(2 * math.pi)).sum()

    def entropy(self) -> Tensor:
        return (self.log_deviation + 0.5 * math.log(2 * math.pi * math.e)).sum().expand(len(self.mean))


class Joint(Distribution):
    """Discrete choices and continuous numbers, independent of each other."""

    def __init__(self, discrete: Categorical, continuous: Gaussian) -> None:
        self.discrete, self.continuous = discrete, continuous

    def sample(self, generator: torch.Generator) -> Tensor:
        return torch.cat([self.discrete.sample(generator), self.continuous.sample(generator)], dim=1)

    def mode(self) -> Tensor:
        return torch.cat([self.discrete.mode(), self.continuous.mode()], dim=1)

    def log_prob(self, actions: Tensor) -> Tensor:
        choices, numbers = actions.tensor_split([self.discrete.logits.shape[1]], dim=1)
        return self.discrete.log_prob(choices) + self.continuous.log_prob(numbers)

    def entropy(self) -> Tensor:
        return self.discrete.entropy() + self.continuous.entropy()


class _BoxUnits:
    """Maps a policy's numbers to those of `boxes`. Two bounds are at -1 and 1; else the unit stays."""

    def __init__(self, boxes: list[spaces.Box]) -> None:
        self.low = np.concatenate([box.low.ravel() for box in boxes], dtype=float)
        self.high = np.concatenate([box.high.ravel() for box in boxes], dtype=float)
        self.whole = np.concatenate([np.full(box.low.size, box.low.dtype.kind != "f") for box in boxes])
        bounded = np.concatenate([np.logical_and(*flat_actions.real_bounds(box)) for box in boxes])
        low, high = np.where(bounded, self.low, -1), np.where(bounded, self.high, 1)
        self.middle = ((high + low) / 2).clip(self.low, self.high)
        self.reach = (high - low + self.whole) / 2  # each whole number gets an equal share

    def __call__(self, numbers: np.ndarray) -> np.ndarray:
        values = self.middle + self.reach * numbers
        return np.where(self.whole, values.round(), values).clip(self.low, self.high)


class Head(nn.Module):
    """Turns `size` outputs into a distribution over `space`, and its samples into the env's actions.

    The outputs are the logits of each discrete choice, then the mean of each continuous number.
    """

    slots: Tensor
    met_masks: Tensor
    """Whether an action was ever forbidden in training."""

    def __init__(self, space: spaces.Space) -> None:
        super().__init__()
        parts = list(flat_actions.parts(space))
        choices = [part for part in parts if isinstance(part, spaces.Discrete)]
        boxes = [part for part in parts if isinstance(part, spaces.Box)]
        self.single = isinstance(space, spaces.Discrete)
        self.n_choices, self.n_logits = len(choices), flat_actions.mask_size(space)
        self.size = self.n_logits + sum(box.low.size for box in boxes)
        self.starts = np.array([choice.start for choice in choices], np.int64)
        self.units = _BoxUnits(boxes) if boxes else None
        if boxes:
            self.log_deviation = nn.Parameter(torch.full((self.size - self.n_logits,), -0.5))

        # Which logit each alternative of each choice has. Padding gets one more, which is forbidden.
        counts = np.array([choice.n for choice in choices], np.int64)[:, None]
        alternatives = np.arange(counts.max(initial=0))
        slots = np.where(alternatives < counts, counts.cumsum(0) - counts + alternatives, self.n_logits)
        self.register_buffer("slots", torch.tensor(slots), persistent=False)
        self.register_buffer("met_masks", torch.tensor(False))
        sizes = [flat_actions.row_size(part) for part in parts]
        continuous = np.repeat([isinstance(part, spaces.Box) for part in parts], sizes)
        self._row_order = continuous.argsort(kind="stable").argsort()

    def forward(self, outputs: Tensor, action_mask: Tensor | None = None) -> Distribution:
        """`action_mask`, bool [rows, n_logits], says which alternatives are allowed."""
        if self.units is None:
            return self._categorical(outputs, action_mask)
        gaussian = Gaussian(outputs[:, self.n_logits :], self.log_deviation)
        if not self.n_choices:
            return gaussian
        return Joint(self._categorical(outputs[:, : self.n_logits], action_mask), gaussian)

    def _categorical(self, logits: Tensor, action_mask: Tensor | None) -> Categorical:
        if action_mask is not None:
            logits = logits.masked_fill(~action_mask, categorical.FORBIDDEN)
        if self.n_choices == 1:
            return Categorical(logits.unsqueeze(1))
        return Categorical(nn.functional.pad(logits, (0, 1), value=2 * categorical.FORBIDDEN)[:, self.slots])

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *others: Any) -> None:
        state.setdefault(prefix + "met_masks", torch.tensor(False))  # version 1 knew none
        super()._load_from_state_dict(state, prefix, *others)

    def encoded(self, actions: Tensor) -> Tensor:
        """[rows, size], for a network to read: each choice as a one-hot code, then the continuous numbers."""
        choices, numbers = actions.tensor_split([self.n_choices], dim=1)
        chosen = self.slots[torch.arange(self.n_choices, device=actions.device), choices.long()]
        return torch.cat(
            [actions.new_zeros(len(actions), self.n_logits).scatter(1, chosen, 1), numbers], dim=1
        )

    def to_env(self, actions: Tensor) -> np.ndarray:
        """As `flat_actions` lays them out, [rows, k]; or [rows] for a Discrete space."""
        kept = actions.numpy(force=True)
        choices = kept[:, : self.n_choices].astype(np.int64) + self.starts
        if self.units is None:
            return choices[:, 0] if self.single else choices
        return np.concatenate([choices, self.units(kept[:, self.n_choices :])], axis=1)[:, self._row_order]
