"""Agent-steps a second of training, against BenchMARL on VMAS. `make benchmark-trainers` runs it.

Both sides have 4 agents in 256 worlds, a 128 x 128 actor and another as critic, rollouts of 100 steps,
2 epochs and minibatches of 4,096 agent-steps, and may use all cores. The quickest update counts.
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import commzoo.pyg  # noqa: F401 (BenchMARL imports PyG, which cannot load on torch 2.16 by itself)
from commzoo.jobs.setup.assembly import assembly
from commzoo.jobs.setup.learning import Learning
from scripts.pages import rewrite

AGENTS, WORLDS, ROLLOUT, HIDDEN, EPOCHS, MINIBATCH, UPDATES = 4, 256, 100, 128, 2, 4096, 5


def ours(**options: object) -> list[float]:
    """The moments at which updates ended."""
    ppo = {"rollout": ROLLOUT, "epochs": EPOCHS, "minibatch": MINIBATCH}
    config = Learning(
        env_options={"n_agents": AGENTS}, worlds=WORLDS, hidden=HIDDEN, ppo=ppo, **options
    ).resolved()
    trainer = assembly(config, config.scheme()).trainer()
    return [(trainer.update(), time.perf_counter())[1] for _ in range(UPDATES + 1)]


def benchmarl(central: bool, one_value: bool = True) -> list[float]:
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
    task.config["n_agents"], model.num_cells = AGENTS, [HIDDEN, HIDDEN]
    config.on_policy_n_envs_per_worker, config.on_policy_collected_frames_per_batch = WORLDS, WORLDS * ROLLOUT
    config.on_policy_n_minibatch_iters, config.on_policy_minibatch_size = EPOCHS, MINIBATCH // AGENTS
    config.max_n_iters, config.max_n_frames, config.prefer_continuous_actions = UPDATES + 1, None, False
    config.evaluation, config.render, config.create_json, config.loggers = False, False, False, []
    algorithm = (MappoConfig if central else IppoConfig).get_from_yaml()
    algorithm.share_param_critic = one_value
    with tempfile.TemporaryDirectory() as config.save_folder:
        Experiment(task, algorithm, model, seed=0, config=config, callbacks=[Clock()]).run()
    return moments


def rate(run: Callable[..., list[float]], **options: object) -> float:
    return AGENTS * WORLDS * ROLLOUT / float(np.diff(run(**options)).min())


if __name__ == "__main__":
    peer = [rate(benchmarl, central=central) for central in (False, True)]
    peer.append(rate(benchmarl, central=True, one_value=False))
    rows = {"BenchMARL, no messages": peer}
    for comms in ("none", "pisa-96"):
        for reader in ("latent", "set"):
            rates = [rate(ours, agent=agent, comms=comms, reader=reader) for agent in ("ppo", "mappo")]
            rows[f"`--comms {comms} --reader {reader}`"] = [*rates, rates[1]]
    table = [["", "IPPO", "MAPPO, one critic", "MAPPO, a critic for each agent"]]
    for name, rates in rows.items():
        table.append([name, *(f"{a / 1e3:,.0f}k ({a / b:.1f}x)" for a, b in zip(rates, peer, strict=True))])
    rewrite(Path("docs/speed.md"), {"trainers": table})
