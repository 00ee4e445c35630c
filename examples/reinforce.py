"""An algorithm of your own: REINFORCE (Williams, 1992), with the rollout's mean return as its baseline.

In this folder: commzoo train --agent reinforce:Reinforce --agent-options entropy=0.02 --out runs/reinforce
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from commzoo.agents.algorithms import Algorithm, AlgorithmOptions, Experience
from commzoo.agents.team import Team


class Reinforce(Algorithm):
    """Makes the actions that were followed by high returns more likely."""

    @dataclass(frozen=True, kw_only=True)
    class Options(AlgorithmOptions):
        entropy: float = 0.01

    def __init__(self, team: Team, options: Options, state_size: int) -> None:
        super().__init__(team, options, state_size)
        self.optimiser = torch.optim.Adam(team.weights.parameters(), options.learning_rate)

    def returns(self, experience: Experience) -> torch.Tensor:
        """Discounted rewards up to the end of the episode, or of the rollout."""
        returns = experience.rewards.clone()
        goes_on = ~(experience.terminated | experience.truncated)
        for t in reversed(range(len(returns) - 1)):
            returns[t] += self.options.discount * goes_on[t] * returns[t + 1]
        return returns

    def update(self, experiences: Sequence[Experience], remaining: float) -> dict[str, float]:
        loss = torch.zeros(())
        for actor, experience in zip(self.team.actors, experiences, strict=True):
            policy = actor(experience.acted_on())
            returns, chose = self.returns(experience).flatten(), experience.chose.flatten()
            advantages = (returns - returns[chose].mean()) / (returns[chose].std() + 1e-8)
            gains = policy.log_prob(experience.actions.flatten(0, 2)) * advantages
            loss = loss - (gains + self.options.entropy * policy.entropy())[chose].mean()
        self.descend(self.optimiser, loss)
        return {"policy_loss": loss.item()}
