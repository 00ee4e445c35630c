"""Codecs, shipped schemes, and the ways in which a team uses one."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import torch

import commzoo
from commzoo import comms, pretrain
from commzoo.comms.aggregation import CodecAggregation
from commzoo.comms.algebra import LatentSet
from commzoo.comms.codecs import CODECS, Codec, codec_class
from commzoo.jobs.setup.setting import DEFAULT_SCHEME
from commzoo.pretrain.codec import draw, prepare, train_codec
from commzoo.pretrain.scenes import gaussian
from scripts import benchmark_envs as plays
from scripts.speed.timing import Case, Work, doing
from scripts.speed.worlds import AGENTS, by_agent

SETS, TEAM = (7, 1213), 7
MESSAGING: dict[str, Any] = {"rounds": 0, "memory": 7}
CHANNEL: dict[str, Any] = {
    "range": 0.7,
    "walls": True,
    "loss": 0.23,
    "delay": 3,
    "noise": 0.03,
    "budget": 131,
}

_scheme = cache(comms.load)


def _sets(codec: Codec, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    return draw(codec, gaussian(codec.capacity, codec.width), np.random.default_rng(0), count)


def _round_trip(codec: Codec, count: int) -> Work:
    x, mask = _sets(codec, count)

    def trip() -> None:  # with the true counts, because an untrained codec reads arbitrary ones
        slots, sizes, _ = codec.arrange(x, mask)
        codec.unpack(codec.pack(slots, sizes), sizes)

    return doing(count, torch.no_grad()(trip))


def _descending(codec: Codec, batch: int) -> Work:
    source, rng = gaussian(codec.capacity, codec.width), np.random.default_rng(0)
    return doing(batch, train_codec, codec, source, rng, steps=1, batch=batch)


def codecs() -> Iterator[Case]:
    for name in CODECS:
        codec = codec_class(name)(width=5, capacity=13, latent=66)
        prepare(codec, gaussian(codec.capacity, codec.width), np.random.default_rng(0))
        yield Case(f"`{name}`: a round trip", SETS, "sets", "set", partial(_round_trip, codec))
        if [*codec.parameters()]:
            yield Case(f"`{name}`: a training step", (7, 211), "sets", "set", partial(_descending, codec))


def _fusing(name: str, agents: int) -> Work:
    """Teams in which each agent senses a third of a full set, and hears the next two agents."""
    scheme, rng, rows = _scheme(name), np.random.default_rng(0), np.arange(agents)
    objects = rng.standard_normal((agents // TEAM, scheme.codec.capacity, scheme.codec.width), np.float32)
    z = scheme.codec.encode(objects.repeat(TEAM, 0), rng.random((agents, objects.shape[1])) < 1 / 3)
    links = np.hstack([[rows // TEAM * TEAM + (rows + ahead) % TEAM, rows] for ahead in (1, 2)])
    return doing(agents, scheme.fuse, z, torch.from_numpy(links))


def _coding(name: str, count: int) -> Work:
    codec = _scheme(name).codec
    x, mask = _sets(codec, count)
    return doing(count, lambda: codec.decode(codec.encode(x, mask)))


def _adding(count: int) -> Work:
    codec = _scheme(DEFAULT_SCHEME).codec
    half = LatentSet.encode(codec, torch.randn(count, codec.capacity // 2, codec.width))
    return doing(count, lambda: half + half)


def _aggregating(count: int) -> Work:
    codec = _scheme(DEFAULT_SCHEME).codec
    x, mask = _sets(codec, count)
    return doing(count, CodecAggregation(codec), x[mask], mask.nonzero()[:, 0], dim_size=count)


def _fitting(steps: int) -> Work:
    return doing(steps, pretrain.fit, commzoo.make("Forage-v0", n_agents=5), steps=steps)


def schemes() -> Iterator[Case]:
    for name in comms.shipped():
        yield Case(f"`{name}`: `load`", (1,), "", "", lambda _, name=name: doing(1, comms.load, name))
        yield Case(f"`{name}`: `encode`, `decode`", SETS, "sets", "set", partial(_coding, name))
        yield Case(f"`{name}`: `fuse`", (TEAM, 431 * TEAM), "agents", "agent", partial(_fusing, name))
    yield Case("`LatentSet + LatentSet`", SETS, "sets", "set", _adding)
    yield Case("`CodecAggregation`", SETS, "sets", "set", _aggregating)
    yield Case("`pretrain.fit` on Forage", (3, 173), "steps", "step", _fitting)


def _wrapped_batch(options: dict[str, Any], count: int) -> Work:
    worlds = commzoo.make_batch("Rescue-v0", count, max_cycles=19)  # it has walls
    wrapped = comms.wrap(worlds, _scheme(DEFAULT_SCHEME), **options)
    return by_agent(plays.batch_play(wrapped), worlds.n_agents)


def _wrapped_env(agents: int) -> Work:
    env = commzoo.make("Forage-v0", n_agents=agents, max_cycles=19)
    return by_agent(plays.parallel_play(comms.wrap(env, _scheme(DEFAULT_SCHEME))), agents)


def _node(heard: int) -> Work:
    node, other = (comms.Node(_scheme(DEFAULT_SCHEME), identity) for identity in range(2))
    objects = np.random.default_rng(0).standard_normal((13, 6))
    other.observe(objects[4:])
    message = other.message()

    def step() -> None:
        node.observe(objects[:9])
        node.message()
        for _ in range(heard):
            node.receive(message)

    return doing(heard, step)


def network() -> Iterator[Case]:
    settings: dict[str, dict[str, Any]] = {"the defaults": {}}
    settings |= {f"`{name}={value}`": {name: value} for name, value in MESSAGING.items()}
    settings |= {f"`{name}={value}`": {"channel": {name: value}} for name, value in CHANNEL.items()}
    settings["`loss=0.23, burst=5`"] = {"channel": {"loss": 0.23, "burst": 5}}
    for label, options in settings.items():
        yield Case(f"a batch, {label}", (3, 277), "worlds", "agent-step", partial(_wrapped_batch, options))
    yield Case("a ParallelEnv", AGENTS, "agents", "agent-step", _wrapped_env)
    yield Case("a `Node`: one step", (1, 37), "messages heard", "message", _node)
