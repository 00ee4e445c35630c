"""Stable-Baselines3's PPO, with its stock MLP, on frozen latents. `--rounds 0` takes the messages away."""

import numpy as np
import tyro
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy

import commzoo
from commzoo import comms

TEST_SEED = 2**31  # far from any training seed


def main(env: str = "Forage-v0", rounds: int = 3, steps: int = 2_000_000, seed: int = 0) -> float:
    """Train one policy, shared by all agents, for `steps` agent-steps. Prints and returns its score."""
    training, testing = (
        commzoo.as_sb3(comms.wrap(commzoo.make_batch(env, n_worlds), "pisa-96", rounds=rounds))
        for n_worlds in (64, 256)
    )
    model = PPO(
        "MlpPolicy",
        training,
        n_steps=32,
        batch_size=1024,
        n_epochs=4,
        learning_rate=lambda remaining: 3e-3 * remaining,
        gamma=0.95,
        gae_lambda=0.9,
        ent_coef=0.01,
        seed=seed,
        device="cpu",
    ).learn(steps)

    class RandomTeam:
        def predict(self, observations: np.ndarray, **_: object) -> tuple[np.ndarray, None]:
            return np.array([testing.action_space.sample() for _ in observations]), None

    returns = []
    for team in (model, RandomTeam()):
        testing.seed(TEST_SEED)
        testing.action_space.seed(TEST_SEED)
        returns.append(evaluate_policy(team, testing, testing.num_envs, deterministic=False)[0])
    trained, random = map(float, returns)
    print(f"return {trained:.2f}, a random team's {random:.2f}, score {trained - random:.2f}")
    return trained - random


if __name__ == "__main__":
    tyro.cli(main)
