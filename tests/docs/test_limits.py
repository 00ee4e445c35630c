"""Each row of docs/limits.md is the limit that the code refuses to pass, and names."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from pettingzoo import ParallelEnv

from commzoo import comms
from commzoo.agents import evaluation
from commzoo.agents.linear.successor import successor_representation
from commzoo.comms.codecs import codec_class
from commzoo.envs.reading import Reading
from commzoo.envs.registry import make_task
from commzoo.errors import UsageError
from commzoo.jobs.evaluate import evaluate
from commzoo.jobs.pretrain import pretrain
from commzoo.jobs.report import report
from commzoo.jobs.rpi import rpi
from commzoo.jobs.sweep import sweep
from commzoo.jobs.train import train
from commzoo.options import from_file
from commzoo.pretrain import bases

PAGE = (Path(__file__).parents[2] / "docs" / "limits.md").read_text(encoding="utf-8")
ROWS = dict(re.findall(r"^\| (.+) \| ([\d,]+) \|$", PAGE, re.MULTILINE))
Pisa = codec_class("pisa")


def crowd(agents):
    env = ParallelEnv()
    env.possible_agents = range(agents)
    return env


def on_file(*shape):
    """The file is sparse, so it takes neither time nor space."""
    np.lib.format.open_memmap("sets.npy", "w+", np.uint8, shape)
    pretrain(data="sets.npy", out="run")


def on_table(text, size=None):
    with Path("table.csv").open("w") as file:
        file.write(text)
        file.truncate(size)
    pretrain(data="table.csv", out="run")


def toml_of(size):
    Path("a.toml").write_text("#" * size)
    from_file("a.toml")


def hall(cells):
    return {"layout": ("." * 100 + "\n") * (cells // 100 + 1)}


def basis(name, states, actions=1, **options):
    bases.method_class(name).of(options).check(states, actions)


# Each is given the limit plus one, and goes at least that far.
ATTEMPTS = {
    "`n_agents`": lambda n: make_task("Forage-v0", n_agents=n),
    "`max_cycles`": lambda n: make_task("Forage-v0", max_cycles=n),
    "`arena`, which is at least 0.1": lambda n: make_task("Forage-v0", arena=n),
    "`max_objects`": lambda n: make_task("Forage-v0", max_objects=n),
    "objects in a world": lambda n: make_task("Forage-v0", n_objects=n),
    "Forage's `n_kinds`": lambda n: make_task("Forage-v0", n_kinds=n),
    "Track's `n_targets`": lambda n: make_task("Track-v0", n_targets=n),
    "Find's `distractors`": lambda n: make_task("Find-v0", distractors=n),
    "a camera's `patch`": lambda n: make_task("Find-v0", patch=n),
    "Rescue's victims and exits together": lambda n: make_task("Rescue-v0", arena=100, cell=0.1, room=2),
    "Rescue's `room`, which is at least 2": lambda n: make_task("Rescue-v0", room=n),
    "`arena / cell`, in MazeSearch, Rescue and Explore": lambda n: make_task(
        "Rescue-v0", arena=n / 20, cell=0.05
    ),
    "Explore's `beams`, which are at least 4": lambda n: make_task("Explore-v0", beams=n),
    "Explore's `corridor`": lambda n: make_task("Explore-v0", corridor=n),
    "agents in someone else's env": lambda n: comms.wrap(crowd(n), "pisa-96"),
    "`capacity`: objects in a message": lambda n: Pisa(capacity=n),
    "`width`: numbers in an object": lambda n: Pisa(width=n),
    "`latent`": lambda n: Pisa(latent=n),
    "`capacity` x `width`, to pretrain on a file or an env": lambda n: on_file(1, 256, n // 256),
    "`capacity` x `capacity` x `width`": lambda n: Pisa(capacity=1024, width=(n >> 20) + 1),
    "`capacity` x `width` x `latent`, for `pisa`": lambda n: Pisa(capacity=2, width=4096, latent=2**16),
    "numbers in a raw reading": lambda n: comms.Perception(Reading((n,), "vector")),
    "numbers in a file of sets": lambda n: on_file(n, 1),
    "bytes in a table of detections": lambda n: on_table("", n),
    "frames in a table of detections": lambda n: on_table(f"1,0\n2,0\n{n},0"),
    "`rounds`": lambda n: train(rounds=n),
    "`memory`": lambda n: train(memory=n),
    "the channel's `delay`": lambda n: comms.Channel(delay=n),
    "the channel's `burst`": lambda n: comms.Channel(burst=n),
    "`seed`; larger ones are kept for evaluation": lambda n: train(seed=n),
    "agent-steps in an update: `worlds` x agents x `ppo.rollout`": lambda n: train(
        worlds=n // (8 * 4096) + 1, ppo={"rollout": 4096}, out="run"
    ),
    "`ppo.rollout`": lambda n: train(ppo={"rollout": n}),
    "`hidden`": lambda n: train(hidden=n),
    "`hierarchy.span`": lambda n: train(hierarchy={"span": n}),
    "open cells under `hierarchy.basis`": lambda n: train(
        env="MazeSearch-v0", env_options=hall(n), agent="hierarchical", hierarchy={"basis": "pvf"}, out="run"
    ),
    "`episodes` of an evaluation": lambda n: evaluate("run", episodes=n),
    "runs in a sweep": lambda n: sweep(grid={"seed": list(range(n))}),
    "`animations` in a report": lambda n: report("run", animations=n),
    "bytes in a TOML file": toml_of,
    "cells along a layout's side": lambda n: rpi(maze="G".ljust(n, ".") + "\n"),
    "samples: `walks` x `length`": lambda n: rpi(maze="two_room", walks=n, length=1),
    "`dim`": lambda n: rpi(maze="two_room", dim=n),
    "a learner's weights: `dim` x actions": lambda n: rpi(env="Taxi-v4", dim=n // 6 + 1),
    "states x actions x `dim`": lambda n: basis("pvf", 1, n, dim=1),
    "states, for `one-hot` and `struc2vec`": lambda n: basis("one-hot", n),
    "states, for `graphwave`": lambda n: basis("graphwave", n),
    "states, for `vgae`": lambda n: basis("vgae", n),
    "states, for any other basis": lambda n: basis("geodesic", n),
    "states x `walks` x `length`, for `node2vec` and `struc2vec`": lambda n: basis("node2vec", 1, walks=n),
    "numbers in a successor representation, or in successor features": lambda n: successor_representation(
        SimpleNamespace(reward=np.zeros((int(n**0.5) + 1, 1)))
    ),
}
TOO_SLOW_TO_REACH = {"steps in an evaluated episode of someone else's env": evaluation.LONGEST_EPISODE}


@pytest.mark.parametrize("row", ROWS | ATTEMPTS)
def test_the_code_names_the_same_limit(row, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    limit = int(ROWS[row].replace(",", ""))
    if row in TOO_SLOW_TO_REACH:
        assert limit == TOO_SLOW_TO_REACH[row]
        return
    with pytest.raises(UsageError, match=rf"(to|most|is|of|than|and) {limit:,}(?![,.]?\d)"):
        ATTEMPTS[row](limit + 1)
