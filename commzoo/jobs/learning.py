"""Which learner a team is, and how its parts are put together."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import torch
from gymnasium import spaces

from commzoo.agents.fine_tuned import FineTuned
from commzoo.agents.hierarchy.compass import Compass
from commzoo.agents.hierarchy.manager import Manager
from commzoo.agents.hierarchy.practice import Practice
from commzoo.agents.hierarchy.skills import Skills
from commzoo.agents.hierarchy.team import Hierarchy
from commzoo.agents.networks import Actor, Group
from commzoo.agents.ppo import PPO
from commzoo.agents.readers import READERS, Reader, Senses
from commzoo.agents.talk import Talk
from commzoo.agents.team import Team
from commzoo.agents.trainer import Stage, Trainer
from commzoo.comms.foreign import Foreign
from commzoo.comms.informed import Ideal, Informed
from commzoo.comms.linked import message_size
from commzoo.comms.scheme import Scheme
from commzoo.envs.batch import Batch
from commzoo.envs.mazes.layout import Layout
from commzoo.envs.task import Task
from commzoo.envs.tasks.maze_search import MazeSearch
from commzoo.errors import UsageError, unknown
from commzoo.jobs.hierarchy import HierarchyOptions
from commzoo.jobs.lookup import find_env
from commzoo.jobs.setting import CONTROLS, Setting
from commzoo.jobs.shipped_teams import team_folder
from commzoo.options import Count, Seed, imported
from commzoo.seeding import seeded

MAX_ROLLOUT = 2**23  # agent-steps held between updates
_AGENTS_AT_ONCE = 512


def default_scheme_rate(comms: str) -> float:
    """A pretrained scheme is nudged, and messages that start from nothing must move much faster."""
    return 1e-3 if Setting(comms=comms).rival else 1e-6


@dataclass(frozen=True, kw_only=True)
class Learning(Setting):
    agent: Literal["ppo", "mappo", "hierarchical"] = "ppo"
    """`mappo` gives the critic the world's state. `hierarchical` learns skills, then a manager of them."""
    reader: str = "set"
    """How the policy reads what it knows: `set`, object by object, or `latent`, as one flat vector."""
    recurrent: bool = False
    """Give the policy a GRU."""
    shared: bool = True
    """One policy for all agents with equal spaces. Otherwise each agent has its own."""
    fine_tune: bool = False
    """Let the reward's gradients change the run's copy of the scheme, which is then no longer frozen."""
    steps: Count | None = None
    """Agent-steps to train for. Default: 3,000,000 on a task, and 300,000 on other envs, which are slower."""
    worlds: Count | None = None
    """Worlds played at once. Default: enough for 512 agents on a task, and 32 of any other env."""
    seed: Seed = 0
    ppo: PPO = PPO()  # noqa: RUF009 (frozen)
    hierarchy: HierarchyOptions = HierarchyOptions()  # noqa: RUF009 (frozen)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.reader not in READERS:
            raise unknown("reader", self.reader, READERS)
        hierarchical = self.agent == "hierarchical"
        conflicts = {
            "messages that learn from reward need the `set` reader and a shared policy": self.talks
            and (self.reader != "set" or not self.shared),
            f"fine_tune needs a pretrained scheme, not {self.comms}": self.fine_tune
            and (self.comms in CONTROLS or self.rival),
            "fine_tune takes no memory, byte budget or hierarchy": self.fine_tune
            and (self.memory or self.channel.budget or hierarchical),
            "a hierarchy has one shared manager": hierarchical and not self.shared,
            "options of the hierarchy need --agent hierarchical": not hierarchical
            and self.hierarchy != HierarchyOptions(),
        }
        for message, arises in conflicts.items():
            if arises:
                raise UsageError(message)

    @property
    def talks(self) -> bool:
        return self.fine_tune or super().talks

    def resolved(self) -> Self:
        """With the defaults that depend on the env filled in, and a layout's text in place of its file."""
        env, options = find_env(self.env, self.env_options), self.env_options
        worlds, steps = (
            (max(_AGENTS_AT_ONCE // env.n_agents, 1), 3_000_000) if isinstance(env, Task) else (32, 300_000)
        )
        if isinstance(env, MazeSearch) and env.layout is not None:
            options = options | {"layout": Layout.read(env.layout).text}
        epochs, minibatch = self.ppo.passes(slow_env=not isinstance(env, Task))
        sizes: dict[str, Any] = {"worlds": self.worlds or worlds, "steps": self.steps or steps}
        self._check_rollout(sizes["worlds"] * (env.n_agents if isinstance(env, Task) else 1))
        ppo = replace(self.ppo, epochs=epochs, minibatch=minibatch)
        if ppo.scheme_rate is None:
            ppo = replace(ppo, scheme_rate=default_scheme_rate(self.comms))
        return replace(self, env_options=options, ppo=ppo, **sizes)

    def _check_rollout(self, agents: int) -> None:
        if agents * self.ppo.rollout > MAX_ROLLOUT:
            raise UsageError(f"worlds x agents x ppo.rollout must be at most {MAX_ROLLOUT:,}")

    def trainer(
        self, scheme: Scheme, device: str | torch.device = "cpu", skills: Skills | None = None
    ) -> Trainer:
        """Everything that can be refused is refused here. The config must be `resolved`.

        `skills` stand in for those that `hierarchy.skills` names.
        """
        assert self.worlds and self.steps
        central, steps, stages, compass = self.agent == "mappo", self.steps, [], None
        worlds = self.batch(scheme, self.worlds, with_state=central)
        self._check_rollout(self.worlds * worlds.n_agents)
        if central and not worlds.state_space.shape[0]:
            raise UsageError("mappo needs an env with `state()` and a `state_space`")
        if self.fine_tune and (torch.device(device).type != "cpu" or not [*scheme.codec.parameters()]):
            raise UsageError("fine_tune runs on the CPU, and needs a codec with weights to learn")
        if self.fine_tune and worlds.sensor.signed:
            raise UsageError("fine_tune needs an env whose observations are sets of objects, as a task's are")
        if self.agent == "hierarchical":
            task, options = self.task_of(worlds), self.hierarchy
            compass = options.compass(task, self.seed)
            if options.skills:
                skills = skills or Skills.load(team_folder(options.skills), task)
            else:
                with seeded(self.seed):
                    skills = Skills(task, self.ppo.hidden)
                skills.weights.to(device)
                practice, share = Practice(Batch(task, self.worlds), skills), int(options.practice * steps)
                stages.append(Stage(skills, practice, self.ppo, share, self.seed, prefix="skill_"))
                steps = max(steps - stages[0].total, 1)
        team = self.team(worlds, scheme, self.seed, skills, compass)
        team.weights.to(device)
        return Trainer([*stages, Stage(team, worlds, self.ppo, steps, self.seed, central)])

    def team(
        self,
        worlds: Informed | Ideal,
        scheme: Scheme,
        seed: int,
        skills: Skills | None = None,
        compass: Compass | None = None,
    ) -> Team:
        """Untrained policies for the agents of `worlds`."""
        senses, hidden = Senses(scheme.codec, worlds.sensor, _own_space(worlds)), self.ppo.hidden
        with seeded(seed):
            if skills is None:
                groups = self._groups(worlds)
                return Team(
                    [Actor(g, self._reader(senses, scheme), hidden, self.recurrent) for g in groups], seed
                )
            beacons, reader = len(skills.task.beacons), self._reader(senses, scheme)
            manager = Manager(reader, beacons, scheme.codec.capacity, hidden, self.recurrent)
        team = Hierarchy(manager, skills, self.hierarchy.span, compass)
        team.reseed(seed)
        return team

    def _reader(self, senses: Senses, scheme: Scheme) -> Reader:
        if self.rival:
            return imported(self.rival, Talk)(senses, message_size(scheme, self), self.ppo.hidden)  # type: ignore[type-abstract]
        return FineTuned(senses, scheme, self) if self.fine_tune else READERS[self.reader](senses)

    def _groups(self, worlds: Informed | Ideal) -> list[Group]:
        batch, agents = worlds.inner, range(worlds.n_agents)
        actions = batch.action_spaces if isinstance(batch, Foreign) else [batch.action_space for _ in agents]
        if not self.shared:
            return [Group([agent], actions[agent]) for agent in agents]
        groups = batch.groups() if isinstance(batch, Foreign) else [agents]
        if len(groups) == 1:
            return [Group(slice(None), actions[0])]
        if self.talks:
            raise UsageError("messages that learn from reward need agents that all have equal spaces")
        return [Group(list(rows), actions[rows[0]]) for rows in groups]

    def task_of(self, worlds: Informed | Ideal) -> Task:
        if not isinstance(worlds.inner, Batch):
            raise UsageError("a hierarchy needs a commzoo task, whose agents and objects have places")
        return worlds.task


def _own_space(worlds: Informed | Ideal) -> spaces.Box:
    """The declared bounds of `self`, so that a task reads alike in its batch and under a user's wrapper."""
    if isinstance(worlds.inner, Foreign) and worlds.inner.elements.are_sets:
        first, *others = worlds.inner.elements.own_spaces.values()
        if all(each == first for each in others):
            return spaces.Box(first.low.astype("float32"), first.high.astype("float32"))
    return worlds.own_space
