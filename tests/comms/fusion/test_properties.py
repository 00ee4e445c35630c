"""Objects that are well apart are each held exactly once, whatever the setting."""

from functools import cache

import numpy as np
import pytest
import torch
from plain import chain

from commzoo import comms
from commzoo.comms import controls
from commzoo.comms.codecs import codec_class
from commzoo.comms.fusion.knowledge import Messaging
from commzoo.comms.network.teams import Network
from commzoo.envs.sensor import Sensor
from commzoo.pretrain.codec import calibrate, prepare
from commzoo.pretrain.scenes import gaussian

CAPACITY, AGENTS, STEPS = 8, 4, 12


@cache
def scheme_for(codec, width, scale):
    """`sort-pad` meets a budget on a grid, and `pca` by quantising its latent."""
    made = codec_class(codec)(width=width, capacity=CAPACITY, latent=CAPACITY * width + 1)
    made.scale.fill_(scale)
    if codec == "sort-pad":
        return controls.raw(made, None)
    rng, source = np.random.default_rng(0), gaussian(CAPACITY, width, scale=scale)
    prepare(made, source, rng)
    calibrate(made, source, rng, sets=256)
    scheme = comms.Scheme(made).freeze()
    scheme.filter.log_radius.copy_(torch.log(0.003 * made.scale))
    return scheme


class Case:
    """A random setting. Objects may spread far more or far less than the scheme's scale suggests."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.width = width = [2, 3, 6, 30, 256][seed % 5]
        scale, self.count = [1.0, 1e-3, 500.0][seed % 5 % 3], int(rng.integers(1, 7))
        self.scheme = scheme_for(["sort-pad", "pca"][seed // 5 % 2], width, scale)
        self.gap = scale * rng.choice([0.5, 3, 20])
        places = np.stack([rng.permutation(7) for _ in range(width)], axis=1)[: self.count]
        self.start = self.gap * (places - 3 + rng.uniform(-0.05, 0.05, places.shape))
        self.speed = self.gap * rng.choice([0, 0.01])
        self.velocity = self.speed * rng.uniform(-1, 1, self.start.shape)
        self.noise = self.gap * rng.choice([0, 0.02])
        self.memory = int(rng.choice([0, 2, 20]))
        self.budget = rng.choice(
            [None, 6 + self.count * (5 + width * 3 // 2), 6 + self.count * (8 + 3 * width)]
        )
        self.drift = rng.choice([None, self.speed])

    def readings(self, step, agents=AGENTS):
        errors = self.noise * self.rng.standard_normal((agents, *self.start.shape))
        return self.start + step * self.velocity + errors

    def copies(self, known, step):
        """How often each object is held. What is held must lie nearer to it than to any other."""
        gaps = np.sqrt(np.square(known[:, None] - (self.start + step * self.velocity)).mean(2))
        assert (gaps.min(1) < 0.4 * self.gap).all()
        return np.bincount(gaps.argmin(1), minlength=self.count)


@pytest.mark.parametrize("seed", range(40))
def test_nodes_whose_messages_are_late_repeated_and_reordered(seed):
    case = Case(seed)
    rng, options = case.rng, {key: getattr(case, key) for key in ("memory", "budget", "noise", "drift")}
    nodes, on_their_way = [comms.Node(case.scheme, i, **options) for i in range(AGENTS)], []
    for step in range(STEPS):
        for node, readings in zip(nodes, case.readings(step), strict=True):
            node.observe(rng.permutation(readings[rng.random(case.count) < 0.7]))
        for sender in nodes:
            message = sender.message()
            assert len(message) <= (case.budget or np.inf)
            receivers = [node for node in nodes if node is not sender] * 2
            on_their_way += [(step + rng.integers(4), node, message) for node in receivers]
        for k in rng.permutation(len(on_their_way)):
            due, receiver, message = on_their_way[k]
            if due == step:
                receiver.receive(message)
        counts = np.array([case.copies(node.known(), step) for node in nodes])
        assert counts.max() <= 1
    assert counts.min() == 1


@pytest.mark.parametrize("seed", range(100, 140))
def test_a_ring_of_agents_on_a_lossy_noisy_and_slow_channel(seed):
    case = Case(seed)
    rng, static = case.rng, case.gap / float(case.scheme.codec.scale[0]) * case.rng.choice([0, 0.005])
    channel = {"budget": case.budget, "noise": static, "delay": int(rng.integers(3)), "loss": 0.1}
    sensor = Sensor(case.width, noise=case.noise, drift=case.drift)
    network = Network(case.scheme, Messaging(memory=case.memory, channel=channel), sensor, 1, AGENTS)
    network.seed(seed)
    for step in range(STEPS):
        mask = rng.random((AGENTS, case.count)) < 0.7
        mask[0] = True
        known, _ = network.step(case.readings(step), mask, chain(AGENTS, closed=True), None)
        held = (objects[:size] for objects, size in zip(known.objects, known.sizes, strict=True))
        counts = np.array([case.copies(objects, step) for objects in held])
        assert counts.max() <= 1
    assert counts.min() == 1
