"""Error against bytes: fitted codecs and sort-and-pad, through the same quantiser."""

from collections.abc import Callable
from functools import partial
from itertools import count

import numpy as np
import torch
from mpe2.simple_reference import simple_reference  # type: ignore[import-untyped]
from mpe2.simple_spread import simple_spread  # type: ignore[import-untyped]
from pettingzoo import ParallelEnv
from torch import Tensor

from commzoo.comms.codecs import Codec, codec_class
from commzoo.pretrain.codec import calibrate, prepare
from commzoo.pretrain.scenes import Source
from scripts.pisa_paper import digit_sets, random_sets
from scripts.pisa_paper.measure import through_bytes
from scripts.pisa_paper.store import Store
from scripts.pisa_paper.training import TEST_SEED, TRAINING_SEED

BITS = (0.25, 0.5, 1, 2, 4, 8)  # for each number of a full set, besides a byte each for count and scale
ENVS: dict[str, Callable[[], ParallelEnv]] = {
    "simple_spread, 3 agents": partial(simple_spread.parallel_env, N=3),
    "simple_spread, 6 agents": partial(simple_spread.parallel_env, N=6),
    "simple_reference": simple_reference.parallel_env,
}
type Trial = tuple[dict[str, Codec], Tensor]  # codecs by name, and full sets that none of them has seen


def curves(store: Store, mnist: digit_sets.Experiment) -> dict[str, dict[str, list[float]]]:
    """For each kind of data: "bytes", and each codec's MSE at those, in units of the data's variance."""
    trials: dict[str, Callable[[], Trial]] = {
        "Gaussian": partial(_gaussian, store),
        "MNIST pixels": lambda: _digits(
            *(x[..., 2:-2, 2:-2].flatten(1).numpy() for x in (mnist.train, mnist.test))
        ),
        "MNIST codes": partial(_codes, mnist),
        **{name: partial(_observations, make) for name, make in ENVS.items()},
    }

    def curve(name: str) -> dict[str, list[float]]:
        codecs, x = trials[name]()
        budgets = [2 + int(bits * x[0].numel() / 8) for bits in BITS]
        errors = {key: [through_bytes(c, x, size)["mse"] for size in budgets] for key, c in codecs.items()}
        standardised = (x - codecs["pca"].shift) / codecs["pca"].scale
        return {"bytes": [*budgets], **errors, "min-max": [_min_max(standardised, size) for size in budgets]}

    labels = {name: name.replace("MNIST", mnist.name).replace(",", "").replace(" ", "-") for name in trials}
    return {name: store.result(f"bytes-{labels[name]}", partial(curve, name)) for name in trials}


def least_bytes(store: Store, correlation: float) -> dict[str, int]:
    """The smallest budget at which each exact codec carries full Gaussian sets at `correlation`."""

    def compute() -> dict[str, int]:
        codecs, x = _gaussian(store)
        return {
            name: next(
                n for n in count(64) if through_bytes(codecs[name], x, n)["correlation"] >= correlation
            )
            for name in ("pisa", "pca", "sort-pad")
        }

    return store.result(f"bytes-for-{correlation}", compute)


def _min_max(x: Tensor, budget: int) -> float:
    """The MSE of a second control: equally many even levels across the range of each column that varies.

    The shared quantiser expects bell-shaped numbers, and pixels and flags are not. This control is told the
    ranges of the test data, and takes the better of levels at the ends or in the middles of its cells.
    """
    low, span = x.amin((0, 1)), x.amax((0, 1)) - x.amin((0, 1))
    levels = int(2 ** (8 * (budget - 1) / (x.shape[1] * int((span > 0).sum()))))
    if levels < 2:
        return x.var((0, 1)).mean().item()
    share = ((x - low) / span).nan_to_num()
    ends = (share * (levels - 1)).round() / (levels - 1)
    middles = ((share * levels).floor().clamp(max=levels - 1) + 0.5) / levels
    return min(((found - share) * span).square().mean().item() for found in (ends, middles))


def _closed_form(build: Callable[..., Codec], source: Source) -> dict[str, Codec]:
    """Both get a latent that loses nothing, so that the quantiser alone decides what is sent."""
    plain = build("sort-pad")
    codecs = {"sort-pad": plain, "pca": build("pca", latent=plain.latent)}
    for codec in codecs.values():
        rng = np.random.default_rng(TRAINING_SEED)
        prepare(codec, source, rng)
        calibrate(codec, source, rng)
    return codecs


def _gaussian(store: Store) -> Trial:
    codecs = _closed_form(lambda name, **settings: codec_class(name)(**settings), random_sets.SOURCE)
    codecs |= {name: random_sets.trained(store, name, 96)[0] for name in ("pisa", "pisa-mlp")}
    return codecs, random_sets.fresh_sets(codecs["pisa"], 2000)[0]


def _digits(train: np.ndarray, test: np.ndarray) -> Trial:
    build = partial(digit_sets.evenly_scaled, objects=train)
    x, _ = digit_sets.sets_of(test)(np.random.default_rng(TEST_SEED), 250)
    return _closed_form(build, digit_sets.sets_of(train)), torch.from_numpy(x)


def _codes(mnist: digit_sets.Experiment) -> Trial:
    codecs, x = _digits(*mnist.codes)
    return codecs | {"pisa-mlp": mnist.codec("pisa-mlp", digit_sets.LATENTS["1/4"])}, x


def _observations(make: Callable[[], ParallelEnv]) -> Trial:
    """Each step of random play is one set, with an object for each agent."""
    train, test = _played(make(), range(160)), _played(make(), range(1000, 1040))
    _, agents, width = train.shape

    def source(rng: np.random.Generator, sets: int) -> tuple[np.ndarray, np.ndarray]:
        return train[rng.integers(len(train), size=sets)], np.full(sets, agents)

    def build(name: str, **settings: int) -> Codec:
        codec, spread = codec_class(name)(capacity=agents, width=width, **settings), train.std((0, 1))
        codec.shift.copy_(torch.from_numpy(train.mean((0, 1))))
        codec.scale.copy_(torch.from_numpy(np.where(spread > 0, spread, 1)))
        return codec

    return _closed_form(build, source), torch.from_numpy(test)


def _played(env: ParallelEnv, seeds: range) -> np.ndarray:
    steps = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        env.reset(seed=seed)
        while env.agents:
            seen = env.step({agent: rng.integers(env.action_space(agent).n) for agent in env.agents})[0]
            steps.append(list(seen.values()))
    return np.array(steps, np.float32)
