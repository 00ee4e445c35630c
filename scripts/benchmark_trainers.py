"""Agent-steps a second of training, against JaxMARL and BenchMARL. `make benchmark-trainers` runs it.

All sides have the same sizes, and may use all cores. They take turns, and each one's median update counts.
"""

import json
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import tyro

import commzoo.pyg  # noqa: F401 (BenchMARL imports PyG, which cannot load on torch 2.16 by itself)
from commzoo.agents.models.readers import Inputs, PlainReader, Senses
from commzoo.comms.frame import in_own_frame
from commzoo.jobs.setup.assembly import assembly
from commzoo.jobs.setup.learning import Learning
from scripts.pages import rewrite

UPDATES = 3  # in each turn, after one that warms up


class Sizes(NamedTuple):
    agents: int
    worlds: int
    rollout: int
    hidden: int
    epochs: int
    minibatch: int


SIZES = {"the tuned sizes": Sizes(4, 256, 100, 128, 2, 4096), "other sizes": Sizes(7, 90, 50, 96, 3, 1500)}


class FlatReader(PlainReader):
    """As many numbers as simple_spread observes, six for each agent: `self`, then the first objects."""

    agents: int

    def __init__(self, senses: Senses) -> None:
        super().__init__(6 * self.agents)
        self.frame = senses.sensor.frame

    def prepare(self, obs: Mapping[str, np.ndarray]) -> Inputs:
        first = (np.ascontiguousarray(obs[key][:, : self.agents]) for key in ("objects", "mask"))
        objects = in_own_frame(self.frame, obs["self"], *first)[0].reshape(len(obs["self"]), -1)
        return (torch.from_numpy(np.hstack([obs["self"], objects[:, : self.size - obs["self"].shape[1]]])),)


def ours(sizes: Sizes, env: str = "Forage-v0", **options: object) -> list[float]:
    """The moments at which updates ended."""
    FlatReader.agents = sizes.agents
    env_options = {"n_agents": sizes.agents} | ({"continuous_actions": False} if "vmas" in env else {})
    ppo = {"rollout": sizes.rollout, "epochs": sizes.epochs, "minibatch": sizes.minibatch}
    config = Learning(
        env=env, env_options=env_options, worlds=sizes.worlds, hidden=sizes.hidden, ppo=ppo, **options
    ).resolved()
    trainer = assembly(config, config.scheme()).trainer()
    return [(trainer.update(), time.perf_counter())[1] for _ in range(UPDATES + 1)]


def jaxmarl(sizes: Sizes, python: Path) -> list[float]:
    """JAX pins other versions of some libraries, so it has a `python` of its own."""
    settings = json.dumps(sizes._asdict() | {"updates": UPDATES + 1})
    printed = subprocess.check_output([python, Path(__file__).with_name("jaxmarl_ppo.py"), settings])
    return json.loads(printed.splitlines()[-1])["moments"]


def benchmarl(sizes: Sizes, central: bool) -> list[float]:
    from benchmarl.algorithms import IppoConfig, MappoConfig
    from benchmarl.environments import VmasTask
    from benchmarl.experiment import Callback, Experiment, ExperimentConfig
    from benchmarl.models import MlpConfig

    class Clock(Callback):
        def on_train_end(self, *_: object) -> None:
            moments.append(time.perf_counter())

        def __reduce__(self) -> tuple:  # BenchMARL pickles its callbacks beside the config
            return Callback, ()

    moments: list[float] = []
    config, model = ExperimentConfig.get_from_yaml(), MlpConfig.get_from_yaml()
    task = VmasTask.SIMPLE_SPREAD.get_from_yaml()
    task.config["n_agents"], model.num_cells = sizes.agents, [sizes.hidden, sizes.hidden]
    config.on_policy_n_envs_per_worker, config.on_policy_collected_frames_per_batch = (
        sizes.worlds,
        sizes.worlds * sizes.rollout,
    )
    config.on_policy_n_minibatch_iters, config.on_policy_minibatch_size = (
        sizes.epochs,
        sizes.minibatch // sizes.agents,
    )
    config.max_n_iters, config.max_n_frames, config.prefer_continuous_actions = UPDATES + 1, None, False
    config.evaluation, config.render, config.create_json, config.loggers = False, False, False, []
    algorithm = (MappoConfig if central else IppoConfig).get_from_yaml()
    with tempfile.TemporaryDirectory() as config.save_folder:
        Experiment(task, algorithm, model, seed=0, config=config, callbacks=[Clock()]).run()
    return moments


def main(turns: int = 3, jax_python: Path = Path(".venv-peers/bin/python")) -> None:
    rows: dict[str, tuple[Callable[[Sizes], list[float]], list[str]]] = {
        "JaxMARL": (partial(jaxmarl, python=jax_python), []),
        "BenchMARL's IPPO": (partial(benchmarl, central=False), []),
        "BenchMARL's MAPPO": (partial(benchmarl, central=True), []),
    }
    independent = ["JaxMARL", "BenchMARL's IPPO"]
    rows |= {
        "IPPO, equal networks": (partial(ours, comms="none", reader=f"{__name__}:FlatReader"), independent),
        "IPPO, the set reader": (partial(ours, comms="none"), independent),
        "IPPO, 3 rounds of `pisa-96`": (partial(ours, comms="pisa-96"), independent),
        "MAPPO, the set reader": (partial(ours, comms="none", agent="mappo"), ["BenchMARL's MAPPO"]),
        "IPPO on `vmas/simple_spread`": (
            partial(ours, env="vmas/simple_spread", comms="none"),
            independent[1:],
        ),
    }
    rates = defaultdict[tuple[str, Sizes], list[float]](list)
    for _ in range(turns):
        for sizes in SIZES.values():
            for name, (run, _) in rows.items():
                rates[name, sizes] += [*sizes.agents * sizes.worlds * sizes.rollout / np.diff(run(sizes))]

    def cell(name: str, sizes: Sizes) -> str:
        own = np.median(rates[name, sizes])
        ratios = [f"{own / np.median(rates[peer, sizes]):.2f}x {peer}" for peer in rows[name][1]]
        return ", ".join([f"{own / 1e3:,.0f}k", *ratios])

    table = [["", *SIZES], *([name, *(cell(name, sizes) for sizes in SIZES.values())] for name in rows)]
    rewrite(Path("docs/speed.md"), {"trainers": table})


if __name__ == "__main__":
    tyro.cli(main)
