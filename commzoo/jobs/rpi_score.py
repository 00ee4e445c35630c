"""How a linear policy does in its env: exactly where the rules are known, and otherwise by playing."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from commzoo.agents.linear import LinearPolicy
from commzoo.envs.mazes.env import MazeEnv
from commzoo.envs.mazes.mdp import Mdp
from commzoo.pretrain import bases
from commzoo.pretrain.bases.sampling import MAX_SAMPLES

_EPISODES = 1000
_HORIZON = 200  # for an env with no time limit
_TOY_TEXT = CliffWalkingEnv, FrozenLakeEnv, TaxiEnv
_HARMLESS_WRAPPERS = OrderEnforcing, PassiveEnvChecker, TimeLimit


def horizon_of(env: gymnasium.Env) -> int:
    """The steps at which an episode is cut."""
    limits = getattr(env.unwrapped, "max_cycles", None), getattr(env.spec, "max_episode_steps", None)
    return min(filter(None, limits), default=_HORIZON)


def exact_model(env: gymnasium.Env) -> Mdp | None:
    """The env's table, if it is known to be the whole truth.

    Having a table `P` proves nothing: a wrapper, or the env's own `step` or `reset`, may depart from it.
    """
    inner: Any = env
    while type(inner) in _HARMLESS_WRAPPERS:
        inner = inner.env

    def plays_as(kind: type[gymnasium.Env]) -> bool:
        return type(inner).step is kind.step and type(inner).reset is kind.reset

    if plays_as(MazeEnv):
        return inner.mdp
    # A fickle passenger changes destination by a flag that is in neither the state nor the table.
    if any(map(plays_as, _TOY_TEXT)) and not getattr(inner, "fickle_passenger", False):
        return Mdp.from_table(inner.P, inner.initial_state_distrib)
    return None


def measure(env: gymnasium.Env, policy: LinearPolicy, samples: bases.Samples, seed: int) -> dict[str, Any]:
    """The policy's figures. `samples` are those that it learned from."""
    horizon, mdp = horizon_of(env), exact_model(env)
    if mdp is None:
        episodes = min(_EPISODES, max(MAX_SAMPLES // horizon, 2))
        played = bases.sample(env, episodes, horizon, seed ^ 2**30, policy)
        return {"exact": False, **_means(played, samples, horizon), "horizon": horizon}
    score = mdp.score(policy.probabilities, horizon)
    return {
        "exact": True,
        "mean_steps": score.steps,
        "optimal_steps": mdp.least_steps(horizon),
        "success": score.success,
        "mean_return": score.reward,
        "optimal_return": mdp.most_reward(horizon),
        "horizon": horizon,
    }


def _means(played: bases.Samples, samples: bases.Samples, horizon: int) -> dict[str, Any]:
    """Means over the played episodes. A goal is what it is in an `Mdp`."""
    episode = np.cumsum(played.first) - 1
    goals_pay = any((each.ends & (each.reward > 0)).any() for each in (played, samples))
    goals = played.ends & (played.reward > 0) if goals_pay else played.ends
    returns, won = np.bincount(episode, played.reward), np.bincount(episode, goals) > 0
    return {
        "mean_steps": float(np.where(won, np.bincount(episode), horizon).mean()),
        "success": float(won.mean()),
        "mean_return": float(returns.mean()),
        "return_standard_error": float(returns.std(ddof=1) / np.sqrt(len(returns))),
        "episodes": len(returns),
    }
