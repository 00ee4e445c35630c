"""The pedestrians' benchmark, on a synthetic crowd that walks and turns as a real one does."""

from functools import partial

import numpy as np
import pytest

from commzoo import comms
from scripts.pedestrians.scene import DRIFT, NOISE, errors, watch
from scripts.pedestrians.tracker import Tracker


def crowd(frames, people=40, seed=0):
    """About 0.3 m a frame, in a square of 15 m. Whoever leaves it comes in at the other side."""
    rng = np.random.default_rng(seed)
    places, velocities = rng.uniform(0, 15, (people, 2)), rng.normal(0, 0.22, (people, 2))
    for _ in range(frames):
        velocities = 0.97 * velocities + rng.normal(0, 0.055, (people, 2))
        places = (places + velocities) % 15
        yield places


@pytest.mark.parametrize(
    ("options", "most"),
    [
        ({"memory": 1}, 0.06),
        ({"memory": 3}, 0.1),
        ({"memory": 1, "budget": 60}, 0.08),
        ({"memory": 3, "drift": None}, 0.1),
    ],
)
def test_six_nodes_miss_and_invent_few_people(options, most):
    frames, sensor = list(crowd(50)), {"noise": [NOISE] * 2 + [0] * 4, "drift": [DRIFT] * 2 + [0] * 4}
    ours = sum(
        errors(list(watch(frames, partial(comms.Node, comms.load("pisa-384"), **sensor | options), 6, 1)))
    )
    control = sum(errors(list(watch(frames, lambda _: Tracker(options["memory"]), 2, 1))))
    assert ours <= most and ("budget" in options or ours < control)
