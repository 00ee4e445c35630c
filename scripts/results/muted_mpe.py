"""mpe2's simple_speaker_listener with its own speech muted, so only a scheme can tell the goal."""

import mpe2  # noqa: F401 (registers its envs)
import pettingzoo
from pettingzoo.utils.wrappers import BaseParallelWrapper


class Muted(BaseParallelWrapper):
    def step(self, actions: dict) -> tuple:
        return self.env.step({**actions, "speaker_0": 0})


def speaker_listener() -> Muted:
    return Muted(pettingzoo.make("parallel", "mpe/simple_speaker_listener-v4"))
