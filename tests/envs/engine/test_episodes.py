"""An episode's start, and the channel's draws in it, depend on the seed, the world and its number alone."""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import pytest
from mpe2 import simple_spread_v4
from toy_tasks import SHIPPED, Counter, assert_same, batch, random_actions, world_of

import commzoo
from commzoo import comms
from commzoo.comms.fusion.knowledge import Messaging
from commzoo.comms.wrappers.learned import MessagePassingWorlds
from commzoo.envs.external.worlds import ExternalWorlds
from commzoo.envs.rng import random, streams

WORLDS, EPISODES = 3, 4


def starts(worlds, policy):
    """What each world shows at the start of each of its first episodes."""
    view, rng = worlds.reset(0), np.random.default_rng(policy)
    found = [[world_of(view, w)] for w in range(worlds.n_worlds)]
    while min(map(len, found)) < EPISODES:
        step = worlds.step(random_actions(worlds, rng))
        for w in np.flatnonzero(step.ended):
            found[w].append(world_of(step.view, w))
    return [each[:EPISODES] for each in found[:WORLDS]]


def assert_all_differ(found):
    flat = [np.concatenate([np.ravel(part) for part in arrays]) for world in found for arrays, _ in world]
    assert len(np.unique(flat, axis=0)) == WORLDS * EPISODES


@pytest.mark.parametrize("name", SHIPPED)
def test_a_task_starts_alike_after_other_actions_and_other_lengths(name):
    found = starts(batch(name, WORLDS, max_cycles=4, noise=0.02), policy=0)
    assert_same(found, starts(batch(name, WORLDS + 2, max_cycles=9, noise=0.02), policy=1))
    assert_all_differ(found)


def test_the_first_episode_draws_from_the_seeds_own_stream():
    first = batch(Counter, 2).reset(7).obs["self"][:, 0, 0]
    assert first.tolist() == [np.float32(random(stream)) for stream in streams(7, 2)]


def test_an_abandoned_episode_counts_as_one():
    played, abandoned = (commzoo.make("Forage-v0", max_cycles=3, noise=0.02) for _ in range(2))
    played.reset(seed=0), abandoned.reset(seed=0)
    while played.agents:
        played.step(dict.fromkeys(played.agents, 1))
    assert_same(played.reset(), abandoned.reset())


@dataclass(frozen=True, kw_only=True)
class Digger(Counter):
    def initial_grid(self):
        return np.ones((1, 1), np.uint8)

    def reset(self, world):
        world.agents[0, 0] = world.grid[0, 0]

    def step(self, world, actions, reward):
        world.grid[0, 0] = 0
        return True


def test_walls_that_an_episode_moved_are_put_back():
    worlds = batch(Digger, 1)
    assert worlds.reset(0).state[0, 0] == worlds.step([[0, 0, 0]]).state[0, 0] == 1


def test_someone_elses_env_starts_alike_however_much_it_drew():
    def noisy(cycles):
        env = simple_spread_v4.parallel_env(max_cycles=cycles)
        step = env.step
        env.step = lambda actions: (env.unwrapped.np_random.random(), step(actions))[1]
        return env

    found = starts(ExternalWorlds(lambda: noisy(2), WORLDS), policy=0)
    assert_same(found, starts(ExternalWorlds(lambda: noisy(3), WORLDS + 1), policy=1))
    assert_all_differ(found)


@pytest.mark.parametrize("channel", [{"loss": 0.5, "burst": 3}, {"noise": 0.05}], ids=str)
def test_the_channel_draws_alike_after_episodes_of_other_lengths(channel):
    def talking(size):  # Counter ends when agent 0 plays 2
        return comms.wrap(batch(Counter, size, n_agents=5, noise=0.01), "pisa-96", channel=channel).inner

    assert_same(starts(talking(WORLDS), policy=0), starts(talking(WORLDS + 1), policy=1), 1e-4)


def test_each_episode_loses_other_messages_and_two_methods_lose_the_same():
    def heard(policy):
        messaging = Messaging.of({"channel": {"loss": 0.5}})
        worlds = MessagePassingWorlds(batch(Counter, WORLDS, n_agents=6), comms.load("pisa-96"), messaging)
        return [[([arrays[1]], 0) for arrays, _ in world] for world in starts(worlds, policy)]  # `hears`

    assert_same(heard(0), heard(1))
    assert_all_differ(heard(0))


def test_a_state_from_the_first_release_leads_to_new_and_repeatable_episodes():
    worlds = batch(Counter, WORLDS)
    first = worlds.reset(0).state
    stored = {name: array.copy() for name, array in worlds.state_dict().items() if name != "next_rngs"}
    twins = [batch(Counter, WORLDS) for _ in range(2)]
    for twin in twins:
        twin.load_state_dict(stored)
    later = [twin.reset().state for twin in twins]
    assert_same(*later)
    assert len(np.unique([*first[:, 0], *later[0][:, 0]])) == 2 * WORLDS


def test_a_restored_batch_meets_the_same_later_episodes():
    worlds, restored = (batch(Counter, 2) for _ in range(2))
    worlds.reset(0), worlds.reset()
    restored.load_state_dict(deepcopy(worlds.state_dict()))
    assert_same(restored.reset(), worlds.reset())
