"""A picture of a world: ranges, links, and what one agent knows."""

from typing import NamedTuple

import numpy as np

from commzoo.envs.render.canvas import INK, PAPER, Canvas
from commzoo.envs.task import Task, World

RANGE, FOCUS_RANGE, LINK, HEARD = "#ebedf1", "#f8ebb9", "#6f7787", "#d7191c"
HEARD_FLOOR = "#f5c6c2"
# For what an agent's map says of a cell: unknown; open and blocked by its own scans; the same by message.
_MAP_COLOURS = (PAPER + "d8", FOCUS_RANGE + "a0", INK, HEARD_FLOOR + "a0", HEARD)


class Focus(NamedTuple):
    """One agent's knowledge, as positions [n, 2 or more]."""

    agent: int
    sensed: np.ndarray
    heard: np.ndarray
    """What it knows only through messages."""
    cells: np.ndarray | None = None
    """Its map, where agents make one."""


def draw(task: Task, world: World, links: np.ndarray, focus: Focus | None = None) -> np.ndarray:
    """uint8 [400, 400, 3]. `links` [2, edges] are this world's, numbered by agent."""
    canvas = Canvas(task.arena, marker=max(min(0.045, task.arena / 40), task.arena / 160))
    agents = world.agents[:, :2]
    # Opaque shades, because many that overlap would blend to mud, and make a GIF several times larger.
    for agent in range(len(agents)):
        task.draw_range(canvas, world, agent, RANGE)
    if focus:
        task.draw_range(canvas, world, focus.agent, FOCUS_RANGE)
    canvas.outline()
    for sender, receiver in np.unique(np.sort(links, axis=0), axis=1).T:
        canvas.line(*agents[sender], *agents[receiver], LINK)  # type: ignore[call-arg]
    task.draw(canvas, world)
    if focus and focus.cells is not None:
        canvas.mosaic(focus.cells, task.arena / max(focus.cells.shape), _MAP_COLOURS)
        for i, (x, y) in enumerate(agents):
            canvas.agent(x, y, colour=i)
    if focus:
        canvas.ring(agents[focus.agent, 0], agents[focus.agent, 1], 1.5 * canvas.marker, INK, pixels=3)
        for objects, colour, pixels in ((focus.sensed, INK, 1), (focus.heard, HEARD, 2)):
            for obj in objects:
                canvas.ring(obj[0], obj[1], (3 if task.has_camera else 1.4) * canvas.marker, colour, pixels)
    return canvas.picture()
