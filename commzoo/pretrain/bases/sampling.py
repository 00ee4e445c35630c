"""Random walks in any Gymnasium env with discrete states and actions."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete

from commzoo.envs.mazes.samples import Samples
from commzoo.errors import UsageError
from commzoo.options import Count, Seed, checked

MAX_SAMPLES = 10_000_000
_TRANSITION = [
    ("state", "i8"),
    ("action", "i8"),
    ("reward", "f8"),
    ("after", "i8"),
    ("ends", "?"),
    ("first", "?"),
]


def discrete_spaces(env: gymnasium.Env) -> tuple[Discrete, Discrete]:
    """The env's spaces of states and of actions."""
    states, actions = env.observation_space, env.action_space
    if not (isinstance(states, Discrete) and isinstance(actions, Discrete)):
        found = " and ".join(type(space).__name__ for space in (states, actions))
        raise UsageError(f"a basis needs Discrete observations and actions, and this env has {found}")
    return states, actions


def sample(
    env: gymnasium.Env,
    walks: int = 100,
    length: int = 100,
    seed: int = 0,
    policy: Callable[[int, np.random.Generator], int] | None = None,
) -> Samples:
    """Walks from the env's own starts, each cut at `length` steps or at the episode's end.

    Actions are uniform, unless a `policy` picks them. More walks with the same seed extend the same samples.
    """
    walks, length = checked("walks", walks, Count), checked("length", length, Count)
    if walks * length > MAX_SAMPLES:
        raise UsageError(f"{walks:,} walks of {length:,} steps exceed the limit of {MAX_SAMPLES:,} samples")
    states, actions = discrete_spaces(env)
    first_state, first_action = int(states.start), int(actions.start)
    # The env's generator is seeded with `seed` itself, and its draws must not mirror the actions.
    rng = np.random.default_rng([checked("seed", seed, Seed), 1])
    parts = []
    for walk in range(walks):
        observation, _ = env.reset(seed=None if walk else seed)
        state: Any = observation - first_state
        rows = []
        for step, drawn in enumerate(rng.integers(actions.n, size=length).tolist()):
            action = policy(state, rng) if policy else drawn
            after, reward, terminated, truncated, _ = env.step(action + first_action)
            rows.append((state, action, reward, after - first_state, terminated, step == 0))
            state = after - first_state
            if terminated or truncated:
                break
        parts.append(np.array(rows, _TRANSITION))
    table = np.concatenate(parts)
    samples = Samples(
        (int(states.n), int(actions.n)), **{name: table[name].copy() for name, _ in _TRANSITION}
    )
    if not np.isfinite(samples.reward).all():
        raise UsageError("the env gave a reward that is not finite")
    if not all(each.min() >= 0 and each.max() < states.n for each in (samples.state, samples.after)):
        raise UsageError(f"the env gave an observation outside its space, {states}")
    return samples
