"""Stable-Baselines3's PPO on frozen latents. `--rounds 0` takes the messages away."""

import numpy as np
import torch
import tyro
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

import commzoo
from commzoo import comms
from commzoo.agents.normaliser import Whitener

TEST_SEED = 2**31  # far from any training seed
LATENT, SUMMARY = 96, 16


class Summary(BaseFeaturesExtractor):
    """`self`, and a narrow linear map of the whitened observation. An MLP on all of it would fit noise."""

    def __init__(self, space: spaces.Box) -> None:
        (size,) = space.shape
        super().__init__(space, size - LATENT + SUMMARY)
        self.whitener = Whitener(size)
        self.weight = torch.nn.Parameter(0.3 * torch.randn(SUMMARY, size) / size**0.5)

    def forward(self, obs: torch.Tensor) -> torch.Tensor:
        return torch.cat([self.whitener(obs[:, :-LATENT]), self.whitener.project(obs, self.weight)], dim=1)


def prepare_summary(model: PPO, seed: int) -> None:
    """Whiten by what a random team observes, and let the narrow map's weights decay."""
    env, summary = model.env, model.policy.features_extractor
    env.reset()
    moves = np.random.default_rng(seed).integers(env.action_space.n, size=(100, env.num_envs))
    summary.whitener.observe(torch.tensor(np.concatenate([env.step(move)[0] for move in moves])))
    others = [weight for weight in model.policy.parameters() if weight is not summary.weight]
    groups = [{"params": others}, {"params": [summary.weight], "weight_decay": 0.5}]
    model.policy.optimizer = torch.optim.AdamW(groups, eps=1e-5, weight_decay=0, fused=True)


def main(
    env: str = "Forage-v0", rounds: int = 3, steps: int = 2_000_000, seed: int = 0, stock: bool = False
) -> float:
    """Train one policy, shared by all agents, for `steps` agent-steps. Prints and returns its score.

    With `stock`, SB3's MLP reads the whole observation, in place of its `Summary`.
    """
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
        policy_kwargs={} if stock else {"features_extractor_class": Summary},
        seed=seed,
        device="cpu",
    )
    if not stock:
        prepare_summary(model, seed)
    model.learn(steps)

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
