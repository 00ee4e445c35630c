"""Trained teams in other settings: cross-play, disturbed messages, and a user's own env."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from pettingzoo.utils.wrappers import BaseParallelWrapper
from third_party import OwnCodec, Whisper

import commzoo
from commzoo import comms, pretrain
from commzoo.agents.evaluation import play
from commzoo.agents.team import Mixed
from commzoo.errors import UsageError
from commzoo.jobs.evaluate import evaluate
from commzoo.jobs.render import render
from commzoo.jobs.setup.assembly import assembly
from commzoo.jobs.setup.learning import Learning
from commzoo.jobs.setup.setting import Setting
from commzoo.jobs.train import train
from commzoo.jobs.trained import Trained

TASK = {"n_agents": 4, "max_cycles": 6}
SMALL = {"steps": 300, "worlds": 2, "env_options": TASK, "progress": False}
KINDS = {
    "frozen": {"memory": 2, "recurrent": True},
    "mappo": {"agent": "mappo", "channel": {"loss": 0.2}},
    "ideal": {"comms": "ideal"},
    "raw": {"comms": "raw", "channel": {"budget": 30}},
    "untrained": {"comms": "untrained", "reader": "latent", "seed": 1},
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


class Longer(BaseParallelWrapper):
    """Adds a column to `self`."""

    def observation_space(self, agent):
        return spaces.Dict({**self.env.observation_space(agent), "self": spaces.Box(-5, 5, (6,))})

    def reset(self, seed=None, options=None):
        return self.longer(*self.env.reset(seed))

    def step(self, actions):
        return self.longer(*self.env.step(actions))

    def longer(self, observations, *rest):
        return {a: each | {"self": np.r_[each["self"], 1]} for a, each in observations.items()}, *rest


def wrapped(longer):
    return (Longer if longer else BaseParallelWrapper)(commzoo.make("Forage-v0", **TASK))


@pytest.mark.parametrize("longer", [False, True])
def test_a_team_trained_on_a_wrapped_task_reads_it_as_in_training(tmp_path, longer):
    name, env = f"{__name__}:wrapped", wrapped(longer)
    train(out=tmp_path, env=name, comms="pisa-96", **SMALL | {"env_options": {"longer": longer}})
    trained, player = Trained(tmp_path, env=name), commzoo.load_team(tmp_path, env)
    teams = trained.team(trained.batch(1)), player._team
    assert teams[0].actors[0].reader.senses.own_space == teams[1].actors[0].reader.senses.own_space
    assert list(player.act(env.reset()[0])) == env.agents


def test_a_player_names_what_is_wrong_with_its_input(runs):
    env = commzoo.make("Forage-v0")
    player, first = commzoo.load_team(runs / "frozen", env), env.reset()
    for given, cause in [(first, "not a tuple"), ({"agent_0": first[0]["agent_0"]}, "given for agent_1")]:
        with pytest.raises(UsageError, match=cause):
            player.act(given)
    for options, cause in [({"seed": -1}, "seed must be"), ({"hidden": 8}, "unknown setting")]:
        with pytest.raises(UsageError, match=cause):
            commzoo.load_team(runs / "frozen", env, **options)


@pytest.mark.parametrize("kind", ["frozen", "hierarchy"])
def test_a_trained_team_serves_as_the_teammates_of_a_gymnasium_env(runs, kind):
    worlds = (trained := Trained(runs / kind)).batch(1)
    env = commzoo.as_single(worlds, teammates=trained.team(worlds))
    check_env(env, skip_render_check=True)
    for seed in (np.int64(3), 2**70):
        assert env.reset(seed=seed)[0] in env.observation_space


@pytest.mark.parametrize("carrier", ["raw", "pisa-384"])
def test_another_exact_scheme_changes_nothing_for_the_policy(tmp_path, carrier):
    train(out=tmp_path, agent="hierarchical", **SMALL)
    outputs = []
    for trained in (Trained(tmp_path), Trained(tmp_path, comms=carrier)):
        worlds = trained.batch(8)
        (decision,) = trained.team(worlds).act(worlds.reset(0).obs, np.ones(8, bool)).decisions
        outputs.append(
            (decision.features, decision.distribution.logits[:, 0].sort(descending=True).values[:, :18])
        )
    torch.testing.assert_close(*outputs, atol=1e-2, rtol=0)


def test_a_team_can_send_by_a_codec_of_the_users_own(runs, tmp_path):
    comms.Scheme(OwnCodec(width=6, capacity=16)).save(tmp_path)
    trained = Trained(runs / "frozen", comms=str(tmp_path), codec="third_party:OwnCodec")
    assert isinstance(trained.batch(1).network.codec, OwnCodec)


def test_a_latent_reader_takes_its_own_scheme_by_any_name_and_no_other(runs):
    run = runs / "untrained"
    for name in ("untrained", str(run / "scheme")):
        assert torch.equal(Trained(run, comms=name).scheme.codec.keys, Trained(run).scheme.codec.keys)
    with pytest.raises(UsageError, match="only its own scheme"):
        Trained(run, comms="pisa-96")


@pytest.mark.parametrize(
    ("options", "changes", "cause"),
    [
        ({}, {"env": "Track-v0"}, "needs the size of `self` and actions that"),
        ({}, {"env_options": {"continuous": True}}, "needs the size of `self` and actions that"),
        ({"shared": False}, {"env_options": {"n_agents": 5}}, "and team size that it was trained with$"),
        ({"comms": "commnet"}, {"channel": {"budget": 50}}, "messages of 96 floats, and cannot send 11"),
    ],
)
def test_a_setting_that_a_policy_cannot_play_in_is_refused_by_its_cause(tmp_path, options, changes, cause):
    train(out=tmp_path, **SMALL, **options)
    with pytest.raises(UsageError, match=cause):
        evaluate(tmp_path, **changes)


def test_teams_from_someone_elses_env_mix_unless_they_send_by_different_schemes(tmp_path):
    for seed in (0, 1):
        pretrain.fit(Whisper(), seed=seed, steps=2).save(tmp_path / f"scheme{seed}")
        options = {"env": "third_party:Whisper", "steps": 1, "worlds": 1, "progress": False}
        train(
            out=tmp_path / f"none{seed}",
            comms="none",
            compared_with=str(tmp_path / f"scheme{seed}"),
            **options,
        )
    runs, small = (tmp_path / "none0", tmp_path / "none1"), {"env": options["env"], "episodes": 2}
    assert evaluate(*runs, **small)["bytes_sent"] == 0
    for seed in (0, 1):
        train(out=tmp_path / f"talk{seed}", comms=str(tmp_path / f"scheme{seed}"), **options)
    with pytest.raises(UsageError, match=r"schemes differ.*--comms .*talk0/scheme"):
        evaluate(tmp_path / "talk0", tmp_path / "talk1", **small)
    assert evaluate(*runs, comms=str(runs[0] / "scheme"), **small)["bytes_sent"] > 0
    with pytest.raises(UsageError, match="fine_tune needs an env whose observations are sets"):
        train(out=tmp_path / "tuned", comms=str(tmp_path / "scheme0"), fine_tune=True, **options)


def test_a_scripted_team_is_not_drawn_with_messages_that_nobody_learned(tmp_path):
    with pytest.raises(UsageError, match="need a run"):
        render(comms="commnet", out=tmp_path / "episode.gif")


def test_a_mixed_team_takes_turns_among_its_runs(runs):
    trained = [Trained(runs / kind) for kind in ("mappo", "ideal")]
    worlds = trained[0].batch(5)
    teams = [each.team(worlds) for each in trained]
    for action, team in enumerate(teams):
        mlp = team.actors[0].mlp
        mlp.layers(mlp.weights.data)[-1][1][action] = 100
    assert (Mixed(teams)(worlds.reset(0).obs, np.ones(5, bool)) == [0, 1, 0, 1]).all()
    assert evaluate(runs / "mappo", runs / "frozen", episodes=4, progress=False)["bytes_sent"] == 3 * 390


@pytest.mark.parametrize(
    ("other", "cause"),
    [("raw", "schemes differ"), ("commnet", "kinds of message"), ("fine-tuned", "its own")],
)
def test_teams_without_a_common_language_are_not_mixed(runs, other, cause):
    with pytest.raises(UsageError, match=cause):
        evaluate(runs / "frozen", runs / other)


def test_teams_without_messages_are_mixed_only_if_they_hold_equally_many_objects(runs, tmp_path):
    train(out=tmp_path, comms="none", compared_with="pisa-384", **SMALL)
    with pytest.raises(UsageError, match="object memories differ"):
        evaluate(tmp_path, runs / "ideal")


def test_shuffled_messages_come_from_the_next_world_and_muted_ones_never_arrive(runs, monkeypatch):
    seen = []

    def first_view(policy, worlds, *rest):
        obs = worlds.reset(0).obs
        seen.append((obs, np.stack([worlds.world(w).objects for w in range(worlds.n_worlds)])))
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
    for other, cause in [("#..\n...\n...", "other walls"), ("..\n..", "and maze that")]:
        with pytest.raises(UsageError, match=cause):
            evaluate(tmp_path / "run", env_options={"layout": other})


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
        assembly(config, config.scheme()).trainer()


def test_slow_envs_get_more_gradient_steps_from_their_samples_unless_told_otherwise():
    def passes(**options):
        ppo = Learning.of(options).resolved().ppo
        return ppo.epochs, ppo.minibatch

    assert passes() == (2, 1024)
    assert passes(env="mpe/simple_spread-v4") == (6, 128)
    assert passes(env="mpe/simple_spread-v4", ppo={"epochs": 2}) == (2, 128)
