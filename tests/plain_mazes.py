"""Plain, slow reference versions of what the maze code does."""

from fractions import Fraction
from itertools import pairwise

from commzoo.envs.grids.layout import WALL

STAY, RIGHT, UP, LEFT, DOWN = range(5)
STEPS = {RIGHT: (0, 1), UP: (-1, 0), LEFT: (0, -1), DOWN: (1, 0)}


def moves_from(grid, start):
    """Least moves from `start` to each (row, column) that it can reach."""
    walls, moves, queue = (grid == WALL).tolist(), {start: 0}, [start]
    for row, column in queue:
        for down, right in STEPS.values():
            cell = row + down, column + right
            if not walls[cell[0]][cell[1]] and cell not in moves:
                moves[cell] = moves[row, column] + 1
                queue.append(cell)
    return moves


def centre_of(grid, arena, cell):
    pitch = arena / max(grid.shape)
    return (cell[1] + 0.5 - grid.shape[1] / 2) * pitch, (grid.shape[0] / 2 - cell[0] - 0.5) * pitch


def cell_of(grid, arena, point):
    pitch = arena / max(grid.shape)
    return int(grid.shape[0] / 2 - point[1] / pitch), int(grid.shape[1] / 2 + point[0] / pitch)


def hidden_from(grid, a, b):
    """Whether walls part the centres of cells `a` and `b`, in exact arithmetic."""
    cuts = {Fraction(0), Fraction(1)}
    for length in (abs(b[0] - a[0]), abs(b[1] - a[1])):
        cuts |= {Fraction(2 * k + 1, 2 * length) for k in range(length)}
    cuts = sorted(cuts)
    middles = [(early + late) / 2 for early, late in pairwise(cuts)]
    path = [tuple(round(p + t * (q - p)) for p, q in zip(a, b, strict=True)) for t in middles]
    squeezed = (grid[p[0], q[1]] == WALL == grid[q[0], p[1]] for p, q in pairwise(path))
    return any(grid[cell] == WALL for cell in path) or any(squeezed)


def stage(worlds, agents, objects=()):
    """Move the first agents and objects of a batch's first world to these cells."""
    world = worlds.world()
    for rows, cells in ((world.agents, agents), (world.objects, objects)):
        for row, cell in zip(rows, cells, strict=False):
            row[:2] = centre_of(world.grid, worlds.task.arena, cell)


def sensed(view, agent, world=0):
    return set(view.ids[world, agent].tolist()) - {-1}
