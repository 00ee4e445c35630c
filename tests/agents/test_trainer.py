from copy import deepcopy

import pytest
from toy_tasks import assert_same

from commzoo.jobs.setup.assembly import assembly
from commzoo.jobs.setup.learning import Learning

SMALL = {"worlds": 3, "steps": 6 * 5 * 3 * 4, "ppo": {"rollout": 5, "minibatch": 24}, "hidden": 8}
LEARNERS = {
    "mappo": {"agent": "mappo", "recurrent": True, "shared": False},
    "network": {"memory": 3, "channel": {"loss": 0.3, "burst": 3, "delay": 2, "noise": 0.01, "budget": 150}},
    "ideal": {"comms": "ideal", "memory": 3, "reader": "latent"},
    "rival": {"comms": "attention", "channel": {"loss": 0.3}, "memory": 2},
    "fine-tuned": {"fine_tune": True},
    "hierarchy": {"agent": "hierarchical", "hierarchy": {"practice": 0.5}},
}


@pytest.mark.parametrize("learner", LEARNERS)
def test_stopping_after_any_update_and_going_on_changes_nothing(learner):
    config = Learning(env_options={"n_agents": 4, "max_cycles": 7}, **SMALL, **LEARNERS[learner])
    scheme = config.scheme()
    unbroken, broken = assembly(config, scheme).trainer(), assembly(config, scheme).trainer()
    while not unbroken.finished:
        state, broken = deepcopy(broken.state_dict()), assembly(config, scheme).trainer()
        broken.load_state_dict(state)
        assert broken.update() == unbroken.update()
    assert_same(*(dict(each.team.weights.state_dict()) for each in (broken, unbroken)))
    assert broken.finished and broken.total == config.steps


def test_a_car_starts_with_no_memory_of_the_car_that_had_its_slot():
    config = Learning(env="TrafficJunction-v0", comms="none", recurrent=True, worlds=16).resolved()
    stage = assembly(config, config.scheme()).trainer().stages[0]
    (experience,), actor = stage.collector.collect(45).experiences, stage.team.actors[0]
    chose, ended = experience.chose, experience.terminated | experience.truncated
    arrived = chose[1:] & (~chose[:-1] | ended[:-1])
    assert (arrived & chose[:-1]).any() and (arrived & ~chose[:-1]).any()
    observed = experience.acted_on()
    from_nothing = actor.features(observed._replace(memory=0 * observed.memory))
    afresh = (from_nothing == experience.features[: chose.numel()]).all(1).view_as(chose)
    assert (afresh[1:] == arrived)[chose[1:]].all()
