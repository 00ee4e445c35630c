"""Time frozen fusion on one thread: a round against its two matrix products, scaling, and each interface."""

import tracemalloc

import numpy as np
import torch

import commzoo
from commzoo import comms
from commzoo.comms.reencoding import PairClassifier, Reencoding
from commzoo.jobs.setup.setting import Setting
from scripts.timing import seconds

SCHEME = comms.load("pisa-96")


def teams(agents: int, neighbours: int, share: float, rng: np.random.Generator) -> tuple[torch.Tensor, ...]:
    """Teams of 50 around 16 objects. Each agent senses a `share` of them, and hears random teammates."""
    objects = np.repeat(rng.standard_normal((agents // 50, 16, 6), np.float32), 50, axis=0)
    receivers = np.repeat(np.arange(agents), neighbours)
    senders = receivers // 50 * 50 + (receivers + rng.integers(1, 50, len(receivers))) % 50
    z = SCHEME.codec.encode(objects, rng.random((agents, 16)) < share)
    return z, torch.from_numpy(np.array([senders, receivers]))


def rounds() -> None:
    print("| agents | neighbours | objects held | us a round | us bare | ratio | bytes a link |")
    rng, matrix = np.random.default_rng(0), torch.randn(96, 96)
    for agents, neighbours, share in [
        (4000, 3, 1),
        (4000, 3, 0.5),
        (1000, 3, 1),
        (10_000, 3, 1),
        (10_000, 30, 1),
    ]:
        z, links = teams(agents, neighbours, share, rng)
        one = seconds(lambda z=z, links=links: SCHEME.fuse(z, links, rounds=1))
        bare = seconds(lambda z=z: z @ matrix @ matrix)
        with torch.profiler.profile(profile_memory=True) as profile:
            tracemalloc.start()
            SCHEME.fuse(z, links, rounds=1)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        peak += sum(max(event.self_cpu_memory_usage, 0) for event in profile.events())
        print(
            f"| {agents:,} | {neighbours} | {16 * share:g} | {1e6 * one / agents:.2f} "
            f"| {1e6 * bare / agents:.2f} | {one / bare:.1f} | {peak / links.shape[1]:.0f} |"
        )
    z, links = teams(200, 3, 1, rng)
    paper = Reencoding(SCHEME.codec, PairClassifier(6))
    print(f"the paper's layer: {1e6 * seconds(lambda: paper(z, links, 1)) / 200:.0f} us an agent")


def interfaces() -> None:
    node, objects = comms.Node(SCHEME, 0), np.random.default_rng(0).standard_normal((16, 6))
    node.observe(objects)
    message = node.message()
    for name, call in {
        "observe": lambda: node.observe(objects),
        "message": node.message,
        "receive": lambda: node.receive(message),
    }.items():
        print(f"node.{name}: {1e6 * seconds(call):.0f} us")

    env = comms.wrap(commzoo.make("Forage-v0", max_cycles=10**9), SCHEME)
    actions = dict.fromkeys(env.reset(seed=0)[0], 0)
    print(
        f"a wrapped Forage env, 8 agents, 3 rounds: {1e6 * seconds(lambda: env.step(actions)):.0f} us a step"
    )
    for label, options in {
        "3 rounds": {},
        "1 round, memory": {"rounds": 1, "memory": 10},
        "1 round, memory, loss, delay and a budget": {
            "rounds": 1,
            "memory": 10,
            "channel": {"loss": 0.3, "burst": 4, "delay": 1, "budget": 100},
        },
    }.items():
        worlds = comms.wrap(commzoo.make_batch("Forage-v0", 512, threads=1), SCHEME, **options)
        worlds.reset(seed=0)
        moves = np.random.default_rng(0).integers(9, size=(512, 8))
        rate = moves.size / seconds(lambda worlds=worlds, moves=moves: worlds.step(moves))
        print(f"a wrapped batch of 512, {label}: {rate / 1e3:.0f}k agent-steps a second")


def training() -> None:
    """A step of the batch that `commzoo train` uses, with resets and without the policy."""
    tight = {"channel": {"budget": 11}}
    for options in {"comms": "none"}, {}, {"env": "Track-v0"}, {"comms": "raw", **tight}:
        setting, rng = Setting.of(options), np.random.default_rng(0)
        worlds = setting.batch(setting.scheme(), 64)
        worlds.reset(seed=0)
        moves = rng.integers(9, size=(100, 64, worlds.n_agents))
        took = seconds(lambda worlds=worlds, moves=moves: [worlds.step(each).reward for each in moves])
        print(f"the trainer's batch of 64, {options}: {1e3 * took / len(moves):.2f} ms a step")


if __name__ == "__main__":
    torch.set_num_threads(1)
    with torch.no_grad():
        rounds()
        interfaces()
        training()
