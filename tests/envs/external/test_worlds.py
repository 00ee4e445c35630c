"""Other people's envs as batches: who acts, what is allowed, and what a broken env is told."""

import os
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
import scripted_envs as envs
from gymnasium import spaces
from toy_tasks import assert_same

import commzoo
from commzoo import comms, pretrain
from commzoo.agents.evaluation import play
from commzoo.comms.fusion.round import Round
from commzoo.envs import flat_actions
from commzoo.envs.external.worlds import ExternalWorlds
from commzoo.envs.policies import RandomPolicy
from commzoo.errors import UsageError
from commzoo.runs.folder import Run


@pytest.fixture
def train(commzoo_command):
    """Trains on one of the scripted envs, with a scheme that is quick to make."""

    def command(name, flags="", options="", places=""):
        env = f"scripted_envs:{name} {places}" + (f" --env-options {options}" if options else "")
        assert isinstance(commzoo_command(f"pretrain --data {env} --codec pca --steps 20 --out scheme"), dict)
        return commzoo_command(f"train --env {env} --comms scheme --worlds 8 {flags} --out run")

    return command


def steps_of(worlds, count):
    policy, view, steps = RandomPolicy(worlds.action_spaces, 0), worlds.reset(0), []
    for _ in range(count):
        steps.append(worlds.step(policy(view.obs, np.zeros(worlds.n_worlds, bool))))
        view = steps[-1].view
    return steps


@pytest.mark.parametrize("where", ["info", "observation"])
def test_no_command_or_loaded_team_gives_an_illegal_action(where, train, commzoo_command):
    assert train("Masked", "--steps 3000", f"where={where}")["last_return"] > 5
    assert commzoo_command("eval run --env scripted_envs:Masked --episodes 8 --greedy")["mean_return"] == 6
    env = envs.Masked(where)
    team, (observations, infos) = commzoo.load_team("run", env), env.reset(seed=0)
    if where == "info":
        with pytest.raises(UsageError, match=r"act\(observations, infos\)"):
            team.act(observations)
    while env.agents:
        observations, *_, infos = env.step(team.act(observations, infos))
    _, infos = comms.wrap(env, "scheme").reset(seed=1)
    assert infos["a"]["action_mask"].tolist() == env.mask().tolist()


def test_masks_are_read_flat_or_nested_as_gymnasium_has_them():
    space = spaces.Dict(a=spaces.MultiDiscrete([2, 3]), b=spaces.Box(0, 1), c=spaces.MultiBinary(3))
    nested = {"a": (np.int8([0, 1]), np.int8([1, 0, 1])), "b": None, "c": np.int8([0, 1, 2])}
    flat = [0, 1, 1, 0, 1, 1, 0, 0, 1, 1, 1]
    assert (
        flat_actions.flat_mask(space, nested).tolist() == flat == flat_actions.flat_mask(space, flat).tolist()
    )


def test_every_part_of_a_composite_action_is_learned(train):
    assert train("Composite", "--steps 12000")["last_return"] > 5.2


def test_an_agent_that_waits_keeps_its_rewards_and_says_nothing():
    steps = steps_of(ExternalWorlds(envs.Turns, 1), 6)
    assert sum(step.reward for step in steps).tolist() == [[3, 3]]
    assert [step.turns.acted[0].tolist() for step in steps] == [[True, False], [False, True]] * 3
    assert [step.turns.terminated.sum() + step.turns.truncated.sum() for step in steps] == [0] * 5 + [2]
    assert steps[0].present.tolist() == [[False, True]] and not steps[0].links.size and steps[-1].terminated


def test_a_reward_that_comes_after_the_rollouts_end_reaches_the_action_that_earned_it(train, commzoo_command):
    train("Patient", "--steps 20000 --worlds 32 --ppo.rollout 4 --ppo.epochs 2")
    assert commzoo_command("eval run --env scripted_envs:Patient --episodes 32 --greedy")["mean_return"] == 1


def test_players_talk_while_they_wait_for_their_turn(train):
    assert train("Relay", "--steps 4000")["last_return"] > 0.9
    env = envs.Relay()
    team = commzoo.load_team("run", env, greedy=True)
    for seed in range(6):
        env.reset(seed=seed), team.reset()
        for agent in "ab":
            env.step(team.act({agent: env.observe(agent)})[agent])
        assert env.rewards == {"a": 1, "b": 1}


def test_envs_that_use_global_generators_differ_and_leave_the_callers_alone():
    np.random.seed(0)
    with ExternalWorlds(envs.Careless, 6, workers=3) as worlds:
        rewards = [step.reward for step in steps_of(worlds, 8)]
    assert len(np.unique(rewards)) == 8 * 6 * 2
    assert np.random.random() == np.random.RandomState(0).random()


@pytest.mark.parametrize("listed", [False, True])
def test_an_agent_that_comes_back_acts_and_talks_again(listed):
    steps = steps_of(ExternalWorlds(partial(envs.Respawning, listed), 1), 6)
    assert [step.turns.acted[0, 1] for step in steps] == [True, True, False, listed, True, True]
    assert [step.turns.terminated[0, 1] for step in steps] == [False, True, False, False, False, False]
    assert [step.final_links.shape[1] for step in steps] == [2, 2, 0, 2, 2, 2]
    assert steps[-1].turns.truncated.all()


def test_an_envs_figures_and_pictures_reach_every_command(train, commzoo_command):
    train("Reporting", "--steps 200")
    last, named = Run("run").metrics()[-1], "--env scripted_envs:Reporting"
    figures = commzoo_command(f"eval run {named} --episodes 4")
    for each in last, figures:
        assert (each["won"], each["env_score"]) == (0.5, 7) and not {"note", "trace"} & each.keys()
    assert commzoo_command(f"render run {named}")["frames"] == 7
    commzoo_command("report run --allow scripted_envs:Reporting --episodes 4 --animations 0")
    assert "won" in Path("report.csv").read_text() and "won" in Path("report.html").read_text()


def test_links_and_places_from_the_command_line_decide_who_hears(train, commzoo_command):
    places = "--places scripted_envs:three_apart"
    assert train("Pair", "--steps 4000", places=places)["last_return"] > 3.8
    named = "eval run --env scripted_envs:Pair --episodes 32"
    assert f"add {places}" in commzoo_command(named)
    for flags, hears in [
        ("--channel.range 3", True),
        ("--channel.range 2", False),
        ("--links scripted_envs:backwards", False),
    ]:
        assert (commzoo_command(f"{named} {places} {flags}")["mean_return"] > 3.5) == hears
    env = envs.Pair()
    team = commzoo.load_team("run", env, greedy=True, places=places.split()[1])
    assert env.step(team.act(env.reset(seed=0)[0]))[1] == 1


@pytest.mark.parametrize("kind", [envs.Masked, envs.Respawning, envs.Reporting, envs.Careless])
def test_workers_change_no_result(kind):
    with (
        ExternalWorlds(kind, 5, with_state=True) as alone,
        ExternalWorlds(kind, 5, True, workers=3) as shared,
    ):
        assert_same(steps_of(shared, 14), steps_of(alone, 14))


def test_a_worker_that_dies_gives_one_line_and_a_run_that_resumes(train, commzoo_command, tmp_path):
    (tmp_path / "kill").touch()
    before = psutil.Process().children()
    error = train(
        "Counted",
        "--steps 1500 --workers 2 --checkpoint-seconds 0",
        f"folder={tmp_path} parent={os.getpid()}",
    )
    assert "died (SIGKILL)" in error and "checkpoint is kept" in error
    assert len([*tmp_path.glob("open-*")]) == 4  # those of the killed worker
    assert commzoo_command("train --resume run --env scripted_envs:Counted --workers 3")["steps"] >= 1500
    for command in "eval run --episodes 4 --workers 2", "render run":
        commzoo_command(f"{command} --env scripted_envs:Counted")
    assert len([*tmp_path.glob("open-*")]) == 4 and psutil.Process().children() == before


@pytest.mark.parametrize("kind", [envs.Base, envs.Respawning])
def test_rounds_that_can_add_nothing_are_counted_as_if_they_were_run(kind, monkeypatch):
    scheme = pretrain.fit(kind(), steps=20)

    def played():
        worlds = comms.wrap(ExternalWorlds(kind, 2), scheme)
        worlds.reset(0)
        return [
            (step.obs, dict(step.view.info)) for step in (worlds.step(np.zeros((2, 2))) for _ in range(8))
        ]

    quick = played()
    run = Round.run  # its last two arguments let it skip rounds
    monkeypatch.setattr(Round, "run", lambda *given, **_: run(*given[:6]))
    assert_same(quick, played())


def broken(**members):
    return type("Broken", (envs.Base,), members)


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        (broken(seen=spaces.Box(0, 1, (4,))), "a's observation has 1 numbers, but its space has 4"),
        (broken(seen=spaces.Dict(x=spaces.Discrete(2))), "a's observation does not fit its space"),
        (
            broken(observe=lambda self, agent: [np.nan if agent == "b" else 0]),
            "gave b nan in its observation",
        ),
        (broken(pay=lambda *_: np.ones(2)), "a's reward must be one number"),
        (broken(pay=lambda *_: np.inf), "gave a inf in its reward"),
        (broken(pay=lambda *_: 1 / 0), "step raised ZeroDivisionError"),
        (broken(info=lambda *_: {"action_mask": [1, 1, 1]}), "a's action mask has 3 flags, but it has 2"),
        (broken(moment=lambda self: ({"a": [0]}, {})), "no observation was given for b"),
        (broken(reset=lambda self, seed: envs.Base.reset(self, seed)[0]), "older interface"),
        (broken(step=lambda self, actions: envs.Base.step(self, actions)[:4]), "older interface"),
        (broken(moment=lambda self: self.agents.append("c") or (dict.fromkeys("abc", 0), {})), "c is among"),
        (broken(moves=spaces.Text(3)), "not Text"),
        (broken(moves=None), "a's spaces must be"),
        (type("Bare", (envs.ParallelEnv,), {}), "possible_agents"),
        (dict, "not dict"),
    ],
)
def test_a_broken_env_gets_one_line_with_the_agent_and_the_cause(kind, cause, workers):
    with (
        pytest.raises(UsageError, match=cause) as refusal,
        ExternalWorlds(kind, 2, workers=workers) as worlds,
    ):
        play(RandomPolicy(worlds.action_spaces, 0), worlds, seed=0)
    assert "\n" not in str(refusal.value)


def test_the_users_own_env_stays_open(tmp_path):
    env = envs.Counted(tmp_path)
    comms.wrap(env, pretrain.fit(env, codec="pca", steps=5)).reset(seed=0)
    assert env.mark.exists()
