"""The compiled pass that shows each look in a batch's observations as a camera's patch."""

import math

import numpy as np

from commzoo.envs.camera import CameraTask
from commzoo.envs.engine.compiler import borrowed
from commzoo.envs.engine.jit import njit
from commzoo.envs.looks import SIDE, family, paint
from commzoo.envs.rng import integer, keyed, random, uniform
from commzoo.envs.worlds import View
from commzoo.threads import in_parts

type Array = np.ndarray
_AGENTS_A_THREAD = 100  # with fewer, handing work to a thread costs more than it saves
_PHOTOGRAPH = np.uint64(1)  # the state from which a look keys its photograph's stream
# A patch's noise is a run from anywhere in here, since drawing each pixel would triple a view's cost.
_GRAIN = np.random.default_rng(0).standard_normal(2**16, np.float32)


def bytes_needed(task: CameraTask) -> int:
    """For one world: what is kept, and the patches of four views."""
    patches = task.n_agents * (1 + 4 * (task.view_size + 1))
    return 4 * (patches * task.patch**2 + (task.object_count + 1) * (SIDE**2 + 2))


class Photographer:
    """Its patches depend on each world's random state and clock, and change neither.

    So a world plays the same episode with and without its camera, and there is no state to save. Pictures
    and photographs are kept only to spare making them again.
    """

    def __init__(self, task: CameraTask, n_worlds: int, threads: int) -> None:
        self._task, self._family = task, family(task.looks)
        self._parts = min(threads, n_worlds, n_worlds * task.n_agents // _AGENTS_A_THREAD)
        self._lens = task.patch, task.turn, task.shift, task.zoom, task.light, task.grain
        things = n_worlds, task.object_count + 1  # the last is for what has no identity
        holders = n_worlds, task.n_agents * task.photographs
        self._pictures = np.full(things, -1), np.zeros((*things, SIDE, SIDE), np.float32)
        self._photographs = np.full(holders, -1), np.zeros((*holders, task.patch**2), np.float32)

    def __call__(self, view: View, rngs: Array, clock: Array) -> View:
        told, further = view.obs, self._task.patch**2 - 1
        own, objects, mask = told["self"], told["objects"], told["mask"]
        shown = (
            np.empty((*own.shape[:-1], own.shape[-1] + further * self._task.photographs), np.float32),
            np.zeros((*mask.shape, objects.shape[-1] + further), np.float32),
        )
        kept = self._family, self._pictures, self._photographs
        arguments = self._lens, _GRAIN, *kept, (own, objects, mask, view.ids), rngs, clock, shown
        in_parts(lambda start, stop: _photograph(start, stop, *arguments), len(own), self._parts)
        return view._replace(obs={"self": shown[0], "objects": shown[1], "mask": mask}, told=told)


@njit(cache=True, fastmath=True, error_model="numpy")
def _view(lens: tuple, grains: Array, picture: Array, rng: Array, patch: Array) -> None:
    """Write one view of `picture` [SIDE * SIDE] into `patch` [side * side]."""
    side, turn, shift, zoom, light, grain = lens
    angle, step = uniform(rng, -turn, turn), (SIDE - 2) / side / uniform(rng, 1 - zoom, 1 + zoom)
    cos, sin = np.float32(step * math.cos(angle)), np.float32(step * math.sin(angle))
    left, top = side * uniform(rng, -shift, shift), side * uniform(rng, -shift, shift)
    left, top = np.float32(left - (side - 1) / 2), np.float32(top - (side - 1) / 2)
    contrast = np.float32(1 - light * random(rng))
    ground = np.float32((1 - contrast) * random(rng))
    noise = grains[integer(rng, len(grains) - len(patch)) :]

    middle, zero, last = np.float32((SIDE - 1) / 2), np.float32(0), np.float32(SIDE - 1.001)
    for row in range(side):
        down, line = top + np.float32(row), patch[row * side :]
        for column in range(side):
            across = left + np.float32(column)
            x = min(max(middle + cos * across - sin * down, zero), last)
            y = min(max(middle + sin * across + cos * down, zero), last)
            x0, y0 = np.int32(x), np.int32(y)
            fx, fy, at = x - np.float32(x0), y - np.float32(y0), np.uint32(y0 * SIDE + x0)
            upper = picture[at] + fx * (picture[at + 1] - picture[at])
            lower = picture[at + SIDE] + fx * (picture[at + SIDE + 1] - picture[at + SIDE])
            line[np.uint32(column)] = upper + fy * (lower - upper)
    for k in range(len(patch)):
        patch[k] = min(max(ground + contrast * patch[k] + np.float32(grain) * noise[k], zero), np.float32(1))


@njit(cache=True, forceinline=True)
def _copy(source: Array, target: Array) -> None:
    for k in range(len(source)):
        target[k] = source[k]


@njit(cache=True, nogil=True)
def _photograph(
    start: int,
    stop: int,
    lens: tuple,
    grains: Array,
    looks: tuple[int, Array],
    painted: tuple[Array, Array],
    taken: tuple[Array, Array],
    told: tuple[Array, Array, Array, Array],
    rngs: Array,
    clock: Array,
    shown: tuple[Array, Array],
) -> None:
    """`painted` and `taken` hold the look that each kept picture or photograph shows, and its pixels."""
    own, objects, mask, ids = borrowed(told[0]), borrowed(told[1]), told[2], told[3]
    pictures, photographs, grains = borrowed(painted[1]), borrowed(taken[1]), borrowed(grains)
    shown_own, shown_objects, rng = borrowed(shown[0]), borrowed(shown[1]), np.empty(1, np.uint64)
    plain, plain_own = objects.shape[3] - 1, own.shape[2] - (photographs.shape[1] > 0)

    def picture(w: int, thing: int, look: int) -> Array:
        if painted[0][w, thing] != look:
            painted[0][w, thing] = look
            paint(looks[0], looks[1], look, pictures[w, thing])
        return pictures[w, thing].reshape(-1)

    for w in range(start, stop):
        for agent in range(photographs.shape[1]):
            look = int(own[w, agent, -1])
            if taken[0][w, agent] != look:
                taken[0][w, agent], rng[0] = look, keyed(_PHOTOGRAPH, look)
                _view(lens, grains, picture(w, -1, look), rng, photographs[w, agent])
            _copy(photographs[w, agent], shown_own[w, agent, plain_own:])
        rng[0] = keyed(~rngs[w, 0], clock[w])
        for agent in range(own.shape[1]):
            _copy(own[w, agent, :plain_own], shown_own[w, agent])
            for slot in range(mask.shape[2]):
                if mask[w, agent, slot]:
                    thing, seen = objects[w, agent, slot], shown_objects[w, agent, slot]
                    _copy(thing[:plain], seen)
                    _view(lens, grains, picture(w, ids[w, agent, slot], int(thing[-1])), rng, seen[plain:])
