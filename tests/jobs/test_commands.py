"""The commands, as a user types them."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import commzoo
from commzoo import comms, storage
from commzoo.agents.evaluation import play
from commzoo.cli import COMMANDS, main
from commzoo.jobs.evaluate import evaluate
from commzoo.jobs.setup.setting import Setting
from commzoo.jobs.train import train
from commzoo.jobs.trained import Trained
from commzoo.runs.folder import Run

SMALL = ["--steps", "4e3", "--worlds", "8", "--env-options", "max_cycles=10", "n_agents=4"]


def answer(capsys, *words):
    assert main([*map(str, words), "--json"]) == 0, capsys.readouterr().err
    return json.loads(capsys.readouterr().out)


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "first"
    assert main(["train", *SMALL, "--memory", "2", "--out", str(folder)]) == 0
    return folder


def test_the_demo_pretrains_trains_both_teams_and_draws_them(tmp_path, capsys):
    result = answer(capsys, "demo", "--steps", 1, "--pretraining-steps", 200, "--out", tmp_path)
    assert result["things recognised by the code"] > 0.7
    assert result["return, scripted, told identities"] > 10 * result["return, random"] > 0
    assert files(tmp_path / "pretrained-code" / "scheme").items() <= files(tmp_path / "scheme").items()
    assert comms.load(tmp_path / "shrunken-pixels" / "scheme").perception.name == "pixels"
    with Image.open(tmp_path / "teams.gif") as film, Image.open(tmp_path / "curves.png") as curves:
        assert film.n_frames == 61 and np.asarray(curves).std() > 0


@pytest.mark.parametrize("reader", ["set", "latent"])
def test_a_scheme_is_bit_identical_after_learning(tmp_path, monkeypatch, reader):
    scheme = comms.load("pisa-96")
    before = storage.checksum(scheme.state_dict())
    monkeypatch.setattr(Setting, "scheme", lambda self, seed=0: scheme)
    train(out=tmp_path, reader=reader, steps=3000, worlds=4, progress=False)
    assert storage.checksum(scheme.state_dict()) == before


def test_the_same_seed_gives_the_same_run(run, tmp_path):
    for name, seed in (("same", "0"), ("other", "1")):
        assert main(["train", *SMALL, "--memory", "2", "--seed", seed, "--out", str(tmp_path / name)]) == 0
    policies = [
        (folder / "policy.safetensors").read_bytes()
        for folder in (run, tmp_path / "same", tmp_path / "other")
    ]
    assert policies[0] == policies[1] != policies[2]
    assert Run(run, "train").metrics() == Run(tmp_path / "same", "train").metrics()
    assert Run(run, "train").metrics()[-1]["bytes_sent"] > 3 * 390


def test_a_moved_run_evaluates_alike_in_a_fresh_process(run, tmp_path):
    moved = shutil.copytree(run, tmp_path / "moved")
    command = [sys.executable, "-m", "commzoo", "eval", moved, "--json", "--episodes", "64"]
    printed = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert printed == pytest.approx(evaluate(run, episodes=64))
    assert printed["scripted_return"] > printed["random_return"] and printed["mean_length"] == 10


def test_the_normaliser_is_saved_and_evaluation_leaves_it_alone(run):
    trained = Trained(run)
    worlds = trained.batch(4)
    team = trained.team(worlds, seed=0)
    before = storage.checksum(team.weights.state_dict())
    play(team, worlds, seed=0)
    assert team.actors[0].reader.normaliser.seen == 4096 + 32  # and the first observations
    assert storage.checksum(team.weights.state_dict()) == before


def test_a_trained_team_plays_beside_a_users_agent(run):
    trained = Trained(run)
    worlds = trained.batch(1)
    env = commzoo.as_single(worlds, teammates=trained.team(worlds))

    def places(seed):
        env.reset(seed=seed)
        for _ in range(5):
            env.step(0)
        return worlds.world().agents.copy()

    first = places(0)
    assert np.array_equal(first, places(0)) and not first[0, 2:4].any() and first[1:, 2:4].any()


def test_eval_changes_only_the_parts_of_the_setting_that_it_is_given(run, capsys):
    result = answer(
        capsys,
        "eval",
        run,
        "--episodes",
        8,
        "--rounds",
        1,
        "--channel.budget",
        99,
        "--env-options",
        "n_agents=9",
    )
    assert 0 < result["bytes_sent"] <= 99 and result["mean_length"] == 10
    assert answer(capsys, "eval", run, "--episodes", 8, "--comms", "none")["bytes_sent"] == 0


def test_render_draws_a_trained_and_a_scripted_team(run, tmp_path, capsys):
    for words in ([run], ["--env", "Forage-v0", "--env-options", "max_cycles=10"]):
        assert answer(capsys, "render", *words, "--out", tmp_path / "new" / "a.gif")["frames"] == 11
        with Image.open(tmp_path / "new" / "a.gif") as film:
            assert film.n_frames == 11 and len(film.convert("RGB").getcolors()) > 20


def test_a_third_party_env_is_learned_only_with_messages(tmp_path, capsys):
    env, scores = ["--env", "third_party:Whisper"], {}
    answer(
        capsys, "pretrain", "--data", env[1], "--codec", "pca", "--steps", 200, "--out", tmp_path / "scheme"
    )
    for rounds in (0, 1):
        out, budget = tmp_path / str(rounds), ["--steps", 15_000, "--ppo.rollout", 4, "--ppo.minibatch", 64]
        answer(
            capsys, "train", *env, *budget, "--comms", tmp_path / "scheme", "--rounds", rounds, "--out", out
        )
        scores[rounds] = answer(capsys, "eval", out, *env)["score"]
    assert abs(scores[0]) < 0.15 and scores[1] > 0.55  # always right would score 2/3
    assert main(["eval", str(out)]) == 2 and "add --env third_party:Whisper" in capsys.readouterr().err


def test_a_control_gets_the_capacity_of_the_scheme_that_it_is_compared_with():
    setting = Setting(comms="ideal", compared_with="pisa-384", env_options={"n_objects": 60})
    assert setting.batch(setting.scheme(), 1).reset(seed=0).obs["mask"].sum(-1).min() > 16


def test_a_team_trains_on_a_users_own_codec(tmp_path, capsys):
    codec, scheme, out = ["--codec", "third_party:OwnCodec"], tmp_path / "scheme", tmp_path / "run"
    answer(capsys, "pretrain", *codec, "--steps", 150, "--out", scheme)
    answer(capsys, "train", *SMALL, *codec, "--comms", scheme, "--out", out)
    assert answer(capsys, "eval", out, *codec, "--episodes", 2)["bytes_sent"] == 3 * (6 + 4 * 97)
    assert main(["eval", str(out)]) == 2 and "add --codec" in capsys.readouterr().err


def test_numpy_numbers_serve_as_options(tmp_path):
    train(out=tmp_path, steps=np.int32(10), worlds=1, env_options={"n_agents": np.int64(2)}, progress=False)
    assert Run(tmp_path, "train").config["env_options"]["n_agents"] == 2


def test_list_names_what_ships(capsys):
    listed = answer(capsys, "list")
    assert "Forage-v0" in listed["tasks"] and list(listed["schemes"]) == comms.shipped()


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_explains_itself(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert "--json" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("trian", "did you mean 'train'"),
        ("train --out OUT --env Forrage-v0", "did you mean 'Forage-v0'"),
        ("train --out OUT --env nowhere:Task", "cannot import"),
        ("train --out OUT --env mpe/simple_sprea-v4", "did you mean 'mpe/simple_spread-v4'"),
        ("train --out OUT --env mpe/simple_spread-v4 --env-options M=2", "cannot make"),
        ("train --out OUT --comms idael", "did you mean 'ideal'"),
        ("train --out OUT --reader sets", "did you mean 'set'"),
        ("train --out OUT --agent dqn", "unknown agent"),
        ("train --out OUT --step 5", "did you mean '--steps'"),
        ("train --out OUT --steps 0", "steps must be at least 1"),
        ("train --out OUT --steps many", "steps must be a whole number"),
        ("train --out OUT --seed -1", "seed must be"),
        ("train --out OUT --ppo.discount nan", "discount must be finite"),
        ("train --out OUT --worlds 1e9", "at most"),
        ("train --out OUT --channel.budget 4", "budget is too small"),
        ("train --out OUT --env-options n_agent=3", "did you mean 'n_agents'"),
        ("train --out OUT --env-options n_agents", "NAME=VALUE"),
        ("train", "'out' is required"),
        ("pretrain --out OUT --latent 1", "latent must be"),
        ("pretrain --out OUT --data missing.npy", "cannot read"),
        ("pretrain --out OUT --data gausian", "did you mean 'gaussian'"),
        ("pretrain --out OUT --noise 1 2", "noise must be 1 or 6"),
        ("pretrain --out OUT --env-options n_agents=2", "need an env"),
        ("train --out OUT --env mpe/simple_spread-v4 --env-options local_ratio=5", "cannot make"),
        ("eval OUT", "holds no run"),
        ("render --follow 8", "follow must be"),
        ("render --out OUT", ".gif"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing_behind(tmp_path, capsys, line, cause):
    assert main(line.replace("OUT", str(tmp_path / "out")).split()) == 2
    out, error = capsys.readouterr()
    assert not out and error.count("\n") == 1 and cause in error
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("command", ["train", "pretrain", "demo"])
def test_a_folder_that_holds_a_run_is_never_overwritten(run, capsys, command):
    before = files(run)
    assert main([command, "--out", str(run)]) == 2 and "nothing was overwritten" in capsys.readouterr().err
    assert files(run) == before
