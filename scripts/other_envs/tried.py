"""Real envs through every command, with their own defaults."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from commzoo import comms
from commzoo.envs.policies import RandomPolicy
from commzoo.jobs.evaluate import evaluate
from commzoo.jobs.pretrain import pretrain
from commzoo.jobs.render import render
from commzoo.jobs.setup.lookup import find_env
from commzoo.jobs.train import train
from scripts.pages import Table

ENVS = (
    "sisl/pursuit-v6",
    "classic/rps-v2",
    "butterfly/knights_archers_zombies-v11",
    "classic/tictactoe-v3",
    "classic/connect_four-v3",
    "mpe/simple_spread-v4",
    "mpe/simple_world_comm-v3",
    "vmas/discovery",
    "vmas/balance",
    "vmas/simple_tag",
    "lbforaging:Foraging-8x8-2p-2f-v3",
    "lbforaging:Foraging-2s-10x10-3p-3f-v3",
    "rware:rware-tiny-2ag-v2",
)


def _line(name: str, folder: Path) -> list[str]:
    scheme, run = folder / "scheme", folder / "run"
    pretrain(data=name, codec="pca", steps=50, perception={"encoder": "none"}, out=scheme, progress=False)
    with find_env(name, {}).batch(1) as bare:
        view, wrapped = bare.reset(0), comms.wrap(bare, scheme)
        wrapped.reset(0)
        wrapped.step(RandomPolicy(bare.action_spaces, 0)(view.obs, np.ones(1, bool)))
    train(env=name, comms=str(scheme), steps=1, worlds=4, out=run, progress=False)
    figures, film = evaluate(run, episodes=2, progress=False), render(run, progress=False)
    with Image.open(film["out"]) as picture:
        drawn = f"{film['frames']} frames" if np.ptp(np.array(picture.convert("L"))[30:]) else "blank"
    actions = ", ".join(sorted({type(space).__name__ for space in bare.action_spaces}))
    sizes = (bare.n_agents, len(bare.groups), bare.sensor.width)
    return [f"`{name}`", *map(str, sizes), actions, f"{figures['bytes_sent']:,.0f}", drawn]


def tried() -> Table:
    table = [["env", "agents", "policies", "object width", "actions", "bytes an agent-step", "drawn"]]
    for name in ENVS:
        with TemporaryDirectory() as folder:
            table.append(_line(name, Path(folder)))
        print(table[-1], flush=True)
    return table
