"""One learned policy that explores, goes to a place, or holds the place that it is in."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np

from commzoo import storage
from commzoo.agents.models.networks import Actor, Group
from commzoo.agents.models.readers import PlainReader, in_unit_box
from commzoo.agents.team import Team
from commzoo.envs.task import Task
from commzoo.errors import UsageError
from commzoo.options import Between, checked

type Array = np.ndarray
FORMAT_VERSION = 1
_FAR = 8  # strides


def arrived(task: Task, own: Array, places: Array) -> Array:
    return np.square(places - own[..., :2]).sum(-1) < (task.stride / 2) ** 2


def _check_declarations(task: Task) -> None:
    width = len(task.agent_bounds()[0])
    rules = {
        f"body must be from 1 to the {width} columns of `self`": task.body in range(1, width + 1),
        "stride must be above 0": task.stride > 0,
        f"beacons must each start two of the {width} columns of `self`": isinstance(task.beacons, Sequence)
        and all(column in range(width - 1) for column in task.beacons),
    }
    for rule, holds in rules.items():
        if not holds:
            raise UsageError(f"{type(task).__name__}: {rule}")


class Skills(Team):
    """It sees an agent's body and where it is sent, but no object. So it serves every task with that body."""

    def __init__(self, task: Task, hidden: int) -> None:
        _check_declarations(task)
        group = Group(slice(None), task.action_space())
        super().__init__([Actor(group, PlainReader(task.body + 5), hidden)])
        self.task, self._bounds = task, np.array(task.agent_bounds(), np.float32)[:, : task.body]
        self._made = {"body": task.body, "actions": str(group.action_space)}
        self._hidden = hidden

    def observations(
        self, own: Array, exploring: Array, places: Array, action_mask: Array | None = None
    ) -> dict[str, Array]:
        """Its observations, for agents [worlds, agents] that are `exploring` or else go to `places`."""
        offset = (places - own[..., :2]) * (~exploring[..., None] / np.float32(self.task.stride))
        body = in_unit_box(own[..., : self.task.body], *self._bounds)
        parts = body, exploring[..., None], offset.clip(-1, 1), np.tanh(offset / _FAR)
        obs = {"self": np.concatenate(parts, axis=-1, dtype=np.float32)}
        return obs if action_mask is None else obs | {"action_mask": action_mask}

    def save(self, folder: Path) -> None:
        storage.save_weights(self.weights, folder / "skills.safetensors")
        content = {"made_for": self._made, "hidden": self._hidden}
        storage.write_record(folder / "skills.json", "skills", FORMAT_VERSION, content)

    @classmethod
    def load(cls, folder: Path, task: Task) -> Skills:
        record = storage.read_record(folder / "skills.json", "skills", FORMAT_VERSION, "made_for", "hidden")
        skills = cls(task, checked("hidden", record["hidden"], Annotated[int, Between(1, 4096)]))
        if record["made_for"] != skills._made:
            raise UsageError(f"the skills in {folder} are for {record['made_for']}, not for {skills._made}")
        storage.load_weights(skills.weights, folder / "skills.safetensors")
        return skills
