"""What adapters tell of each agent beside its observation: counts, presence, masks and figures."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from commzoo.envs.tally import figure_name
from commzoo.envs.worlds import Step, View

type Array = np.ndarray


def agent_info(view: View, step: Step | None = None) -> dict[str, Array]:
    """Arrays [worlds, agents, ...], under the same keys at every step. `step` is the one that gave `view`.

    They are a wrapper's counts and, where the worlds have them, `present` and a flat `action_mask`.
    An agent that is not present may choose anything, since its action is ignored.
    """
    info = dict(view.info)
    if view.present is not None:
        info["present"] = view.present.copy() if step is None else view.present & ~step.left
    if view.action_mask is not None:
        absent = ~info["present"][..., None] if "present" in info else False
        info["action_mask"] = (view.action_mask | absent).astype(np.int8)
    return info


def endings(step: Step) -> tuple[Array, Array]:
    """`terminated` and `truncated` [worlds * agents], where each agent is a single-agent env.

    That env ends with its agent's own episode, and in any case with its world.
    """
    n_agents = step.reward.shape[1]
    terminated, truncated = step.terminated.repeat(n_agents), step.truncated.repeat(n_agents)
    if (own := step.own_turns) is None:
        return terminated, truncated
    terminated = own.terminated.ravel() | (terminated & ~own.truncated.ravel())
    return terminated, (own.truncated.ravel() | truncated) & ~terminated


def ending_of(step: Step, agent: int) -> tuple[bool, bool]:
    """`endings` of one agent, in a batch of one world."""
    if step.own_turns is None:
        return step.terminated.item(), step.truncated.item()
    terminated, truncated = endings(step)
    return terminated.item(agent), truncated.item(agent)


def figures_of_world(step: Step, world: int = 0) -> dict[str, float]:
    """What the env reports of the episode that `step` ended in `world`, if it did."""
    return {
        figure_name(name): each.item(world) for name, each in step.figures.items() if np.isfinite(each[world])
    }


def info_rows(info: Mapping[str, Array], count: int) -> list[dict[str, Any]]:
    """`agent_info` as one dict for each of `count` agents."""
    rows: list[dict[str, Any]] = [{} for _ in range(count)]
    fill_rows(rows, info)
    return rows


def fill_rows(rows: Collection[dict[str, Any]], info: Mapping[str, Array]) -> None:
    """Add each agent's part of `info` to its dict. Single numbers become Python's."""
    for key, values in info.items():
        column = values.ravel().tolist() if values.ndim == 2 else values.reshape(len(rows), -1).copy()
        for row, value in zip(rows, column, strict=True):
            row[key] = value
