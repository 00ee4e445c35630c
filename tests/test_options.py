"""Options from a TOML file, flags, or both."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from commzoo import flags
from commzoo.cli import main
from commzoo.errors import UsageError
from commzoo.jobs import report, sweep, train
from commzoo.options import Count, Options, from_file

TEXT = "steps = 2e4\n\n[env-options]\nn_agents = 4\n\n[ppo]\nepochs = 3\nlearning-rate = 1e-3  # é\n"
OPTIONS = {"steps": 20_000, "env_options": {"n_agents": 4}, "ppo": {"epochs": 3, "learning_rate": 0.001}}
EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize("text", [TEXT, "\ufeff" + TEXT.replace("\n", "\r\n"), f"\n\n{TEXT.rstrip()}"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "a.toml").write_bytes(text.encode())
    assert train.Config.of(from_file(tmp_path / "a.toml")) == train.Config.of(OPTIONS)


def test_a_sweep_file_may_come_from_windows(tmp_path, capsys):
    (tmp_path / "a.toml").write_bytes(b"\xef\xbb\xbf[grid]\r\nseed = [\r\n  -1,\r\n]\r\n")
    assert main(["sweep", str(tmp_path / "a.toml"), "--out", str(tmp_path / "out")]) == 1
    assert "seed=-1 failed: seed must be" in capsys.readouterr().err


def test_flags_and_arguments_override_single_entries_of_a_file(tmp_path):
    (path := tmp_path / "a.toml").write_bytes(TEXT.encode())
    words = ["--ppo.epochs", "1", "--config", str(path), "--env-options", "noise=0.1"]
    expected = OPTIONS | {"env_options": {"n_agents": 4, "noise": 0.1}}
    expected["ppo"] = {"epochs": 1, "learning_rate": 0.001}
    assert flags.parse(train.Config, words, "", "") == expected
    assert from_file(path, ppo={"epochs": 1}, env_options={"noise": 0.1}) == expected


def test_a_sweep_takes_its_file_with_or_without_the_flag():
    assert flags.parse(sweep.Config, ["--config", "a.toml"], "", "") == {"file": "a.toml"}
    with pytest.raises(UsageError, match="one TOML file"):
        flags.parse(sweep.Config, ["b.toml", "--config", "a.toml"], "", "")


def test_runs_are_named_without_a_flag_and_stay_text():
    words = ["--animations", "0", "001", "true", "--ignore", "none"]
    assert flags.parse(report.Config, words, "", "") == {
        "runs": ["001", "true"],
        "animations": 0,
        "ignore": ["none"],
    }


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"step = 5", "did you mean 'steps'"),
        (b"[ppo]\nepoch = 5", "did you mean 'epochs'"),
        (b"json = true", "unknown option 'json'"),
        (b'steps = "many"', "steps must be a whole number"),
        (b'steps = "5"', "steps must be a whole number"),
        (b"ppo = 3", "ppo must be a table"),
        (b"\nsteps: 5", "line 2"),
        (b"fine-tune = true\nfine_tune = false", "twice"),
        ("steps = 5".encode("utf-16"), "UTF-8"),
        (b"#" * (2**20 + 1), "limit"),
        (b"device = 'gpu'", "cpu, cuda or cuda:N"),
        (b"device = 'cuda:99'", "there is no cuda:99"),
        (b"wandb.mode = 'ofline'", "did you mean 'offline'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_one_line(tmp_path, capsys, content, cause):
    (tmp_path / "a.toml").write_bytes(content)
    assert main(["train", "--config", str(tmp_path / "a.toml"), "--out", str(tmp_path / "out")]) == 2
    error = capsys.readouterr().err
    assert cause in error and error.count("\n") == 1 and not (tmp_path / "out").exists()


type Sizes = list[Count]


@dataclass(frozen=True, kw_only=True)
class Aliased(Options):
    sizes: Sizes
    limit: Count | None = None


def test_an_option_is_checked_through_its_type_alias():
    assert Aliased.of(flags.parse(Aliased, ["--sizes", "2", "3", "--limit", "4"], "", "")).sizes == [2, 3]
    for wrong in ({"sizes": [1, 0]}, {"sizes": [1], "limit": 0}):
        with pytest.raises(UsageError, match="at least 1"):
            Aliased.of(wrong)


def test_the_examples_are_valid():
    train.Config.of(from_file(EXAMPLES / "train.toml")).resolved()
    config = sweep.Config.of(from_file(EXAMPLES / "sweep.toml"))
    assert len({repr(train.Config.of(each).resolved()) for each in config.runs(config.out).values()}) == 60


@pytest.mark.parametrize(
    ("words", "needless"),
    [
        ("--help", {"torch", "numba", "scipy"}),
        ("rpi --maze two_room --walks 9 --learner lspi --out run", {"torch"}),
    ],
)
def test_a_command_loads_no_slow_library_that_it_can_do_without(tmp_path, words, needless):
    code = "import sys; from commzoo.cli import main; assert not main(); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code, *words.split()], cwd=tmp_path, text=True)
    loaded = set(output.splitlines()[-1].split())
    assert "commzoo.flags" in loaded and not loaded & {*needless, "matplotlib", "ray", "wandb"}


def test_listing_does_without_pyg(monkeypatch):
    monkeypatch.setitem(sys.modules, "commzoo.pyg", None)
    monkeypatch.delitem(sys.modules, "commzoo.pretrain.bases.vgae", raising=False)
    assert main(["list"]) == 0
