"""A camera, as a part of a task: agents sense each thing as a small patch of pixels, new in every view."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, ClassVar, Self

import numpy as np

from commzoo.envs.engine.jit import njit
from commzoo.envs.looks import FAMILIES, LOOKS, check_family, picture_of
from commzoo.envs.reading import Reading
from commzoo.envs.rng import integer
from commzoo.envs.task import Task, World
from commzoo.options import Between, Fraction
from commzoo.paths import user_path

if TYPE_CHECKING:
    from commzoo.envs.render.canvas import Canvas

LOOK_BOUNDS = 0, LOOKS - 1


@dataclass(frozen=True, kw_only=True)
class CameraTask(Task):
    """A task whose objects end with a look: a whole number from `new_look`, within `LOOK_BOUNDS`.

    The rules work with those numbers. In observations the camera replaces each by the pixels of a patch,
    from 0 to 1. A `script` is told the numbers.
    """

    camera: bool = True
    """Without it, agents are told each look as its number, as the script is."""
    looks: str = "mixed"
    """`blobs`, `strokes`, `shapes`, or those three `mixed`; `tiles`; real `digits`; or a .npy of pictures."""
    field_of_view: Annotated[float, Between(1, 360)] = 90.0
    """In degrees."""
    patch: Annotated[int, Between(2, 64)] = 16
    """Pixels along a side of a patch."""
    turn: Annotated[float, Between(0, math.pi)] = 0.6
    """The most that a view is turned, in radians."""
    shift: Annotated[float, Between(0, 0.5)] = 0.08
    """The most that a thing is off the centre, as a share of the patch's side."""
    zoom: Annotated[float, Between(0, 0.9)] = 0.12
    """The most that its size is off, as a share."""
    light: Fraction = 0.5
    """The largest share of contrast that a view loses. The rest lies at any brightness."""
    grain: Fraction = 0.04
    """Standard deviation of each pixel's noise."""

    photographs: ClassVar[bool] = False
    """Whether `self` ends with a look too. The agent holds one view of it, for as long as it stays."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_family(self.looks)

    @property
    def has_camera(self) -> bool:
        return self.camera

    @property
    def reading(self) -> Reading | None:
        return Reading((self.patch, self.patch), "patch", self.photographs) if self.camera else None

    @property
    def view_cosine(self) -> float:
        """Of the angle between a camera's axis and the edge of its view."""
        return math.cos(math.radians(self.field_of_view / 2))

    def told(self) -> Self:
        return replace(self, camera=False)

    def inlined_files(self) -> dict[str, str]:
        """Pictures are too large for a run's record, which keeps their full path instead."""
        return {} if self.looks in FAMILIES else {"looks": str(user_path(self.looks).resolve())}

    def draw_view(self, canvas: Canvas, place: np.ndarray, heading: np.ndarray, colour: str) -> None:
        """Shade the view of a camera at `place` (x, y) that faces along `heading` (x, y)."""
        angles = math.atan2(heading[1], heading[0]) + np.radians(self.field_of_view) * np.linspace(-0.5, 0.5)
        arc = place + self.sense_range * np.column_stack([np.cos(angles), np.sin(angles)])
        canvas.polygon(np.vstack([place, arc]), colour)

    def draw_things(self, canvas: Canvas, world: World) -> None:
        for thing in world.objects:
            canvas.patch(thing[0], thing[1], picture_of(self.looks, thing[-1]))


@njit(inline="always")
def new_look(rng: np.ndarray) -> int:
    return integer(rng, LOOKS)


@njit(inline="always")
def in_view(view_cosine: float, heading_x: float, heading_y: float, dx: float, dy: float) -> bool:
    """Whether a camera that faces along a heading of length 1 has in view what lies (dx, dy) from it."""
    return heading_x * dx + heading_y * dy >= view_cosine * math.sqrt(dx * dx + dy * dy) - 1e-6
