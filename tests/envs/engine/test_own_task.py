"""A researcher's own task: examples/own_task.py, edits to it, and mistakes in it."""

import json
import os
import random
import runpy
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import api_test, parallel_api_test
from toy_tasks import Counter, batch

import commzoo
from commzoo import comms
from commzoo.envs.engine.fingerprint import fingerprint
from commzoo.envs.policies import ScriptedPolicy
from commzoo.errors import UsageError

EXAMPLES = Path(__file__).parents[3] / "examples"
BEACONS = "own_task:Beacons"


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.delenv("DISPLAY", raising=False)


def test_it_gets_every_registry_and_adapter():
    commzoo.register("lab/Beacons-v0", BEACONS)
    try:
        parallel_api_test(comms.wrap(commzoo.make("lab/Beacons-v0", max_cycles=5), "pisa-96"))
        api_test(pettingzoo.make("aec", "lab/Beacons-v0", max_cycles=5))
        check_env(gymnasium.make("lab/Beacons-v0").unwrapped)
        assert len(commzoo.as_sb3(batch("lab/Beacons-v0", 2, talking=True)).reset()) == 8
    finally:
        for registry in (pettingzoo.parallel_registry, pettingzoo.aec_registry, gymnasium.registry):
            del registry["lab/Beacons-v0"]


def test_messages_let_its_scripted_team_score():
    def scripted_return(rounds):
        worlds = comms.wrap(batch(BEACONS, 32), "pisa-96", rounds=rounds).inner
        team, view, total = ScriptedPolicy(worlds.task, 0), worlds.reset(0), 0
        for t in range(60):
            view, _, reward, *_ = worlds.step(team(view.obs, np.full(32, t == 0)))
            total += reward.mean()
        return total

    assert scripted_return(0) < 0.1 and scripted_return(3) > 0.5


def test_the_command_line_trains_on_it(tmp_path):
    def run(*arguments):
        command = [Path(sys.executable).with_name("commzoo"), *arguments]
        return subprocess.check_output(command, cwd=EXAMPLES, env=os.environ | {"WANDB_MODE": "offline"})

    run("train", "--env", BEACONS, "--steps", "2000", "--out", tmp_path / "run")
    result = json.loads(run("eval", tmp_path / "run", "--env", BEACONS, "--json"))
    assert result["scripted_return"] > result["random_return"] >= 0


def test_a_second_process_reuses_the_cache_until_a_file_changes(tmp_path):
    script = (EXAMPLES / "own_task.py").read_text().replace("reward[i] += 1", "reward[i] += prizes.prize()")
    (tmp_path / "task.py").write_text(script.replace("import commzoo\n", "import commzoo, prizes\n"))

    def run(prize):
        (tmp_path / "prizes.py").write_text(f"import numba\n@numba.njit\ndef prize(): return {prize}")
        log = subprocess.check_output(
            [sys.executable, "-B", "task.py"],
            cwd=tmp_path,
            env=os.environ | {"NUMBA_DEBUG_CACHE": "1"},
            text=True,
        )
        compiled = any("data saved" in line and "Beacons" in line for line in log.splitlines())
        return float(log.split()[-1]), compiled

    first, _ = run(1)
    assert run(1) == (first, False)
    assert first > 0 and run(4)[0] == pytest.approx(4 * first)


RULES = """
import enum, numba, numpy as np
from math import sin as wave
SCALE, TABLE, PAIRS = 2, np.array([1, 5]), ((1, 6), 0)
class Kind(enum.IntEnum):
    FOOD = 7
@numba.njit(fastmath=False)
def helper(x, shift=8):
    return x - shift
def rule(x):
    return wave(helper(x)) * SCALE + TABLE[1] + PAIRS[0][1] + Kind.FOOD + 9 + sum([y + 3 for y in TABLE])
"""


@pytest.mark.parametrize(
    "edit",
    [(old, "4") for old in "2356789"] + [("x - s", "x + s"), ("sin as", "cos as"), ("False", "True")],
    ids=str,
)
def test_any_edit_changes_the_fingerprint(tmp_path, edit):
    def of(source):
        (tmp_path / "rules.py").write_text(source)
        return fingerprint(runpy.run_path(tmp_path / "rules.py")["rule"])

    assert of(RULES) == of("# moved down a line" + RULES) != of(RULES.replace(*edit))


def variant(**members):
    return type("Mine", (Counter,), members)


def assigning(self, world, actions, reward):
    self.arena = 3


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"agent_bounds": lambda _: ([0, 0], [1, 1, 1])}, r"agent_bounds\(\) must give two lists"),
        ({"agent_bounds": lambda _: ([0, 2], [1, 1])}, "column 1 the range 2 to 1"),
        ({"agent_bounds": lambda _: ([0, 0], [np.inf, 1])}, "column 0 .* finite"),
        ({"object_bounds": lambda _: ([0], [1])}, "at least 2 columns"),
        ({"object_drift": lambda _: [0]}, "6 numbers"),
        ({"frame": {0: 4}}, "frame must map"),
        ({"action_space": lambda _: spaces.Text(3)}, "actions must be Discrete, .* not Text"),
        ({"action_space": lambda _: spaces.Tuple([])}, "holds no number"),
        ({"action_space": lambda _: spaces.Box(0, 1), "mask_actions": lambda s, w, a, m: None}, "has none"),
        ({"figure_names": ("won",)}, "define both"),
        ({"figure_names": "won"}, "tuple of distinct names"),
        ({"is_present": lambda self, world: True}, r"is_present must take \(self, world, agent\)"),
        ({"__annotations__": {"size": int}, "size": 3}, "needs @dataclass"),
        ({"n_agents": 5}, "default of n_agents needs a type"),
        ({"step": lambda self, world: False}, r"step must take \(self, world, actions, reward\)"),
        ({"step": assigning}, "step assigns to .arena"),
    ],
)
def test_a_mistaken_declaration_is_named(members, message):
    with pytest.raises(UsageError, match=f"Mine: .*{message}"):
        commzoo.make(variant(**members))


def test_an_option_declared_again_keeps_its_range():
    with pytest.raises(UsageError, match="n_agents must be from 1"):
        commzoo.make(Counter, n_agents=0)


def plain(world):
    return world


@pytest.mark.parametrize(
    ("reset", "message"),
    [
        (lambda self, world: self.aerna, "uses self.aerna, but"),
        (lambda self, world: np.random.uniform(0, 1), "calls random.uniform, which would ignore the seed"),
        (lambda self, world: random.random(), "calls random.random, which would ignore the seed"),
        (lambda self, world: plain(world), r"test_own_task.py:\d+: .*'plain'.*@numba.njit"),
        (lambda self, world: world.agents[0, 0, 0], r"test_own_task.py:\d+: .*getitem\(array\(float32, 2d"),
    ],
)
def test_a_rule_that_cannot_compile_is_explained_in_one_line(reset, message):
    with pytest.raises(UsageError, match=message) as error:
        commzoo.make(variant(reset=reset)).reset()
    assert "\n" not in str(error.value)


@dataclass(frozen=True, kw_only=True)
class Faulty(Counter):
    def step(self, world, actions, reward):
        if actions[0, 0] == 0:
            reward[self.n_agents] = 1
        elif actions[0, 0] == 1:
            world.objects[1, 3] = 1.5
        else:
            reward[1] = np.nan
        return False


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (0, "Faulty used an index outside its array"),
        (1, r"column 3 of object 1 to 1.5, but object_bounds\(\) allows 0.0 to 1.0"),
        (2, "reward of nan"),
    ],
)
def test_a_rule_that_goes_wrong_is_stopped(action, message):
    worlds = batch(Faulty, 2)
    worlds.reset(0)
    with pytest.raises(UsageError, match=message):
        worlds.step(np.full((2, 3), action))


def test_without_compilation_a_traceback_shows_the_users_line(tmp_path):
    script = (EXAMPLES / "own_task.py").read_text().replace("reward[i] += 1", "reward[i + 9] += 1")
    (tmp_path / "task.py").write_text(script)
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    result = subprocess.run(
        [sys.executable, tmp_path / "task.py"], env=environment, capture_output=True, text=True
    )
    assert "reward[i + 9] += 1" in result.stderr and "IndexError" in result.stderr
