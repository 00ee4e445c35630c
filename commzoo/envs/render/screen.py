"""The render modes that all adapters share: pictures, or a window where there is a display."""

import os
import sys
import time
from typing import Any

import numpy as np

from commzoo.envs.worlds import View, Worlds
from commzoo.errors import UsageError, unknown

FRAMES_A_SECOND = 10
MODES = ("human", "rgb_array", "rgb_array_list")
_INSTEAD = 'use render_mode="rgb_array" instead'


def _has_display() -> bool:
    return sys.platform in ("win32", "darwin") or bool(os.environ.get("DISPLAY"))


class Window:
    """Shows pictures at a steady rate. Tk comes with Python, so it adds no dependency."""

    def __init__(self, title: str, frames_a_second: float) -> None:
        try:
            import tkinter
        except ImportError as error:
            raise UsageError(f'render_mode="human" needs tkinter ({error}); {_INSTEAD}') from error
        try:
            self._root = tkinter.Tk()
        except tkinter.TclError as error:
            raise UsageError(f'render_mode="human" needs a display ({error}); {_INSTEAD}') from error
        self._root.title(title)
        self._root.resizable(False, False)
        self._root.protocol("WM_DELETE_WINDOW", self.close)
        self._image = tkinter.PhotoImage(master=self._root)
        tkinter.Label(self._root, image=self._image, borderwidth=0).pack()
        self._period, self._due = 1 / frames_a_second, 0.0
        self.is_open = True

    def show(self, picture: np.ndarray) -> None:
        time.sleep(max(self._due - time.monotonic(), 0))
        self._due = time.monotonic() + self._period
        height, width, _ = picture.shape
        self._image.configure(data=b"P6 %d %d 255 " % (width, height) + picture.tobytes(), format="PPM")
        self._root.update()

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._root.destroy()


class Screen:
    """Renders `worlds` for an adapter, which tells it of each new view."""

    def __init__(self, worlds: Worlds, mode: str | None) -> None:
        if mode not in (None, *MODES):
            raise unknown("render_mode", mode, MODES)
        if mode == "human" and not _has_display():
            raise UsageError(f'render_mode="human" needs a display, but DISPLAY is not set; {_INSTEAD}')
        self.worlds, self.mode = worlds, mode
        self.n_drawn = worlds.n_worlds if worlds.has_task else 1
        """Someone else's env draws only its first world."""
        self._view: View | None = None
        self._window: Window | None = None
        self._frames: dict[int, list[np.ndarray]] = {}

    @property
    def metadata(self) -> dict[str, Any]:
        # Checkers open every mode that is listed, so list only those that work here.
        modes = [mode for mode in MODES if mode != "human" or _has_display()]
        return {"name": self.worlds.name, "render_modes": modes, "render_fps": FRAMES_A_SECOND}

    @property
    def view(self) -> View:
        if self._view is None:
            raise UsageError("call reset() first")
        return self._view

    def update(self, view: View, fresh: np.ndarray | bool) -> None:
        """`fresh` marks the worlds whose episode has just begun."""
        self._view = view
        if self.mode == "human":
            self.render()
        elif self.mode == "rgb_array_list":
            for index, begun in enumerate(np.broadcast_to(fresh, self.worlds.n_worlds)[: self.n_drawn]):
                if begun:
                    self._frames.pop(index, None)
                self._frames.setdefault(index, []).append(self.picture(index))

    def picture(self, index: int = 0) -> np.ndarray:
        if not self.worlds.has_task:
            return self.worlds.picture()
        from commzoo.envs.render.pictures import draw  # Pillow is loaded only by those who draw

        world, agent = np.divmod(self.view.links, self.worlds.n_agents)
        return draw(self.worlds.task, self.worlds.world(index), agent[:, world[0] == index])

    def render(self, index: int = 0) -> np.ndarray | list[np.ndarray] | None:
        """A world's picture, or those of its episode since the last call.

        A window shows the first world. Once its viewer has closed the window, the episode runs on unseen.
        """
        if self.mode == "human":
            self._window = self._window or Window(self.metadata["name"], self.metadata["render_fps"])
            if self._window.is_open:
                self._window.show(self.picture())
        if self.mode == "rgb_array_list":
            return self._frames.pop(index, [])
        return self.picture(index) if self.mode == "rgb_array" else None

    def close(self) -> None:
        """Close the window, and the worlds too."""
        if self._window:
            self._window.close()
        self._window = None
        self.worlds.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_window": None}  # a copy opens its own
