"""How the observations of someone else's env are laid out as `self` and a set of objects."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from commzoo.envs import flat_actions
from commzoo.envs.external.images import Images
from commzoo.envs.reading import Reading
from commzoo.envs.sensor import Sensor
from commzoo.errors import UsageError

type Array = np.ndarray
MAX_AGENTS = 2**16  # a sender's index travels in two bytes


class Sensed(NamedTuple):
    """Arrays [worlds, agents, ...], with a row for each possible agent. One that waits keeps its last row."""

    own: Array  # [.., s]: float64, but float32 with a large image
    objects: Array  # float64 [.., n, width], or n = 0 where the one object is `own`
    mask: Array  # bool [.., n]
    present: Array  # bool
    waiting: Array  # bool
    action_mask: Array  # bool [.., alternatives]
    places: Array  # float64 [.., 2], or [.., 0] if the env has none


def require_team_size(n_agents: int) -> None:
    if not 1 <= n_agents <= MAX_AGENTS:
        raise UsageError(f"an env needs 1 to {MAX_AGENTS:,} possible agents, not {n_agents:,}")


def _gives_sets(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Dict) and {"self", "objects", "mask"} <= space.keys()


class Layout:
    """From each agent's spaces. Agents that are `placed` have known positions.

    Observations with the keys `self`, `objects` and `mask` are sets already, of which `sensor` tells more.

    Any other observation becomes one object: the agent's index among the possible agents, its place if
    that is known, and the flattened observation, padded to the longest. The index keeps equal observations
    apart. That object is also the agent's `self`. Index and place are relative in an agent's frame, so a
    reader meets its own object first, and knows where each of the others was observed.

    If all agents observe images of one space, they are taken in as `images` says.
    """

    def __init__(
        self,
        observation_spaces: Mapping[Any, spaces.Space],
        action_spaces: Mapping[Any, spaces.Space],
        placed: bool = False,
        sensor: Sensor = Sensor(0),  # noqa: B008 (immutable)
    ) -> None:
        self.agents, self.placed = list(observation_spaces), placed
        require_team_size(len(self.agents))
        self.rows = {agent: row for row, agent in enumerate(self.agents)}
        self.observation_spaces: dict[Any, Any] = dict(observation_spaces)
        self.action_spaces = action_spaces
        self.are_sets = all(map(_gives_sets, observation_spaces.values()))
        own: dict[Any, Any] = {
            a: space["self"] if self.are_sets else space for a, space in self.observation_spaces.items()
        }
        for agent, space in own.items():
            if not space.is_np_flattenable:
                raise UsageError(f"{agent}'s observations must have a fixed size, and a {space} has none")
        first, *others = own.values()
        self.images = None if self.are_sets else Images.of(first)
        if self.images and not all(each is first or each == first for each in others):
            self.images = None
        image = self.images.space if self.images else None
        own = own if image is None else dict.fromkeys(own, image)
        self.own_spaces: dict[Any, Any] = {agent: spaces.flatten_space(space) for agent, space in own.items()}
        self.own_start = 0 if self.are_sets else 1 + 2 * placed
        """Where an agent's flattened observation starts, in its row of `Sensed.own`."""
        self.own_size = self.own_start + max(space.shape[0] for space in self.own_spaces.values())
        self.mask_sizes = {agent: _mask_size(space) for agent, space in action_spaces.items()}
        if self.are_sets:
            self.slots, self.sensor = self._described_sets(sensor)
        else:
            frame = {column: column for column in range(self.own_start)}
            reading = None if image is None else Reading(image.shape, "image")
            self.slots = 1
            self.sensor = Sensor(self.own_size, frame, noise=0, signed=True, reading=reading, image=image)

    def _described_sets(self, sensor: Sensor) -> tuple[int, Sensor]:
        shapes = [space["objects"].shape for space in self.observation_spaces.values()]
        if any(len(shape) != 2 or shape[1] != shapes[0][1] for shape in shapes):
            raise UsageError(f"every agent's objects must have shape [n, width], with one width: {shapes}")
        sensor = sensor._replace(width=shapes[0][1])
        if not all(0 <= a < sensor.width and 0 <= b < self.own_size for a, b in sensor.frame.items()):
            raise UsageError(f"the frame {sensor.frame} names a column that is not there")
        return max(shape[0] for shape in shapes), sensor

    @property
    def holds_large_images(self) -> bool:
        return self.images is not None and self.images.large

    def own_space(self) -> spaces.Box:
        """Sets keep their bounds, so that a task reads alike in its batch and under a user's wrapper."""
        first, *others = self.own_spaces.values()
        if self.are_sets and all(each == first for each in others):
            return spaces.Box(first.low.astype("float32"), first.high.astype("float32"))
        return spaces.Box(-np.inf, np.inf, (self.own_size,))

    def groups(self) -> list[list[int]]:
        """The agents' rows, gathered by equal spaces."""
        kinds = [(self.observation_spaces[agent], self.action_spaces[agent]) for agent in self.agents]
        leaders = [kinds.index(kind) for kind in kinds]
        return [np.flatnonzero(np.equal(leaders, leader)).tolist() for leader in sorted(set(leaders))]

    def blank(self, n_worlds: int) -> Sensed:
        shape, slots = (n_worlds, len(self.agents)), self.slots * self.are_sets
        sensed = Sensed(
            own=np.zeros((*shape, self.own_size), np.float32 if self.holds_large_images else float),
            objects=np.zeros((*shape, slots, self.sensor.width)),
            mask=np.zeros((*shape, slots), bool),
            present=np.zeros(shape, bool),
            waiting=np.zeros(shape, bool),
            action_mask=np.ones((*shape, max(self.mask_sizes.values())), bool),
            places=np.zeros((*shape, 2 * self.placed)),
        )
        if not self.are_sets:
            sensed.own[..., 0] = np.arange(len(self.agents))
        return sensed

    def sets(self, sensed: Sensed) -> dict[str, Array]:
        """`self`, `objects` and `mask`, as a batch observes them. They are new arrays."""
        own, present = sensed.own.copy(), sensed.present[..., None]
        if self.are_sets:
            obs = {"self": own, "objects": sensed.objects.copy(), "mask": sensed.mask & present}
        else:
            own[..., 1 : self.own_start] = sensed.places
            obs = {"self": own, "objects": own[..., None, :].copy(), "mask": present.copy()}
        self._require_finite("observation", own)
        self._require_finite("place", sensed.places)
        return obs

    def _require_finite(self, what: str, values: Array) -> None:
        if values.size and np.count_nonzero(np.isfinite(values)) < values.size:
            where = np.argwhere(~np.isfinite(values))[0]
            raise UsageError(f"the env gave {self.agents[where[1]]} {values[*where]} in its {what}")

    def require_finite_rewards(self, rewards: Array) -> None:
        self._require_finite("reward", rewards)


def _mask_size(space: spaces.Space) -> int:
    try:
        return flat_actions.mask_size(space)
    except UsageError:  # the wrapper passes any action on; only a learner refuses this space
        return 0
