"""Gymnasium ids of the mazes for one agent. Entry points are strings, so this imports no Numba."""

import gymnasium

_MODULE = "commzoo.envs.mazes.env"

gymnasium.register("commzoo/Maze-v0", f"{_MODULE}:MazeEnv")
gymnasium.register("commzoo/TwoRoom-v0", f"{_MODULE}:MazeEnv", kwargs={"layout": "two_room"})
gymnasium.register("commzoo/Obstacles-v0", f"{_MODULE}:MazeEnv", kwargs={"layout": "obstacles"})
gymnasium.register("commzoo/ThreeRoom-v0", f"{_MODULE}:MazeEnv", kwargs={"layout": "three_room"})
gymnasium.register("commzoo/FourRoom-v0", f"{_MODULE}:FourRoomEnv")
