"""Representation policy iteration: sample an env, learn a basis without reward, then a policy on it."""

import hashlib
from collections.abc import Container, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import gymnasium

from commzoo.agents.linear import LEARNERS, Learner, LinearPolicy
from commzoo.agents.linear.features import require_few
from commzoo.agents.linear.learner import Discount
from commzoo.envs.grids.layout import WALL, as_text
from commzoo.envs.mazes.env import MazeEnv
from commzoo.envs.mazes.maze import NAMED
from commzoo.errors import UsageError, unknown
from commzoo.jobs import rpi_defaults
from commzoo.jobs.rpi_score import horizon_of, measure
from commzoo.options import Count, Seed, imported, refuse_code
from commzoo.paths import user_path
from commzoo.pretrain import bases
from commzoo.pretrain.bases.basis import RECORD, VECTORS
from commzoo.pretrain.bases.graph import true_graph
from commzoo.pretrain.bases.method import Dim
from commzoo.pretrain.bases.sampling import discrete_spaces
from commzoo.runs.folder import Run
from commzoo.runs.job import Job, Keeping

_MOST_PLAIN_WEIGHTS = 1000  # beyond these, lookahead is the only form that is tried unasked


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
    """The size of a state's vector (default: doubled until the policy does well on the samples)."""
    basis_options: dict[str, Any] = field(default_factory=dict)
    """The basis's own options, such as p=1 q=4."""
    lookahead: bool | None = None
    """Describe an action by the vector of the state that it leads to (default: tried, without --dim)."""
    graph: Literal["sampled", "weighted"] = "sampled"
    """`weighted` builds the basis on a maze's true graph, which a learner would not know."""
    free_walks: Count | None = None
    """Build the basis from this many further walks in the maze without its goals, to serve any task."""
    learner: str = "softmax"
    """softmax, lspi, q-learning, or `module:Name`."""
    learner_options: dict[str, Any] = field(default_factory=dict)
    """The learner's own options, such as ridge=1."""
    discount: Discount | None = None
    """The learner's discount (default: the lowest, from 0.8, that gives the best plan on the samples)."""
    walks: Count | None = None
    """Random walks to learn from (default: one a state, at least 300, and more until they lead to goals)."""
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

    @property
    def dim_is_given(self) -> bool:
        return self.dim is not None or "dim" in self.basis_options

    @property
    def may_look_ahead(self) -> bool:
        """Whether the samples decide on lookahead."""
        return self.lookahead is None and not self.dim_is_given

    def refuse_imports(self, typed: Container[str]) -> None:
        basis = None if self.basis_is_saved else self.basis
        refuse_code({"env": self.env, "basis": basis, "learner": self.learner}, typed)

    def resolved(self) -> Self:
        """With a layout's text in place of its file. What the samples decide is in the result."""
        with closing(self.make_env()) as env:
            discrete_spaces(env)
            inner = env.unwrapped
        if self.maze is not None and self.maze not in NAMED and isinstance(inner, MazeEnv):
            return replace(self, maze=as_text(inner.maze.cells))
        return self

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
        return kind.of({"seed": self.seed} | self.given_to_learner)

    @property
    def given_to_learner(self) -> dict[str, Any]:
        return self.learner_options | ({} if self.discount is None else {"discount": self.discount})


def _world(config: Config, env: gymnasium.Env) -> str:
    """What a basis is tied to: a maze's walls, whatever its goals, or else the env's id and options."""
    if not isinstance(env.unwrapped, MazeEnv):
        return " ".join([str(config.env), *(f"{k}={v}" for k, v in sorted(config.env_options.items()))])
    walls = env.unwrapped.maze.cells == WALL
    return f"{len(walls)} x {len(walls[0])} maze {hashlib.sha256(walls.tobytes()).hexdigest()[:8]}"


def _task_samples(config: Config, env: gymnasium.Env) -> bases.Samples:
    if config.walks:
        return bases.sample(env, config.walks, config.length, config.seed)
    return rpi_defaults.enough_samples(env, config.length, config.seed)


def _saved_basis(config: Config, env: gymnasium.Env) -> bases.Basis:
    basis, here = bases.load(config.basis), _world(config, env)
    if basis.card.get("world", here) != here:
        raise UsageError(f"{config.basis} is a basis for {basis.card['world']}, not for {here}")
    changed = config.dim not in (None, basis.vectors.shape[-1]) or config.graph == "weighted"
    if changed or config.basis_options or config.free_walks or (config.lookahead and basis.vectors.ndim == 2):
        raise UsageError("a saved basis is frozen: drop dim, basis_options, lookahead, graph and free_walks")
    return basis


def _weights(method: bases.Method, env: gymnasium.Env, lookahead: bool | None) -> int:
    """The number of weights that a learner needs for this method's basis."""
    states, actions = (int(space.n) for space in discrete_spaces(env))
    return method.width(states) * (1 if lookahead or getattr(method, "pairs", False) else actions)


def _methods(config: Config, env: gymnasium.Env) -> list[bases.Method]:
    """The basis's method at each size that may be tried. Refuses what cannot work, before any sampling."""
    states, actions = (int(space.n) for space in discrete_spaces(env))
    kind, by_width = bases.method_class(config.basis), dict[int, bases.Method]()
    for dim in [config.dim] if config.dim else rpi_defaults.dims(states):
        method = kind.of({"seed": config.seed, "dim": dim} | config.basis_options)
        try:
            method.check(states, actions)
            require_few(_weights(method, env, config.lookahead or (config.may_look_ahead and bool(by_width))))
        except UsageError:
            if not by_width:
                raise
            break
        by_width.setdefault(method.width(states), method)
    if config.graph == "weighted" and not kind.uses_graph:
        raise UsageError(
            f"{config.basis} is not built from a graph, so the weighted one would change nothing"
        )
    if (config.free_walks or config.graph == "weighted") and not isinstance(env.unwrapped, MazeEnv):
        raise UsageError("free_walks and the weighted graph need one of commzoo's mazes")
    return list(by_width.values())


def _candidates(
    config: Config, env: gymnasium.Env, methods: list[bases.Method], samples: bases.Samples
) -> Iterator[list[bases.Basis]]:
    """Each method's basis, without and with lookahead as the options allow. They are fitted on demand."""
    explored, inner = samples, env.unwrapped
    if config.free_walks:
        # Another seed, or these walks would repeat the task's up to the goal.
        free = config.make_env(reward_free=True)
        explored = bases.sample(free, config.free_walks, config.length, config.seed ^ 2**31)
    graph = true_graph(inner.maze) if config.graph == "weighted" and isinstance(inner, MazeEnv) else None
    for method in methods:
        basis = method.fit(explored, graph)
        basis.card["world"] = _world(config, env)
        states, dim = len(basis.vectors), basis.vectors.shape[-1]
        if config.lookahead:
            yield [basis.looking_ahead(explored)]
        elif not config.may_look_ahead or basis.vectors.ndim == 3:
            yield [basis]
        elif method is not methods[0] and _weights(method, env, False) > _MOST_PLAIN_WEIGHTS:
            yield [basis.looking_ahead(explored)]
        elif dim < states // 5:  # so small a basis seldom does without lookahead
            yield [basis.looking_ahead(explored), basis]
        else:
            yield [basis, basis.looking_ahead(explored)]


class _Learned(NamedTuple):
    basis: bases.Basis
    policy: LinearPolicy
    learner: Learner
    samples: bases.Samples


def _learn(config: Config, env: gymnasium.Env, learner: Learner, run: Run | None) -> _Learned:
    """The policy, and all that it was made from. A run's copy of the basis is its checkpoint."""
    basis, policy, methods = None, None, []
    if run and (run.path / RECORD).exists():
        basis = bases.load(run.path)
    elif config.basis_is_saved:
        basis = _saved_basis(config, env)
    else:
        methods = _methods(config, env)
    samples, horizon = _task_samples(config, env), horizon_of(env)
    searching = not (config.dim_is_given or config.basis_is_saved)
    learner = rpi_defaults.tuned(learner, config.given_to_learner, samples, horizon, searching)
    if basis is None:
        sizes = _candidates(config, env, methods, samples)
        if searching:
            trial = rpi_defaults.first_sufficient(sizes, learner, samples, horizon)
            basis, policy = trial.basis, trial.policy
        else:
            [[basis]] = sizes
    if run and not (run.path / RECORD).exists():
        (run.path / VECTORS).unlink(missing_ok=True)  # a kill may have come between the two files
        basis.save(run.path)
    return _Learned(basis, policy or learner.fit(basis.vectors, samples), learner, samples)


def rpi(**options: Any) -> dict[str, Any]:
    """How the learned policy does beside the best possible one. With `out`, the basis is kept."""
    job = Job("rpi", Config, options, Config.resolved, inputs=(RECORD, VECTORS))
    if job.result:
        return job.repeat()
    config, learner = job.config, job.config.make_learner()
    with closing(config.make_env()) as env, job.writing(required=config.wandb.mode != "off") as run:
        basis, policy, learner, samples = _learn(config, env, learner, run)
        result = measure(env, policy, samples, config.seed)
        # These explain most poor policies: too small a basis, or too few samples.
        result |= {"dim": basis.vectors.shape[-1], "lookahead": bool(basis.card.get("lookahead"))}
        result |= {"discount": learner.discount, "samples": len(samples)}
        result |= {"goals_seen": rpi_defaults.goals_seen(samples)}
        if not run:
            return result
        run.cut_metrics(0)
        run.log(result)
        return run.finish(result)
