"""Track-v0: stay on top of moving targets, which only your teammates can sense from there."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar

import numpy as np

from commzoo.envs.cells import file_points, gap_squared, nearby
from commzoo.envs.engine.jit import njit
from commzoo.envs.motion import OpenTask, glide, scatter, steer
from commzoo.envs.rng import integer, random, uniform
from commzoo.envs.task import Bounds, Cycles, FalseAlarms, TeamSize, World
from commzoo.envs.tasks.signatures import MAX_SIGNED, same_signature, signature, signature_bound
from commzoo.options import Between, Fraction, NonNegative

if TYPE_CHECKING:
    from commzoo.envs.render.canvas import Canvas

COVER, SIGNATURE = 4, 5  # columns of a target
_X, _VX, _MARK, _TRUST = 0, 2, 4, 5  # the script's memory: its target's place, velocity and signature
_HOLD, _ROAM = 6, 4  # steps for which it trusts a sighting, and a guess; tuned without messages


@dataclass(frozen=True, kw_only=True)
class Track(OpenTask):
    """The team covers wandering targets. Sensors are noisy and, like radar, blind at close range.

    So the agent that covers a target cannot sense it, and steers by its teammates' fused sightings.

    targets  move at `target_speed`, bounce off the edge, and in each step take a new heading with
             probability `swerve`
    self     x, y, vx, vy
    object   x, y, vx, vy, cover, signature; velocity is a share of an agent's top speed; cover counts
             the agents within `reach`, up to 2; the signature is the target's own, and constant;
             position is relative in the agent's frame
    sensing  targets from `blind_range` to `sense_range`, with `noise` on position only; as options, no
             `signatures`, a `miss_rate` and `false_alarms`
    actions  see `OpenTask`
    reward   team: every agent gets the number of covered targets, over the smaller of the numbers of
             agents and targets
    ending   truncated after `max_cycles`; never terminates
    """

    n_agents: TeamSize = 10
    max_cycles: Cycles = 50
    sense_range: NonNegative = 0.6
    radio_range: NonNegative = 0.75
    noise: NonNegative = 0.03
    blind_range: NonNegative = 0.3
    """An agent senses no target nearer than this. At most `sense_range`."""
    reach: NonNegative = 0.1
    """An agent covers the targets this near. At most `sense_range`."""
    n_targets: Annotated[int, Between(1, MAX_SIGNED)] | None = None
    """Default: one for each agent."""
    target_speed: Fraction = 0.5
    """As a share of an agent's top speed."""
    swerve: Fraction = 0.2
    """Chance in each step that a target takes a new heading."""
    signatures: bool = True
    """Without them that column is 0, so only place and velocity tell targets apart."""
    miss_rate: Fraction = 0.0
    """Chance that an agent fails to sense a target in its field, for each target and step."""
    false_alarms: FalseAlarms = 0.0
    """Mean number of targets that an agent senses in a step, but that are not there."""

    script_memory: ClassVar[int] = 6

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_within_sense_range("reach", "blind_range")

    @property
    def object_count(self) -> int:
        return self.n_targets or self.n_agents

    def agent_bounds(self) -> Bounds:
        edge = self.arena / 2
        return [-edge, -edge, -1, -1], [edge, edge, 1, 1]

    def object_bounds(self) -> Bounds:
        edge, mark = self.arena / 2, signature_bound(self.object_count)
        return [-edge, -edge, -1, -1, 0, -mark], [edge, edge, 1, 1, 2, mark]

    def object_drift(self) -> list[float]:
        stride, turn = self.speed * self.target_speed, 2 * self.target_speed
        return [stride, stride, turn, turn, 2, 0]

    def reset(self, world: World) -> None:
        for i in range(self.n_agents):
            scatter(self, world.rng, world.agents, i)
        for j in range(self.object_count):
            scatter(self, world.rng, world.objects, j)
            _turn(self, world.rng, world.objects, j)
            world.objects[j, SIGNATURE] = signature(j, self.object_count) if self.signatures else 0
        _count_cover(self, world)

    def step(self, world: World, actions: np.ndarray, reward: np.ndarray) -> bool:
        glide(self, world.agents, actions)
        targets, edge = world.objects, self.arena / 2
        for j in range(self.object_count):
            if random(world.rng) < self.swerve:
                _turn(self, world.rng, targets, j)
            for axis in range(2):
                position = targets[j, axis] + self.speed * targets[j, 2 + axis]
                targets[j, axis] = min(max(position, -edge), edge)
                if abs(position) > edge:
                    targets[j, 2 + axis] *= -1
        share = _count_cover(self, world) / min(self.n_agents, self.object_count)
        for i in range(self.n_agents):
            reward[i] += share
        return False

    def sees(self, world: World, agent: int, obj: int) -> bool:
        in_field = gap_squared(world.agents, agent, world.objects, obj) >= self.blind_range**2
        return in_field & (self.miss_rate == 0 or random(world.rng) >= self.miss_rate)

    def false_alarm(self, world: World, agent: int, sensed: np.ndarray) -> bool:
        """It lies anywhere in the sensor's field, and looks like a target. One outside the arena is lost."""
        gap = math.sqrt(uniform(world.rng, self.blind_range**2, self.sense_range**2))
        bearing = uniform(world.rng, -math.pi, math.pi)
        sensed[0] = x = world.agents[agent, 0] + gap * math.cos(bearing)
        sensed[1] = y = world.agents[agent, 1] + gap * math.sin(bearing)
        _turn(self, world.rng, sensed[None], 0)
        for i in range(self.n_agents):
            if gap_squared(world.agents, i, sensed[None], 0) <= self.reach**2:
                sensed[COVER] = min(sensed[COVER] + 1, 2)
        sensed[SIGNATURE] = world.objects[integer(world.rng, self.object_count), SIGNATURE]
        return max(abs(x), abs(y)) <= self.arena / 2

    def script(
        self, me: np.ndarray, known: np.ndarray, memory: np.ndarray, rng: np.ndarray, action: np.ndarray
    ) -> None:
        """Chase the nearest target that nobody else covers. Out of sight, follow its likely course."""
        for axis in range(2):
            memory[_VX + axis] *= 1 - self.swerve
            memory[_X + axis] += self.speed * memory[_VX + axis]
            if abs(memory[_X + axis]) > self.arena / 2:
                memory[_VX + axis] *= -1
        memory[_TRUST] -= 1
        free, best, least = memory[_TRUST] <= 0, -1, math.inf
        for k in range(len(known)):
            gap = math.hypot(known[k, 0] - me[0], known[k, 1] - me[1])
            mine = gap < self.reach + 2 * self.noise
            # Of two agents on one target, chance decides which leaves.
            taken = known[k, COVER] > 0.5 + mine and (not mine or random(rng) < 0.5)
            free |= _is_followed(self, known[k], memory)
            if gap + taken * self.arena < least:
                best, least = k, gap + taken * self.arena
        if free and best >= 0:
            again = memory[_TRUST] == _HOLD - 1 and _is_followed(self, known[best], memory)
            for axis in range(2):
                memory[_X + axis] += (known[best, axis] - memory[_X + axis]) * (0.5 if again else 1)
                memory[_VX + axis] = known[best, 2 + axis]
            memory[_MARK], memory[_TRUST] = known[best, SIGNATURE], _HOLD
        elif free:
            edge = max(self.arena / 2 - self.sense_range / 2, 0.0)
            for axis in range(2):
                memory[_X + axis], memory[_VX + axis] = uniform(rng, -edge, edge), 0
            memory[_MARK], memory[_TRUST] = math.inf, _ROAM
        x, y = memory[_X], memory[_X + 1]
        lead = self.speed + min(math.hypot(x - me[0], y - me[1]), 2 * self.speed)
        steer(self, me, x + lead * memory[_VX], y + lead * memory[_VX + 1], action)

    def draw_range(self, canvas: Canvas, world: World, agent: int, colour: str) -> None:
        x, y = world.agents[agent, :2]
        canvas.band(x, y, self.blind_range, self.sense_range, colour)

    def draw(self, canvas: Canvas, world: World) -> None:
        """A target is green while covered and otherwise orange, and trails a line."""
        for x, y in world.agents[:, :2]:
            canvas.agent(x, y, colour=0)
        for x, y, vx, vy, cover, _ in world.objects:
            colour, trail = 2 if cover else 1, 4 * self.speed
            canvas.line(x, y, x - trail * vx, y - trail * vy, colour, pixels=2)
            canvas.item(x, y, colour)


@njit
def _is_followed(task: Track, target: np.ndarray, memory: np.ndarray) -> bool:
    """Whether a known target is the one in the script's memory. Without signatures, its place must tell."""
    gap = math.hypot(target[0] - memory[_X], target[1] - memory[_X + 1])
    near = task.signatures or gap < task.reach + 2 * task.noise
    return near and same_signature(target[SIGNATURE], memory[_MARK])


@njit
def _turn(task: Track, rng: np.ndarray, targets: np.ndarray, j: int) -> None:
    heading = uniform(rng, -math.pi, math.pi)
    targets[j, 2] = task.target_speed * math.cos(heading)
    targets[j, 3] = task.target_speed * math.sin(heading)


@njit(forceinline=True)
def _count_cover(task: Track, world: World) -> int:
    """Set each target's cover, and count the targets that have any."""
    agents, targets = world.agents, world.objects
    file_points(world.cells, targets)  # they have moved since they were last sensed
    for j in range(len(targets)):
        targets[j, COVER] = 0
    covered = 0
    for i in range(len(agents)):
        for j in nearby(world.cells, agents[i, 0], agents[i, 1]):
            if gap_squared(agents, i, targets, j) <= task.reach**2:
                covered += targets[j, COVER] == 0
                targets[j, COVER] = min(targets[j, COVER] + 1, 2)
    return covered
