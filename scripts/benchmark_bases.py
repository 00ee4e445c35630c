"""node2vec against PecanPy with gensim, and bases on a maze of 50,000 states. See `make benchmark-bases`."""

import json
import os
import resource
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tyro
from scipy import sparse

from commzoo.agents.linear import Lspi, SoftmaxIteration
from commzoo.envs.grids.generators import build_rooms
from commzoo.envs.grids.layout import GOAL, SYMBOLS
from commzoo.envs.mazes.env import MazeEnv
from commzoo.envs.mazes.samples import Samples
from commzoo.envs.rng import streams
from commzoo.pretrain import bases
from commzoo.pretrain.bases.node2vec import Node2Vec

KEPT = Path("runs/benchmark-bases")


@dataclass(frozen=True, kw_only=True)
class Peer(Node2Vec):
    """The same options, graph and scaling, with the work done in the peer's venv."""

    threads: int = 1

    def embed(self, graph: sparse.csr_array, samples: Samples) -> np.ndarray:
        edges, vectors = KEPT / "edges.tsv", KEPT / "vectors.npy"
        np.savetxt(edges, np.transpose(sparse.triu(graph).coords), "%d", "\t")
        command = [".venv-pecanpy/bin/python", Path(__file__).with_name("pecanpy_peer.py"), edges, vectors]
        limits = {"NUMBA_NUM_THREADS": str(self.threads), "OPENBLAS_NUM_THREADS": "1"}
        seconds = subprocess.check_output([*command, json.dumps(self.as_dict())], env=os.environ | limits)
        parts = json.loads(seconds)
        print(
            f"PecanPy, {self.threads} threads: walks {parts['walks']:.2f} s, gensim {parts['training']:.2f} s"
        )
        return np.load(vectors)


def _samples(env: MazeEnv, seed: int) -> Samples:
    return bases.sample(env, max(300, len(env.maze.places)), 100, seed)


def speed(
    seeds: tuple[int, ...] = (0, 1, 2), threads: int = 1, maze: str = "three_room", dim: int = 100
) -> None:
    """Time both, and keep their bases for `policies`. `threads` is the peer's: commzoo always uses one."""
    KEPT.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        samples = _samples(MazeEnv(maze), seed)
        Node2Vec(dim=dim, walks=1, length=2).fit(samples)  # compiles
        start = time.perf_counter()
        ours = Node2Vec(dim=dim, seed=seed).fit(samples)
        print(f"seed {seed}\ncommzoo, 1 thread: {time.perf_counter() - start:.2f} s")
        theirs = Peer(dim=dim, seed=seed, threads=threads).fit(samples)
        np.savez(KEPT / f"{maze}-{dim}-{seed}.npz", commzoo=ours.vectors, PecanPy=theirs.vectors)


def policies() -> None:
    """Mean steps of the policy learned on each basis that `speed` kept."""
    for path in sorted(KEPT.glob("*.npz")):
        maze, _, seed = path.stem.split("-")
        env = MazeEnv(maze)
        samples = _samples(env, int(seed))
        for name, vectors in np.load(path).items():
            for learner in (SoftmaxIteration(), Lspi()):
                steps = env.mdp.score(learner.fit(vectors, samples).probabilities, env.max_cycles).steps
                print(f"{path.stem} {name} {type(learner).__name__}: {steps:.2f} steps", flush=True)


def scale(names: tuple[str, ...] = ("state2vec", "geodesic", "pvf", "node2vec"), dim: int = 100) -> None:
    """CPU seconds for each basis on 15 x 15 rooms, and the whole process's peak memory so far."""
    grid = np.zeros((15 * 16 + 1,) * 2, np.uint8)
    build_rooms(grid, streams(0, 1)[0], 15)
    grid[1, 1] = GOAL
    env = MazeEnv("\n".join("".join(SYMBOLS[cell] for cell in row) for row in grid))
    samples = _samples(env, 0)
    print(f"{samples.shape[0]:,} states, {len(samples):,} samples")
    for name in names:
        start = time.process_time()
        bases.fit(
            name, samples, dim=dim, **({"walks": 4} if name == "node2vec" else {})
        )  # 5 is past its limit
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9  # Linux counts KiB
        print(f"{name}: {time.process_time() - start:.0f} s, peak {peak:.2f} GB", flush=True)


if __name__ == "__main__":
    tyro.extras.subcommand_cli_from_dict({"speed": speed, "policies": policies, "scale": scale})
