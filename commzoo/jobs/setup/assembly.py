"""Putting a team and its trainer together from the options of training; keeping it, and opening it again."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch

from commzoo import storage
from commzoo.agents.hierarchy.manager import Manager
from commzoo.agents.hierarchy.navigator import Navigator
from commzoo.agents.hierarchy.practice import Practice
from commzoo.agents.hierarchy.skills import Skills
from commzoo.agents.hierarchy.team import Hierarchy
from commzoo.agents.models.networks import Actor, Group
from commzoo.agents.models.readers import Reader, Senses
from commzoo.agents.team import Team
from commzoo.agents.trainer import Stage, Trainer
from commzoo.comms.scheme import Scheme
from commzoo.comms.wrappers.knowledge import KnowledgeWorlds
from commzoo.envs.engine.batch import Batch
from commzoo.envs.grids.layout import WALL
from commzoo.envs.task import Task
from commzoo.envs.worlds import Worlds
from commzoo.errors import UsageError
from commzoo.jobs.setup.learning import Learning
from commzoo.jobs.setup.shipped_teams import team_folder
from commzoo.seeding import seeded

POLICY_FILE = "policy.safetensors"


class Assembly:
    """A team with one actor for each group of agents. `scheme` gives the units in which it reads objects.

    `folder` is the run's, once the run has one.
    """

    def __init__(self, config: Learning, scheme: Scheme, folder: Path | None = None) -> None:
        self.config, self.scheme, self.folder = config, scheme, folder

    def team(self, worlds: KnowledgeWorlds, seed: int) -> Team:
        """Untrained policies for the agents of `worlds`."""
        config = self.config
        with seeded(seed):
            groups = self._groups(worlds)
            return Team(
                [Actor(g, self._reader(worlds), config.hidden, config.recurrent) for g in groups], seed
            )

    def trainer(self, device: str | torch.device = "cpu", workers: int = 1) -> Trainer:
        """Everything that can be refused is refused here. The config must be `resolved`.

        The trainer's `close` closes its worlds.
        """
        config, central = self.config, self.config.algorithm().central
        assert config.worlds and config.steps
        if config.fine_tune and (torch.device(device).type != "cpu" or not [*self.scheme.codec.parameters()]):
            raise UsageError("fine_tune runs on the CPU, and needs a codec with weights to learn")
        with ExitStack() as unless_built:
            worlds = config.batch(self.scheme, config.worlds, central, workers)
            unless_built.callback(worlds.close)
            config.check_rollout(config.worlds * worlds.n_agents)
            if config.fine_tune and worlds.sensor.signed:
                raise UsageError(
                    "fine_tune needs an env whose observations are sets of objects, as a task's are"
                )
            team = self.team(worlds, config.seed)
            team.weights.to(device)
            trainer = Trainer(self._stages(team, worlds, config.steps))
            unless_built.pop_all()
        return trainer

    def copy_inputs(self, folder: Path) -> None:
        """Give a new run in `folder` what it takes from other runs, so that it can be moved."""

    def save(self, team: Team, folder: Path) -> None:
        storage.save_weights(team.weights, folder / POLICY_FILE)

    def load(self, worlds: KnowledgeWorlds, seed: int) -> Team:
        """The trained team in the run's folder, to act in `worlds`."""
        return self._with_stored_weights(self.team(worlds, seed))

    def _with_stored_weights(self, team: Team, *further_needs: str) -> Team:
        assert self.folder
        try:
            storage.load_weights(team.weights, self.folder / POLICY_FILE)
        except UsageError as error:
            if not isinstance(error.__cause__, RuntimeError):  # the file itself is at fault
                raise
            *others, last = [
                "size of `self`",
                "actions",
                *["team size"] * (not self.config.shared),
                *further_needs,
            ]
            raise UsageError(
                f"the policy in {self.folder} does not fit this env: "
                f"it needs the {', '.join(others)} and {last} that it was trained with"
            ) from error
        return team

    def _stages(self, team: Team, worlds: Worlds, steps: int) -> list[Stage]:
        return [self._stage(team, worlds, steps)]

    def _stage(self, team: Team, worlds: Worlds, steps: int, prefix: str = "") -> Stage:
        config = self.config
        for actor in team.actors:
            actor.dtype = torch.bfloat16 if config.dtype == "bfloat16" else torch.float32
        return Stage(team, worlds, config.algorithm(), config.algorithm_options(), steps, config.seed, prefix)

    def _reader(self, worlds: KnowledgeWorlds) -> Reader:
        config = self.config
        identities = bool(config.identities) and worlds.sensor.signed
        senses = Senses(self.scheme.codec, worlds.sensor, worlds.own_space, identities, config.object_layers)
        if config.strategy.reader_class:
            return config.strategy.reader(senses, self.scheme, config, config.hidden)
        return config.reader_class()(senses)

    def _groups(self, worlds: KnowledgeWorlds) -> list[Group]:
        actions, groups = worlds.action_spaces, worlds.groups
        if not self.config.shared:
            return [Group([agent], space) for agent, space in enumerate(actions)]
        if len(groups) == 1:
            return [Group(slice(None), actions[0])]
        if self.config.reader_class().talks:
            raise UsageError("messages that learn from reward need agents that all have equal spaces")
        return [Group(list(rows), actions[rows[0]]) for rows in groups]


class HierarchyAssembly(Assembly):
    """Skills, which are learned first or taken from another run, and a manager of them."""

    def team(self, worlds: KnowledgeWorlds, seed: int) -> Hierarchy:
        task, options = self._task(), self.config.hierarchy
        if options.skills:
            skills = Skills.load(self.folder or team_folder(options.skills), task)
        else:
            with seeded(seed):
                skills = Skills(task, self.config.hidden)
        return self._managed(worlds, seed, skills, options.navigator(task, seed))

    def copy_inputs(self, folder: Path) -> None:
        if self.config.hierarchy.skills:
            Skills.load(team_folder(self.config.hierarchy.skills), self._task()).save(folder)

    def save(self, team: Team, folder: Path) -> None:
        assert isinstance(team, Hierarchy)
        team.skills.save(folder)
        super().save(team, folder)  # last, because the policy marks the run as finished

    def load(self, worlds: KnowledgeWorlds, seed: int) -> Team:
        assert self.folder
        task = worlds.task
        navigator = self.config.hierarchy.navigator(task, seed=None)
        team = self._managed(worlds, seed, Skills.load(self.folder, task), navigator)
        self._with_stored_weights(team, *["maze"] * bool(navigator))
        if navigator and not np.array_equal(navigator.free, task.initial_grid() != WALL):
            raise UsageError(f"the basis in {self.folder} is for a maze with other walls")
        return team

    def _stages(self, team: Team, worlds: Worlds, steps: int) -> list[Stage]:
        assert isinstance(team, Hierarchy)
        if self.config.hierarchy.skills:
            return super()._stages(team, worlds, steps)
        team.skills.weights.to(team.actors[0].device)
        practice = Practice(Batch(team.task, worlds.n_worlds), team.skills)
        first = self._stage(team.skills, practice, int(self.config.hierarchy.practice * steps), "skill_")
        return [first, self._stage(team, worlds, max(steps - first.total, 1))]

    def _managed(
        self, worlds: KnowledgeWorlds, seed: int, skills: Skills, navigator: Navigator | None
    ) -> Hierarchy:
        config, beacons, capacity = self.config, len(skills.task.beacons), self.scheme.codec.capacity
        with seeded(seed):
            manager = Manager(self._reader(worlds), beacons, capacity, config.hidden, config.recurrent)
        team = Hierarchy(manager, skills, config.hierarchy.span, navigator)
        team.reseed(seed)
        return team

    def _task(self) -> Task:
        task = self.config.maker().require_task("a hierarchy")
        if task.reading:
            raise UsageError(
                f"a hierarchy needs clean objects, and those of this task end with a {task.reading}"
            )
        return task


def assembly(config: Learning, scheme: Scheme, folder: Path | None = None) -> Assembly:
    return (HierarchyAssembly if config.hierarchical else Assembly)(config, scheme, folder)
