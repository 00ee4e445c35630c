"""The tables of docs/tasks/explore.md: `python -m scripts.explore_results [maps] [teams]`.

Results are kept in runs/explore, so an interrupted call goes on. Options were chosen on seed 0.
"""

import math
import sys
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np

import commzoo
from commzoo import comms
from commzoo.agents.evaluation import UNSEEN, play
from commzoo.comms.network.messaging import Messaging
from commzoo.comms.network.wire import SHORT_HEADER_BYTES
from commzoo.comms.wrappers.fused import FusedWorlds
from commzoo.envs.engine.jit import njit
from commzoo.envs.lidar import BLOCKED, UNKNOWN
from commzoo.envs.maps import PIECE, Maps
from commzoo.envs.policies import RandomPolicy, ScriptedPolicy
from commzoo.jobs.pretrain import pretrain
from commzoo.jobs.setup.setting import Setting
from commzoo.jobs.train import train
from commzoo.jobs.trained import Trained
from commzoo.runs.report.statistics import interquartile_mean
from scripts.kept import kept
from scripts.pages import Table, rewrite

type Array = np.ndarray
KEPT, PAGE, SEEDS, EPISODES = Path("runs/explore"), Path("docs/tasks/explore.md"), (1, 2, 3), 16
LEAST_CHANGES = (1, 4, 8, 12, 16, 24, 32, 48, 64)
SHOWN = (1, 8, 16, 32)
PLAYED = 256  # episodes of each team
MESSAGES = {"codes": {"comms": "explore", "coder": "short"}, "none": {"comms": "none"}}
_PLACE_BITS, _FORM_BITS = 4, 2  # for 16 pieces, and for the four forms of `packed_bits`
_BOX_BITS = math.ceil(2 * math.log2(PIECE * (PIECE + 1) / 2))


class Own(comms.Sender):
    """An agent's own new pieces, and silence if it has none."""

    def choose(self, turn: comms.Turn) -> Array:
        return turn.hops == 0


@njit
def packed_bits(cells: Array) -> int:
    """The bits of a piece [PIECE, PIECE], cropped to the box around its known cells, in the shortest of:

    digits of base 3; a bit for each cell that says if it is known, and one for each known cell; a list of the
    unknown cells, and a bit for each other; and the second, with a list of the blocked cells.
    """
    rows, columns = np.nonzero(cells)
    area = (np.ptp(rows) + 1) * (np.ptp(columns) + 1)
    known, blocked = len(rows), int((cells < 0).sum())
    index = math.ceil(math.log2(area + 1))  # a list is its length, and then each entry
    forms = math.ceil(area * math.log2(3)), area + known, (1 + area - known) * index + known
    return _PLACE_BITS + _FORM_BITS + _BOX_BITS + min(min(forms), area + (1 + blocked) * index)


def _tally(heard: Array, scanned: Array) -> Array:
    """Cells that are right; and all that only teammates have scanned, or that a message claims."""
    team = scanned.max(1, keepdims=True)
    told = np.where(heard > BLOCKED, heard - BLOCKED, UNKNOWN)
    counted = (scanned == UNKNOWN) & ((team != UNKNOWN) | (told != UNKNOWN))
    return np.array([(counted & (told == team)).sum(), counted.sum()])


def measure(folder: Path, seed: int, least_change: int) -> dict[str, float]:
    """Accuracy, and bytes an agent-step, over the steps of scripted episodes that no message changes."""
    scheme, bare = comms.load(folder), commzoo.make_batch("Explore-v0", EPISODES, least_change=least_change)
    task, shape = bare.task, (EPISODES, bare.n_agents, *bare.grids.shape[1:])
    coded = FusedWorlds(bare, scheme, Messaging(rounds=1, send=Own))
    assert task.map_layout
    agents = np.arange(EPISODES * task.n_agents).reshape(EPISODES, -1)
    exact, policy = Maps(task.map_layout, agents.size), ScriptedPolicy(task, seed)
    view, totals, sent_before = bare.reset(UNSEEN + seed), Counter[str](), dict[tuple, Array]()
    playing, tallies = np.ones(EPISODES, bool), np.zeros((2, 2))
    for t in range(task.max_cycles):
        heard = coded.seen(coded.inner.seen(view, t == 0), t == 0)
        (worlds, senders, _), pieces = view.obs["mask"].nonzero(), view.obs["objects"][view.obs["mask"]]
        exact.add_scans(agents.ravel(), view.obs["self"].reshape(agents.size, -1))
        exact.add_pieces(agents[worlds].ravel(), pieces.repeat(task.n_agents, axis=0))
        cells = exact.cells.reshape(shape)[playing]
        scanned = np.where(cells > BLOCKED, UNKNOWN, cells)
        tallies += [_tally(heard.obs["map"][playing], scanned), _tally(cells, scanned)]

        bits = np.zeros((2, *agents.shape))
        for world, sender, piece in zip(worlds, senders, pieces, strict=True):
            whole, key = piece[2:].reshape(PIECE, PIECE), (world, sender, *piece[:2])
            news = whole * (whole != sent_before.get(key, 0))
            bits[:, world, sender] += packed_bits(whole), packed_bits(news)
            sent_before[key] = whole
        lengths = [heard.info["bytes_sent"], *(np.ceil(bits / 8) + SHORT_HEADER_BYTES * (bits > 0))]
        for name, each in zip(("codes", "raw", "differences"), lengths, strict=True):
            totals[name] += int(each[playing].sum())
        totals["steps"] += int(playing.sum()) * task.n_agents

        step = bare.advance(policy(view.obs, np.full(EPISODES, t == 0)))
        view, playing = step.view, playing & ~step.ended
    result = {name: totals[name] / totals["steps"] for name in ("codes", "raw", "differences")}
    return result | dict(zip(("coded", "exact"), (tallies[:, 0] / tallies[:, 1]).tolist(), strict=True))


def curves(folder: Path, seed: int) -> dict[str, Array]:
    """Each figure of `measure` for each of LEAST_CHANGES, and the controls' bytes at the codes' accuracy."""
    points = [kept(folder / f"maps-{n}.json", partial(measure, folder, seed, n)) for n in LEAST_CHANGES]
    found = {name: np.array([point[name] for point in points]) for name in points[0]}
    for name in "raw", "differences":
        found[f"equal {name}"] = np.interp(-found["coded"], -found["exact"], found[name], right=np.nan)
    return found


def maps() -> Table:
    seeds = []
    for seed in SEEDS:
        folder = KEPT / f"scheme-{seed}"  # on a grid, every exact codec sends the same bytes
        options = {"data": "Explore-v0", "codec": "sort-pad", "steps": 50, "seed": seed}
        pretrain(**options, out=folder, resume=folder, progress=False)
        seeds.append(curves(folder, seed))
    table = [["`least_change`", "codes: accuracy", "bytes", "raw: accuracy", "bytes"]]
    table[0] += ["codes' share of raw's bytes at equal accuracy, by seed", "of the differences' bytes"]
    for n in SHOWN:
        at = {name: np.array([each[name][LEAST_CHANGES.index(n)] for each in seeds]) for name in seeds[0]}
        row = [str(n), f"{at['coded'].mean():.1%}", f"{at['codes'].mean():.1f}"]
        row += [f"{at['exact'].mean():.1%}", f"{at['raw'].mean():.1f}"]
        row += [", ".join(f"{share:.0%}" for share in at["codes"] / at["equal raw"])]
        table.append([*row, f"{(at['codes'] / at['equal differences']).mean():.0%}"])
    return table


def _played(team: str, messages: str, seed: int) -> dict[str, float]:
    """Each seed has episodes of its own, which all teams share."""
    setting, first = Setting.of({"env": "Explore-v0", "rounds": 1, **MESSAGES[messages]}), UNSEEN + seed
    with setting.batch(setting.scheme(), PLAYED) as worlds:
        if team == "trained":
            run = KEPT / f"trained-{messages}-{seed}"
            train(env="Explore-v0", **MESSAGES[messages], seed=seed, out=run, resume=run, progress=False)
            episodes = play(Trained(run).team(worlds, first), worlds, first)
        elif team == "scripted":
            episodes = play(ScriptedPolicy(worlds.task, first), worlds, first)
        else:
            episodes = play(RandomPolicy(worlds.action_spaces, first), worlds.bare, first)
    return {"return": float(episodes.returns.mean()), **episodes.figures, **episodes.info}


def teams() -> Table:
    def figures(team: str, messages: str) -> dict[str, Array]:
        runs = [
            kept(KEPT / f"{team}-{messages}-{n}.json", partial(_played, team, messages, n)) for n in SEEDS
        ]
        return {name: np.array([run[name] for run in runs]) for name in runs[0]}

    floor = figures("random", "none")["return"]
    table = [["team", "messages", "score", "by seed", "coverage", "bytes an agent-step"]]
    for team in "scripted", "trained":
        for messages in MESSAGES:
            found = figures(team, messages)
            scores = found["return"] - floor
            row = [team, messages, "{:.3f} ({:.3f} to {:.3f})".format(*interquartile_mean(scores))]
            row += [", ".join(f"{score:.3f}" for score in scores), f"{found['coverage'].mean():.1%}"]
            table.append([*row, f"{found['bytes_sent'].mean():.1f}"])
    return table


if __name__ == "__main__":
    for name in sys.argv[1:] or ("maps", "teams"):
        rewrite(PAGE, {name: {"maps": maps, "teams": teams}[name]()})
