"""BenchMARL's MAPPO, through TorchRL, on frozen latents. `make trainers` installs and runs it."""

from collections.abc import Callable
from pathlib import Path

import commzoo.pyg  # first: BenchMARL imports PyG, which cannot load on torch 2.16 by itself

# isort: split
import numpy as np
import tyro
from benchmarl.algorithms import MappoConfig
from benchmarl.environments import PettingZooClass
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.models import MlpConfig
from torchrl.envs import PettingZooWrapper

from commzoo import comms


class CommzooTask(PettingZooClass):
    """`name` is a task id, and `config` holds its options. MAPPO's critic reads `state()`."""

    def get_env_fun(self, num_envs: int, continuous_actions: bool, seed: int, device: str) -> Callable:
        def build() -> PettingZooWrapper:
            env = comms.wrap(commzoo.make(self.name, **self.config), "pisa-96")
            # BenchMARL gives every copy the same `seed`. It has also seeded NumPy, so draw one each.
            return PettingZooWrapper(env, return_state=True, seed=np.random.randint(2**31), device=device)

        return build

    def supports_discrete_actions(self) -> bool:
        return True

    def max_steps(self, env: PettingZooWrapper) -> int:
        return commzoo.make(self.name, **self.config).task.max_cycles


def main(
    env: str = "Forage-v0", iterations: int = 3, seed: int = 0, out: Path = Path("runs/benchmarl")
) -> None:
    out.mkdir(parents=True, exist_ok=True)
    config = ExperimentConfig.get_from_yaml()
    config.max_n_iters, config.save_folder, config.loggers = iterations, str(out), ["csv"]
    config.on_policy_n_envs_per_worker, config.on_policy_collected_frames_per_batch = 2, 600
    config.on_policy_n_minibatch_iters, config.on_policy_minibatch_size = 4, 200
    config.max_n_frames, config.evaluation_episodes, config.render = None, 2, False
    experiment = Experiment(
        task=CommzooTask(env, {}),
        algorithm_config=MappoConfig.get_from_yaml(),
        model_config=MlpConfig.get_from_yaml(),
        seed=seed,
        config=config,
    )
    experiment.run()
    print(
        f"{experiment.total_frames} steps; an agent's return in the last batch: {experiment.mean_return:.2f}"
    )


if __name__ == "__main__":
    tyro.cli(main)
