"""An algorithm and a reader from a user's own file get all that commzoo's own do."""

import shutil
from collections import deque
from copy import deepcopy
from pathlib import Path

import pytest
import torch
from toy_worlds import Signs, Toy, team_for

from commzoo.agents.algorithms import Algorithm, AlgorithmOptions
from commzoo.agents.evaluation import play
from commzoo.agents.trainer import Stage
from commzoo.runs.checkpoint import Checkpoint
from commzoo.runs.folder import Run
from examples.reinforce import Reinforce

AGENT = "examples.reinforce:Reinforce"
SMALL = "--steps 300 --worlds 2 --env-options max_cycles=5"
READER = """
import torch
from commzoo.agents.models.readers import Reader
from commzoo.agents.normaliser import Normaliser

class Count(Reader):
    def __init__(self, senses):
        super().__init__()
        self.size, self.normaliser = 1, Normaliser(1)

    def prepare(self, obs):
        return (torch.tensor(obs["mask"]).sum(1, keepdim=True),)

    def forward(self, count):
        return self.normaliser(count)
"""


def test_the_example_learns():
    worlds = Signs()
    stage = Stage(team_for(worlds), worlds, Reinforce, Reinforce.Options(rollout=4), 30_000, seed=0)
    while not stage.finished:
        stage.update()
    assert play(stage.team, worlds, seed=0).returns.mean() > 3.6


class Hoarder(Algorithm):
    """It keeps state of every kind, and draws from torch's global generator."""

    def __init__(self, team, options, state_size):
        super().__init__(team, options, state_size)
        self.level, self.replay, self.updates = torch.zeros(1, requires_grad=True), deque(maxlen=5), 0
        self.optimisers = {"level": torch.optim.Adam([self.level], 0.1)}

    def update(self, experiences, remaining):
        self.replay.append(experiences[0])
        total = sum(
            each.actions.sum() + each.acted_on().inputs.own[:, 0].sum() for each in self.replay
        ) + torch.rand(())
        self.updates += 1
        self.descend(self.optimisers["level"], (self.level - total).square().sum(), max_norm=1e9)
        return {"level": self.level.item(), "updates": self.updates}


def test_all_that_an_algorithm_keeps_passes_through_a_checkpoint():
    def stage():
        worlds = Toy([4, 4])
        worlds.resumable = False
        return Stage(team_for(worlds), worlds, Hoarder, AlgorithmOptions(rollout=4), 10**6, seed=0)

    unbroken, resumed = stage(), stage()
    unbroken.update(), unbroken.update()
    (state,) = Checkpoint.decode(Checkpoint([deepcopy(unbroken.state_dict())]).encode(), Path("x")).states
    resumed.load_state_dict(state)
    assert resumed.update() == unbroken.update()


def test_the_commands_take_it_and_only_a_resume_needs_it_named_again(commzoo_command):
    commzoo_command(f"train --agent {AGENT} --agent-options entropy=0.1 {SMALL} --out mine")
    assert Run("mine").config["agent_options"] == Reinforce.Options(entropy=0.1).as_dict()
    assert commzoo_command("eval mine --episodes 2")["episodes"] == 2
    commzoo_command(f"train {SMALL} --out ppo")
    (methods,) = commzoo_command("report mine ppo --episodes 2 --animations 0")["scores"].values()
    assert methods.keys() == {f"pisa-96 agent={AGENT}", "pisa-96 agent=ppo"}
    Path(shutil.copytree("mine", "stopped"), "result.json").unlink()
    assert f"add --agent {AGENT}" in commzoo_command("train --resume stopped")
    assert (
        commzoo_command(f"train --resume stopped --agent {AGENT}")["steps"] == Run("mine").result()["steps"]
    )


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (f"--agent {AGENT} --ppo.clip 0.1", "takes --agent-options"),
        (f"--agent {AGENT} --agent-options entropi=1", "did you mean 'entropy'"),
        ("--agent-options learning_rate=0.1", "as --ppo.learning-rate"),
        ("--agent json:JSONDecoder", "not a subclass"),
        ("--agent commzoo.agents.algorithms:Algorithm", "must define `update`"),
        ("--codec json.JSONDecoder --comms pisa-96", "form module:Name"),
        ("--agent mapo", "did you mean 'mappo'"),
        ("--hidden 8 --ppo.hidden 9", "another name for hidden"),
    ],
)
def test_an_option_that_would_be_ignored_is_refused(commzoo_command, flags, cause):
    assert cause in commzoo_command(f"train {flags} {SMALL} --out mine") and not Path("mine").exists()


def test_the_width_is_still_taken_under_its_released_name(commzoo_command):
    commzoo_command(f"train --ppo.hidden 8 {SMALL} --out mine")
    assert Run("mine").config["hidden"] == 8


def test_a_reader_of_ones_own_trains_and_is_named_again_to_play(commzoo_command):
    Path("own_reader.py").write_text(READER)
    commzoo_command(f"train --reader own_reader:Count {SMALL} --out mine")
    assert "add --reader own_reader:Count" in commzoo_command("eval mine")
    assert "reader is own_reader:Count" in commzoo_command("eval mine --reader set")
    assert commzoo_command("eval mine --reader own_reader:Count --episodes 2")["episodes"] == 2
    assert commzoo_command("report mine --allow own_reader:Count --episodes 2 --animations 1")["runs"] == 1
