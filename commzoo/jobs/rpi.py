"""Representation policy iteration: sample an env, learn a basis without reward, then a policy on it."""

import hashlib
from collections.abc import Container
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

import gymnasium
import numpy as np

from commzoo.agents.linear import LEARNERS, Learner, LinearPolicy
from commzoo.agents.linear.features import require_few
from commzoo.agents.linear.learner import Discount
from commzoo.envs.mazes.env import MazeEnv
from commzoo.envs.mazes.layout import WALL, Layout
from commzoo.envs.mazes.maze import NAMED
from commzoo.envs.mazes.mdp import Mdp
from commzoo.errors import UsageError, unknown
from commzoo.options import Count, Seed, imported, refuse_code
from commzoo.paths import user_path
from commzoo.pretrain import bases
from commzoo.pretrain.bases.basis import RECORD, VECTORS
from commzoo.pretrain.bases.graph import true_graph
from commzoo.pretrain.bases.method import Dim
from commzoo.pretrain.bases.sampling import MAX_SAMPLES, discrete_spaces
from commzoo.runs.folder import Run
from commzoo.runs.job import Job, Keeping

_EPISODES, _HORIZON = 1000, 200  # for envs that publish no table, and no time limit
_ENOUGH_GOALS, _ENOUGH_SAMPLES = 20, 400_000  # either one ends the default sampling


@dataclass(frozen=True, kw_only=True)
class Config(Keeping):
    maze: str | None = None
    """two_room, obstacles, three_room, four_room_a to four_room_d, a map file, or maps.yaml:name."""
    goal: list[int] | None = None
    """The goal's row and column, from 0 at the top left. It replaces any goals in the maze."""
    env: str | None = None
    """In place of a maze, the id of a Gymnasium env with discrete states and actions."""
    env_options: dict[str, Any] = field(default_factory=dict)
    """The env's options; a maze has `chance` and `max_cycles`."""
    basis: str = "geodesic"
    """A name from `commzoo list`, `module:Name`, or a folder that `--out` wrote."""
    dim: Dim | None = None
    """The size of a state's vector (default: a fifth of the states, from 20 to 100)."""
    basis_options: dict[str, Any] = field(default_factory=dict)
    """The basis's own options, such as p=1 q=4."""
    lookahead: bool = False
    """Describe an action by the vector of the state that it leads to: `dim` weights in all."""
    graph: Literal["sampled", "weighted"] = "sampled"
    """`weighted` builds the basis on a maze's true graph, which a learner would not know."""
    free_walks: Count | None = None
    """Build the basis from this many further walks in the maze without its goals, to serve any task."""
    learner: str = "softmax"
    """softmax, lspi, q-learning, or `module:Name`."""
    learner_options: dict[str, Any] = field(default_factory=dict)
    """The learner's own options, such as ridge=1."""
    discount: Discount | None = None
    """The learner's discount (default: 0.8 in a maze, and 0.99 in any other env)."""
    walks: Count | None = None
    """Random walks to learn from (default: one a state and at least 300, and more while goals are rare)."""
    length: Count = 100
    """The most steps in a walk."""
    seed: Seed = 0
    """Fixes the samples, the basis and the learner."""
    out: Path | None = None
    """A new folder for the basis and the result."""

    def __post_init__(self) -> None:
        if isinstance(self.maze, Path):
            object.__setattr__(self, "maze", str(self.maze))
        super().__post_init__()
        if (self.maze is None) == (self.env is None):
            raise UsageError("give either a maze, such as --maze two_room, or a Gymnasium id with --env")
        if self.goal is not None and self.maze is None:
            raise UsageError("--goal is a cell of a --maze; give an env's own options with --env-options")
        for flag, table, name in (
            ("maze", self.env_options, "layout"),
            ("goal", self.env_options, "goal"),
            ("dim", self.basis_options, "dim"),
            ("discount", self.learner_options, "discount"),
        ):
            if getattr(self, flag) is not None and name in table:
                raise UsageError(f"--{flag} and the option {name}={table[name]} set the same thing; drop one")

    @property
    def basis_is_saved(self) -> bool:
        return self.basis not in bases.BASES and (user_path(self.basis).exists() or "/" in self.basis)

    def refuse_imports(self, typed: Container[str]) -> None:
        basis = None if self.basis_is_saved else self.basis
        refuse_code({"env": self.env, "basis": basis, "learner": self.learner}, typed)

    def resolved(self) -> Self:
        """With the defaults that depend on the env filled in, and a layout's text in place of its file."""
        found: dict[str, Any] = {}
        with closing(self.make_env()) as env:
            states = int(discrete_spaces(env)[0].n)
            if self.discount is None and "discount" not in self.learner_options:
                found["discount"] = 0.8 if isinstance(env.unwrapped, MazeEnv) else 0.99
        fitted = self.basis in bases.BASES or (":" in self.basis and not self.basis_is_saved)
        if fitted and self.dim is None and "dim" not in self.basis_options:
            found["dim"] = min(max(states // 5, 20), 100)
        if self.maze is not None and self.maze not in NAMED:
            found["maze"] = Layout.read(self.maze, goal=self.env_options.get("goal", self.goal)).text
        return replace(self, **found)

    def make_env(self, **changes: Any) -> gymnasium.Env:
        options = self.env_options | changes
        if self.goal is not None:
            options["goal"] = self.goal
        if self.env is None:
            return MazeEnv(self.maze, **options)
        try:
            return gymnasium.make(self.env, **options)
        except UsageError:
            raise
        except Exception as error:  # an env may refuse an option with any kind of error
            raise UsageError(f"cannot make {self.env!r}: {type(error).__name__}: {error}") from error

    def make_learner(self) -> Learner:
        if self.learner not in LEARNERS and ":" not in self.learner:
            raise unknown("learner", self.learner, LEARNERS)
        kind = LEARNERS.get(self.learner) or imported(self.learner, Learner)  # type: ignore[type-abstract]
        return kind.of({"discount": self.discount, "seed": self.seed} | self.learner_options)


def _world(config: Config, env: gymnasium.Env) -> str:
    """What a basis is tied to: a maze's walls, whatever its goals, or else the env's id and options."""
    if not isinstance(env.unwrapped, MazeEnv):
        return " ".join([str(config.env), *(f"{k}={v}" for k, v in sorted(config.env_options.items()))])
    walls = env.unwrapped.maze.cells == WALL
    return f"{len(walls)} x {len(walls[0])} maze {hashlib.sha256(walls.tobytes()).hexdigest()[:8]}"


def _goals_seen(samples: bases.Samples) -> int:
    """Episodes that ended with a reward or, where steps cost something, at no more than a step's cost."""
    usual = np.median(samples.reward)
    return int(np.sum(samples.ends & (samples.reward >= usual if usual < 0 else samples.reward > 0)))


def _task_samples(config: Config, env: gymnasium.Env) -> bases.Samples:
    walks = config.walks or max(300, int(discrete_spaces(env)[0].n))
    while True:
        samples = bases.sample(env, walks, config.length, config.seed)
        enough = _goals_seen(samples) >= _ENOUGH_GOALS or len(samples) >= _ENOUGH_SAMPLES
        walks *= 2
        if config.walks or enough or walks * config.length > MAX_SAMPLES:
            return samples


def _saved_basis(config: Config, env: gymnasium.Env) -> bases.Basis:
    basis, here = bases.load(config.basis), _world(config, env)
    if basis.card.get("world", here) != here:
        raise UsageError(f"{config.basis} is a basis for {basis.card['world']}, not for {here}")
    changed = config.dim not in (None, basis.vectors.shape[-1]) or config.graph == "weighted"
    if changed or config.basis_options or config.free_walks or (config.lookahead and basis.vectors.ndim == 2):
        raise UsageError("a saved basis is frozen: drop dim, basis_options, lookahead, graph and free_walks")
    return basis


def _new_basis(config: Config, env: gymnasium.Env) -> tuple[bases.Basis, bases.Samples]:
    """The basis, and the task's samples."""
    states, actions = (int(space.n) for space in discrete_spaces(env))
    options = {"seed": config.seed, "dim": config.dim} | config.basis_options
    method = bases.method_class(config.basis).of(options)
    method.check(states, actions)
    shared = config.lookahead or getattr(method, "pairs", False)
    require_few(method.width(states) * (1 if shared else actions))
    if config.graph == "weighted" and not method.uses_graph:
        raise UsageError(
            f"{config.basis} is not built from a graph, so the weighted one would change nothing"
        )
    maze = env.unwrapped.maze if isinstance(env.unwrapped, MazeEnv) else None
    if maze is None and (config.free_walks or config.graph == "weighted"):
        raise UsageError("free_walks and the weighted graph need one of commzoo's mazes")
    if config.free_walks:
        # Another seed, or these walks would repeat the task's up to the goal.
        free = config.make_env(reward_free=True)
        explored = bases.sample(free, config.free_walks, config.length, config.seed ^ 2**31)
        samples = _task_samples(config, env)
    else:
        samples = explored = _task_samples(config, env)
    basis = method.fit(explored, true_graph(maze) if maze and config.graph == "weighted" else None)
    basis.card["world"] = _world(config, env)
    return basis.looking_ahead(explored) if config.lookahead else basis, samples


def _basis(config: Config, env: gymnasium.Env, run: Run | None) -> tuple[bases.Basis, bases.Samples]:
    """The basis, and the task's samples. A run's copy of the basis is its checkpoint."""
    if run and (run.path / RECORD).exists():
        return bases.load(run.path), _task_samples(config, env)
    if config.basis_is_saved:
        basis, samples = _saved_basis(config, env), _task_samples(config, env)
    else:
        basis, samples = _new_basis(config, env)
    if run:
        (run.path / VECTORS).unlink(missing_ok=True)  # a kill may have come between the two files
        basis.save(run.path)
    return basis, samples


def _measure(env: gymnasium.Env, policy: LinearPolicy, seed: int) -> dict[str, Any]:
    """Exact expectations where the env has a table of its transitions, else means over fresh episodes."""
    inner: Any = env.unwrapped
    limits = getattr(inner, "max_cycles", None), getattr(env.spec, "max_episode_steps", None)
    horizon = min(filter(None, limits), default=_HORIZON)
    if isinstance(inner, MazeEnv):
        mdp = inner.mdp
    elif hasattr(inner, "P") and hasattr(inner, "initial_state_distrib"):
        mdp = Mdp.from_table(inner.P, inner.initial_state_distrib)
    else:
        played = bases.sample(env, _EPISODES, horizon, seed ^ 2**30, policy)
        return {"mean_return": float(played.reward.sum()) / _EPISODES, "episodes": _EPISODES}
    score = mdp.score(policy.probabilities, horizon)
    return {
        "mean_steps": score.steps,
        "optimal_steps": mdp.least_steps(horizon),
        "success": score.success,
        "mean_return": score.reward,
        "optimal_return": mdp.most_reward(horizon),
        "horizon": horizon,
    }


def rpi(**options: Any) -> dict[str, Any]:
    """How the learned policy does beside the best possible one. With `out`, the basis is kept."""
    job = Job("rpi", Config, options, Config.resolved, inputs=(RECORD, VECTORS))
    if job.result:
        return job.repeat()
    config, learner = job.config, job.config.make_learner()
    with closing(config.make_env()) as env, job.writing(required=config.wandb.mode != "off") as run:
        basis, samples = _basis(config, env, run)
        result = _measure(env, learner.fit(basis.vectors, samples), config.seed)
        # These explain most poor policies: too small a basis, or too few samples.
        result |= {"dim": basis.vectors.shape[-1], "discount": learner.discount}
        result |= {"samples": len(samples), "goals_seen": _goals_seen(samples)}
        if not run:
            return result
        run.cut_metrics(0)
        run.log(result)
        return run.finish(result)
