"""Files that an earlier commzoo wrote must go on opening, and meaning the same."""

import json
import shutil
from pathlib import Path

import pytest
from fixtures.make import NODES

from commzoo import comms
from commzoo.comms.network.teams import Network
from commzoo.envs.engine.batch import Batch
from commzoo.errors import UsageError
from commzoo.jobs.evaluate import evaluate
from commzoo.jobs.pretrain import pretrain
from commzoo.jobs.report import report
from commzoo.jobs.rpi import rpi
from commzoo.jobs.train import train
from commzoo.pretrain import bases
from commzoo.runs.folder import Run

STORED = Path(__file__).parent / "fixtures" / "version-1"
# A file of each kind, and a call that needs it.
READERS = {
    "ppo/run.json": lambda: Run("ppo"),
    "ppo/result.json": lambda: train(resume="ppo"),
    "ppo/evaluation.json": lambda: report("ppo", progress=False),
    "ppo/policy.safetensors": lambda: evaluate("ppo", episodes=2, progress=False),
    "ppo-stopped/checkpoint.safetensors": lambda: train(resume="ppo-stopped", progress=False),
    "hierarchy/skills.json": lambda: evaluate("hierarchy", episodes=2, progress=False),
    "hierarchy/skills.safetensors": lambda: evaluate("hierarchy", episodes=2, progress=False),
    "scheme/scheme.json": lambda: comms.load("scheme"),
    "scheme/scheme.safetensors": lambda: comms.load("scheme"),
    "basis/basis.json": lambda: bases.load("basis"),
    "basis/basis.safetensors": lambda: bases.load("basis"),
}


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "copy"))


@pytest.fixture
def streams_carry_on(monkeypatch):
    """When these runs were made, an episode drew on from where the last one stopped."""
    restart, clear = Batch.restart, Network.clear

    def restart_batch(batch, step):
        batch.next_rngs[:] = batch.rngs
        return restart(batch, step)

    def clear_network(network, rows):
        before = network.streams.copy(), network.ticks.copy()
        clear(network, rows)
        network.streams, network.ticks = before

    monkeypatch.setattr(Batch, "restart", restart_batch)
    monkeypatch.setattr(Network, "clear", clear_network)


@pytest.mark.usefixtures("streams_carry_on")
@pytest.mark.parametrize(("job", "name"), [(pretrain, "scheme"), (train, "ppo"), (train, "hierarchy")])
def test_a_stored_run_resumes_as_its_unbroken_twin_went_on(job, name):
    whole, stopped = Run(name), Run(f"{name}-stopped")
    settled = stopped.settled_lines()
    assert 0 < settled < len(whole.metrics())
    assert job(resume=stopped.path, progress=False).keys() >= whole.result().keys()
    lines, twins = stopped.metrics(), whole.metrics()
    assert [line.get("steps") for line in lines] == [line.get("steps") for line in twins]
    # The first update shows that weights, optimisers and worlds are whole. A team's later ones may differ.
    for line, twin in list(zip(lines, twins, strict=True))[: settled + 1 if job is train else None]:
        twin.pop("value_loss", None)  # version 1 did not bound the value of a final observation
        assert {name: line[name] for name in twin} == pytest.approx(twin, abs=1e-3)


@pytest.mark.parametrize("name", ["ppo", "hierarchy"])
def test_a_stored_team_plays_as_it_did(name):
    kept = json.loads(Path(name, "evaluation.json").read_bytes())
    del kept["format"], kept["version"]
    found = evaluate(name, episodes=kept["episodes"], progress=False)
    assert {figure: found[figure] for figure in kept} == pytest.approx(kept)
    (scores,) = report(name, animations=0, progress=False)["scores"].values()
    assert scores == {"scheme": kept["score"]}


def test_a_stored_basis_gives_the_policy_that_it_gave():
    run = Run("basis")
    assert bases.load("basis").vectors.shape == (7, 7)
    again, [stored] = rpi(maze=run.config["maze"], basis="basis"), run.metrics()
    assert {name: again[name] for name in stored} == pytest.approx(stored)
    assert rpi(resume="basis") == run.metrics()[0] | {"out": "basis"}


@pytest.mark.parametrize("name", NODES)
def test_a_message_of_the_first_version_is_refused(name):
    node = comms.Node(comms.load("scheme"), 1, **NODES[name])
    with pytest.raises(UsageError, match="another version"):
        node.receive(Path(name).read_bytes())


@pytest.mark.parametrize("name", READERS)
def test_a_newer_or_a_cut_file_is_refused_by_its_name(name):
    content = Path(name).read_bytes()
    newer = content.replace(b'"version": 1', b'"version": 9').replace(rb"\"version\": 1", rb"\"version\": 9")
    for changed, cause in ((newer, "has format version 9"), (content[:-5], "is damaged")):
        Path(name).write_bytes(changed)
        with pytest.raises(UsageError, match=f"{Path(name).name} {cause}"):
            READERS[name]()
