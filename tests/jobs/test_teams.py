"""Trained teams in other settings: cross-play, disturbed messages, and a user's own env."""

import numpy as np
import pytest
from third_party import Whisper

import commzoo
from commzoo import comms
from commzoo.agents.evaluation import play
from commzoo.agents.team import Mixed
from commzoo.errors import UsageError
from commzoo.jobs.evaluate import evaluate
from commzoo.jobs.learning import Learning
from commzoo.jobs.setting import Setting
from commzoo.jobs.train import train
from commzoo.jobs.trained import Trained

TASK = {"n_agents": 4, "max_cycles": 6}
SMALL = {"steps": 300, "worlds": 2, "env_options": TASK, "progress": False}
KINDS = {
    "frozen": {"memory": 2, "recurrent": True},
    "mappo": {"agent": "mappo", "channel": {"loss": 0.2}},
    "ideal": {"comms": "ideal"},
    "raw": {"comms": "raw", "channel": {"budget": 30}},
    "commnet": {"comms": "commnet"},
    "fine-tuned": {"fine_tune": True},
    "hierarchy": {"agent": "hierarchical", "comms": "attention"},
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("teams")
    for name, options in KINDS.items():
        train(out=folder / name, **SMALL, **options)
    return folder


@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_team_acts_in_a_larger_pettingzoo_env_as_it_does_in_a_batch(runs, kind):
    env, options = commzoo.make("Forage-v0", n_agents=7, max_cycles=6), {"env_options": {"n_agents": 7}}
    player, trained = commzoo.load_team(runs / kind, env, seed=3), Trained(runs / kind, **options)
    worlds = trained.batch(1)
    team, view = trained.team(worlds, seed=3), worlds.reset(3)
    for seed in (3, None):  # the second episode must forget the first by itself
        observations, fresh = env.reset(seed=seed)[0], True
        while env.agents:
            actions, expected = player.act(observations), team(view.obs, np.array([fresh]))
            assert list(actions.values()) == expected[0].tolist()
            observations, view, fresh = env.step(actions)[0], worlds.step(expected).view, False


def test_a_team_from_someone_elses_env_acts_in_it_with_no_import(tmp_path):
    options = {"rounds": 1, "ppo": {"minibatch": 128}, "progress": False}
    train(out=tmp_path, env="third_party:Whisper", steps=16_000, worlds=16, **options)
    env, total = Whisper(length=50), 0
    player, observations = commzoo.load_team(tmp_path, env), env.reset(seed=0)[0]
    while env.agents:
        observations, rewards, *_ = env.step(player.act(observations))
        total += rewards["listener"]
    assert total > 42


def test_a_wrapped_env_is_refused(runs):
    with pytest.raises(UsageError, match="as it is made"):
        commzoo.load_team(runs / "frozen", comms.wrap(commzoo.make("Forage-v0"), "pisa-96"))


def test_a_mixed_team_takes_turns_among_its_runs(runs):
    trained = [Trained(runs / kind) for kind in ("mappo", "ideal")]
    worlds = trained[0].batch(5)
    teams = [each.team(worlds) for each in trained]
    for action, team in enumerate(teams):
        team.actors[0].mlp[-1].bias.data[action] = 100
    assert (Mixed(teams)(worlds.reset(0).obs, np.ones(5, bool)) == [0, 1, 0, 1]).all()
    assert evaluate(runs / "mappo", runs / "frozen", episodes=4, progress=False)["bytes_sent"] == 3 * 390


@pytest.mark.parametrize(
    ("other", "cause"),
    [("raw", "schemes differ"), ("commnet", "kinds of message"), ("fine-tuned", "its own")],
)
def test_teams_without_a_common_language_are_not_mixed(runs, other, cause):
    with pytest.raises(UsageError, match=cause):
        evaluate(runs / "frozen", runs / other)


def test_shuffled_messages_come_from_the_next_world_and_muted_ones_never_arrive(runs, monkeypatch):
    seen = []

    def first_view(policy, worlds, *rest):
        seen.append((worlds.reset(0).obs, getattr(worlds, "inner", worlds).objects.copy()))
        return play(policy, worlds, *rest)

    monkeypatch.setattr("commzoo.jobs.evaluate.play", first_view)
    counts = {}
    for how in ("normal", "mute", "shuffle"):
        seen.clear()
        evaluate(runs / "frozen", messages=how, rounds=1, episodes=20, progress=False)
        (known, truth), (sensed, _), _ = seen
        counts[how] = [
            (np.abs(known["objects"][:, :, :, None] - each[:, None, None]).max(-1).min(-1) < 1e-3).sum()
            - sensed["mask"].sum() * (each is truth)
            for each in (truth, np.roll(truth, -1, 0))
        ]
    assert counts["mute"] == [0, 0] and counts["normal"][0] > 0 == counts["normal"][1]
    assert counts["shuffle"][0] == 0 < counts["shuffle"][1]


def test_raw_knows_what_the_frozen_scheme_knows_and_an_untrained_scheme_does_not():
    def known(name):
        setting = Setting(comms=name)
        obs = setting.batch(setting.scheme(), 20).reset(0).obs
        return np.sort(np.where(obs["mask"][..., None], obs["objects"], 9), axis=2)

    np.testing.assert_allclose(known("raw"), known("pisa-96"), atol=1e-3)
    assert np.abs(known("untrained") - known("pisa-96")).mean() > 0.5


def test_reused_skills_leave_all_steps_to_the_manager(runs, tmp_path):
    options = {"agent": "hierarchical", "hierarchy": {"skills": runs / "hierarchy"}}
    train(out=tmp_path, env="Track-v0", **SMALL, **options)
    assert "skill_" not in (tmp_path / "metrics.jsonl").read_text()
    assert (tmp_path / "skills.safetensors").read_bytes() == (
        runs / "hierarchy/skills.safetensors"
    ).read_bytes()


def test_a_run_keeps_its_layout_and_its_basis_and_refuses_other_walls(tmp_path):
    (layout := tmp_path / "maze.txt").write_text("...\n.#.\n...\n")
    options = {"agent": "hierarchical", "hierarchy": {"basis": "successor"}}
    small = SMALL | {"env_options": TASK | {"layout": layout}}
    train(out=tmp_path / "run", env="MazeSearch-v0", **small, **options)
    layout.unlink()
    assert evaluate(tmp_path / "run", episodes=32, progress=False)["mean_return"] > 0.2
    with pytest.raises(UsageError, match="other walls"):
        evaluate(tmp_path / "run", env_options={"layout": "#..\n...\n..."})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"comms": "commnet", "reader": "latent"}, "`set` reader"),
        ({"comms": "attention", "channel": {"delay": 1}}, "delay or noise"),
        ({"comms": "attention", "channel": {"budget": 10}}, "at least 14 bytes"),
        ({"comms": "raw", "fine_tune": True}, "pretrained scheme"),
        ({"fine_tune": True, "memory": 1}, "no memory"),
        ({"hierarchy": {"span": 2}}, "--agent hierarchical"),
        ({"agent": "hierarchical", "hierarchy": {"basis": "successor"}}, "one fixed maze"),
        ({"comms": "os:getcwd"}, "not a subclass"),
    ],
)
def test_impossible_learners_are_refused_by_their_cause(options, cause):
    with pytest.raises(UsageError, match=cause):
        config = Learning(worlds=1, **options).resolved()
        config.trainer(config.scheme())
