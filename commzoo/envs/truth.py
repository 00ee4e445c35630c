"""Scoring what agents know against a task's true objects: those that they miss, and ghosts."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from commzoo.envs.engine.jit import njit
from commzoo.envs.worlds import Step, View, Worlds, WorldsWrapper

type Array = np.ndarray
_COUNTS = ("sensed_by_team", "missed", "ghosts")


class ScoredWorlds(WorldsWrapper):
    """Changes nothing, and adds to each step's `final.info` three counts for every agent that is present.

    The objects that an agent knows are paired one to one with true objects that lie within `radius`, in as
    many pairs as possible. `sensed_by_team` counts the true objects that any agent senses in that step,
    and `missed` those of them that have no pair. `ghosts` counts the known objects that have none. So an
    object that is remembered where it still lies is no ghost, but a second copy of one is.
    """

    def __init__(self, inner: Worlds) -> None:
        super().__init__(inner)
        self.radius = max(self.task.sense_range / 4, 4 * max(self.task.object_noise()[:2]))

    def reset(self, seed: int | None = None) -> View:
        return self.inner.reset(seed)

    def advance(self, actions: Any) -> Step:
        step = self.inner.advance(actions)
        view = step.final._replace(info={**step.final.info, **self.counts(step.final)})
        return step._replace(view=view, final=view)

    def restart(self, step: Step) -> View:
        return self.inner.restart(step)

    def counts(self, view: View) -> dict[str, Array]:
        task, (n_worlds, n_agents, _) = self.task, view.ids.shape
        objects = view.state[:, -1 - task.object_count * task.object_width : -1]
        truth = np.ascontiguousarray(objects.reshape(n_worlds, task.object_count, -1)[..., :2])
        known = np.ascontiguousarray(view.obs["objects"][..., :2], np.float32)
        counts = np.zeros((len(_COUNTS), n_worlds, n_agents), np.int64)
        _count(truth, view.ids, known, np.ascontiguousarray(view.obs["mask"], bool), self.radius, counts)
        return dict(zip(_COUNTS, counts if view.present is None else counts * view.present, strict=True))


def as_shares(means: Mapping[str, float]) -> dict[str, float]:
    """Mean infos, with `missed` and `ghosts` as shares of what the team sensed. Without that, neither."""
    others = {name: value for name, value in means.items() if name not in _COUNTS}
    if sensed := means.get("sensed_by_team"):
        return others | {name: means[name] / sensed for name in ("missed", "ghosts")}
    return others


@njit(cache=True, nogil=True)
def _count(truth: Array, ids: Array, known: Array, mask: Array, radius: float, counts: Array) -> None:
    n_objects, slots = truth.shape[1], mask.shape[2]
    pair_of, room = np.full(n_objects, -1), np.empty((4, slots), np.int64)
    for w in range(len(truth)):
        is_sensed = np.zeros(n_objects + 1, np.bool_)  # the last is for the -1 of other rows
        for obj in ids[w].flat:
            is_sensed[obj] = True
        order = np.argsort(truth[w, :, 0])
        every, sensed = truth[w][order], truth[w][order[is_sensed[order]]]
        for agent in range(mask.shape[1]):
            # The best pairing with all objects can always be chosen to include a best one with the sensed.
            rows, places = mask[w, agent], known[w, agent]
            counts[0, w, agent] = len(sensed)
            counts[1, w, agent] = len(sensed) - _most_pairs(places, rows, sensed, radius, pair_of, room)
            counts[2, w, agent] = rows.sum() - _most_pairs(places, rows, every, radius, pair_of, room)


@njit(cache=True)
def _most_pairs(known: Array, rows: Array, truth: Array, radius: float, pair_of: Array, room: Array) -> int:
    """The size of a largest matching, by augmenting paths. `truth` is sorted by x.

    `pair_of` is -1 for every true object, before and afterwards. `room` is for four numbers a known object.
    """
    paired_with, reached_from, reached_in, queue = room[0], room[1], room[2], room[3]
    paired_with[:], reached_in[:], pairs = -1, -1, 0
    for start in range(len(known)):
        if not rows[start]:
            continue
        queue[0], reached_in[start], done, queued, free, k = start, start, 0, 1, -1, start
        while done < queued and free < 0:
            k, done = queue[done], done + 1
            for obj in range(np.searchsorted(truth[:, 0], known[k, 0] - radius), len(truth)):
                dx, dy, rival = truth[obj, 0] - known[k, 0], truth[obj, 1] - known[k, 1], pair_of[obj]
                if dx > radius:
                    break
                if dx * dx + dy * dy > radius * radius:
                    continue
                if rival < 0:
                    free = obj
                    break
                if reached_in[rival] != start:
                    reached_in[rival], reached_from[rival], queue[queued] = start, k, rival
                    queued += 1
        pairs += free >= 0
        while free >= 0:  # each on the path takes the object that the one after it has given up
            pair_of[free] = k
            paired_with[k], free, k = free, paired_with[k], reached_from[k]
    for obj in paired_with:
        if obj >= 0:
            pair_of[obj] = -1
    return pairs
