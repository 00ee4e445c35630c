"""simple_spread in VMAS, JaxMARL and mpe2, and VMAS's discovery, as calls that benchmark_envs.py times.

Each call plays some steps with actions drawn beforehand, and returns the world-steps that it made.
"""

from collections.abc import Callable
from typing import Any

STEPS = 25  # one episode of simple_spread
MOVES = 5


def vmas_play(n_worlds: int, n_agents: int, scenario: str = "simple_spread") -> Callable[[], int]:
    """VMAS does not reset itself, and is not charged for resets here."""
    import torch
    import vmas

    env = vmas.make_env(scenario, n_worlds, continuous_actions=False, seed=0, n_agents=n_agents)
    actions = [torch.randint(MOVES, (n_worlds, 1)) for _ in range(n_agents)]

    def play() -> int:
        with torch.inference_mode():
            env.step(actions)
        return n_worlds

    return play


def jaxmarl_spread(n_worlds: int, n_agents: int) -> Callable[[], int]:
    """A whole episode in one compiled `scan`, so Python costs it nothing."""
    import jax
    from jaxmarl.environments.mpe import SimpleSpreadMPE

    env = SimpleSpreadMPE(num_agents=n_agents, num_landmarks=n_agents)
    keys = jax.random.split(jax.random.key(0), (STEPS, n_worlds))
    moves = jax.random.randint(keys[0, 0], (n_agents, STEPS, n_worlds), 0, MOVES)
    inputs = keys, dict(zip(env.agents, moves, strict=True))
    obs, state = jax.vmap(env.reset)(keys[0])
    totals = obs, {agent: jax.numpy.zeros(n_worlds) for agent in env.agents}

    def step(carried: Any, given: Any) -> tuple[Any, None]:
        obs, state, reward, _, _ = jax.vmap(env.step)(given[0], carried[0], given[1])
        # XLA deletes whatever no result depends on, so observations and rewards go into running sums.
        return (state, jax.tree.map(jax.numpy.add, carried[1], (obs, reward))), None

    episode = jax.jit(lambda carried, inputs: jax.lax.scan(step, carried, inputs)[0])

    def play() -> int:
        jax.block_until_ready(episode((state, totals), inputs))
        return STEPS * n_worlds

    return play


def mpe2_spread(n_agents: int) -> Any:
    """A PettingZoo ParallelEnv."""
    from mpe2.simple_spread.simple_spread import parallel_env

    return parallel_env(N=n_agents)
