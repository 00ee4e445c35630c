"""Predator-Prey against its published rules, written out plainly, and their known answers."""

import numpy as np
import pytest
from toy_tasks import assert_in_spaces, batch

from commzoo import comms
from commzoo.agents.evaluation import play
from commzoo.comms.network.messaging import Messaging
from commzoo.comms.wrappers.fused import FusedWorlds
from commzoo.envs.policies import ScriptedPolicy
from commzoo.envs.tasks.predator_prey import DOWN, LEFT, RIGHT, STAY, UP
from commzoo.errors import UsageError

NAME = "PredatorPrey-v0"
LEVELS = {
    "easy": (5, 3, 0, 20),
    "medium": (10, 5, 1, 40),
    "hard": (20, 10, 1, 80),
}  # side, team, vision, steps
every_level = pytest.mark.parametrize("level", LEVELS)


def cells_of(points, side):
    """[..., 2]: row and column."""
    exact = (points[..., 1::-1] * (-1, 1) + 1) * side / 2 - 0.5
    np.testing.assert_allclose(exact, exact.round(), atol=1e-4)
    return exact.round().astype(int)


def towards_prey(worlds, side):
    down, right = np.moveaxis(cells_of(worlds.objects[:, :1], side) - cells_of(worlds.agents, side), -1, 0)
    return np.select([down > 0, down < 0, right > 0, right < 0], [DOWN, UP, RIGHT, LEFT], STAY)


def plain_move(cell, action, prey, side):
    down, right = [(-1, 0), (0, 1), (1, 0), (0, -1), (0, 0)][action]
    moved = [cell[0] + down, cell[1] + right]
    return cell if cell == prey or min(moved) < 0 or max(moved) >= side else moved


@every_level
def test_the_batch_plays_as_the_plain_rules(level):
    (side, team, vision, steps), count, rng = LEVELS[level], 6, np.random.default_rng(0)
    worlds, endings = batch(NAME, count, level=level), set()
    worlds.reset(0)
    ages, guided = np.zeros(count), np.linspace(0, 0.8, count)[:, None]
    for _ in range(steps + 1):
        before = cells_of(worlds.objects, side).tolist()
        chance = rng.integers(5, size=(count, team))
        actions = np.where(rng.random((count, team)) < guided, towards_prey(worlds, side), chance)
        step, ages = worlds.step(actions), ages + 1
        assert_in_spaces(worlds, step.final)
        assert step.final_links.shape[1] == count * team * (team - 1)
        for w, (prey, *predators) in enumerate(before):
            predators = [plain_move(*pair, prey, side) for pair in zip(predators, actions[w], strict=True)]
            arrived = [cell == prey for cell in predators]
            own, objects, mask = (step.final_obs[key][w] for key in ("self", "objects", "mask"))
            assert cells_of(own, side).tolist() == predators and own[:, 2].tolist() == arrived
            assert step.reward[w].tolist() == pytest.approx([0 if there else -0.05 for there in arrived])
            assert step.terminated[w] == all(arrived)
            assert step.truncated[w] == (ages[w] == steps and not all(arrived))
            things = [
                [*cell, k == 0, predators.count(cell), 0, 0] for k, cell in enumerate([prey, *predators])
            ]
            for (row, column), rows, filled in zip(predators, objects, mask, strict=True):
                seen = [each for each in things if max(abs(each[0] - row), abs(each[1] - column)) <= vision]
                assert np.c_[cells_of(rows[filled], side), rows[filled, 2:]].tolist() == seen
            if step.ended[w]:
                assert step.figures["success"][w] == all(arrived)
                endings.add(all(arrived))
        ages *= ~step.ended
    assert endings == {False, True}


def test_all_start_on_distinct_cells_and_every_cell_is_as_likely():
    worlds = batch(NAME, 5000, level="easy")
    worlds.reset(0)
    cells = cells_of(worlds.objects, 5) @ (5, 1)
    assert np.diff(np.sort(cells), axis=1).all()
    for column in cells.T:
        assert np.abs(np.bincount(column, minlength=25) - 200).max() < 4 * 200**0.5


@pytest.mark.parametrize(("level", "floor"), [("easy", 4.67), ("medium", 10.43), ("hard", 23.06)])
def test_a_team_that_knows_the_preys_place_takes_as_long_as_published(level, floor):
    worlds = batch(NAME, 6000, level=level, radio_range=0, max_objects=1)
    found = play(lambda obs, fresh: towards_prey(worlds, LEVELS[level][0]), worlds, seed=0)
    assert found.lengths.mean() == pytest.approx(floor, abs=3 * found.lengths.std() / 6000**0.5)
    assert found.figures["success"] == 1


@pytest.mark.parametrize("level", ["easy", "medium"])
def test_messages_shorten_the_scripts_search(level):
    def length(rounds):
        worlds = FusedWorlds(batch(NAME, 128, level=level), comms.load("pisa-96"), Messaging(rounds=rounds))
        return play(ScriptedPolicy(worlds.task, 0), worlds, seed=0).lengths.mean()

    assert length(rounds=1) < 0.6 * length(rounds=0)


def test_arriving_on_the_last_step_is_a_success():
    worlds, prey = batch(NAME, 2, level="easy", n_agents=1, max_cycles=1), [[0.03, 0, 0, 0, 0, 0]] * 2
    worlds.start_from({"agents": [[-0.37, 0.1, 0]], "objects": prey}, seed=0)
    step = worlds.step([[RIGHT], [UP]])
    assert (step.terminated.tolist(), step.truncated.tolist()) == ([True, False], [False, True])
    assert step.figures["success"].tolist() == [1, 0]


def test_a_team_must_leave_a_cell_for_the_prey():
    assert batch(NAME, 1, level="easy", n_agents=24).reset(0).obs["self"][..., 2].sum() == 0
    with pytest.raises(UsageError, match="below the 25 cells"):
        batch(NAME, 1, level="easy", n_agents=25)
