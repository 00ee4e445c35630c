"""RLlib's PPO on frozen latents, with one policy for all agents. `make trainers` installs and runs it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

# Ray reads these as it is imported. Despite its name, the first keeps it on loopback on any system.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"

import ray
import tyro
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.tune.registry import register_env

import commzoo
from commzoo import comms


@contextmanager
def local_ray() -> Iterator[None]:
    """Even with statistics off, Ray asks cloud metadata servers where it runs, unless this file says."""
    with TemporaryDirectory() as home, patch.dict(os.environ, HOME=home):
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        with ray.init(address="local", num_cpus=1, include_dashboard=False, object_store_memory=2**27):
            yield


@local_ray()
def main(env: str = "Forage-v0", iterations: int = 3, seed: int = 0) -> None:
    register_env("commzoo", lambda _: ParallelPettingZooEnv(comms.wrap(commzoo.make(env), "pisa-96")))
    algorithm = (
        PPOConfig()
        .environment("commzoo")
        .multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
        .env_runners(num_env_runners=0)
        .training(train_batch_size_per_learner=500, minibatch_size=500, num_epochs=4)
        .debugging(seed=seed)
        .build_algo()
    )
    for iteration in range(1, iterations + 1):
        result = algorithm.train()
        team_return = result["env_runners"]["episode_return_mean"]
        loss = result["learners"]["shared"]["total_loss"]
        print(f"iteration {iteration}: the team's summed return {team_return:.2f}, loss {loss:.3f}")
    algorithm.stop()


if __name__ == "__main__":
    tyro.cli(main)
