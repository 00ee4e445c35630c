"""Section 4.1 of the paper: 0 to 16 objects from N(0, I6)."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from commzoo.comms.algebra import LatentSet
from commzoo.comms.codecs import Codec, codec_class
from commzoo.pretrain.codec import draw
from commzoo.pretrain.scenes import gaussian
from scripts.pisa_paper.measure import agreement, round_trip
from scripts.pisa_paper.store import Store
from scripts.pisa_paper.training import TEST_SEED, best_rate, fitted

SOURCE = gaussian(16, 6)


def build(name: str, latent: int) -> Codec:
    """`name` is a codec's, with `-chamfer` after it for that loss."""
    codec = name.removesuffix("-chamfer")
    return codec_class(codec)(latent=latent, **({} if codec == name else {"loss": "chamfer"}))


def trained(store: Store, name: str, latent: int) -> tuple[Codec, dict[str, Any]]:
    """The learning rate is searched once for each method, at a latent of 96."""
    rate = partial(best_rate, store, name, partial(build, name, 96), SOURCE)
    return fitted(store, f"{name}-{latent}", partial(build, name, latent), SOURCE, rate)


def fresh_sets(codec: Codec, sets: int) -> tuple[Tensor, Tensor]:
    return draw(codec, SOURCE, np.random.default_rng(TEST_SEED), sets)


def scores(store: Store, name: str, latent: int) -> dict[str, Any]:
    codec, notes = trained(store, name, latent)
    sets = 100_000 if codec.keeps_slots else 20_000  # the others decode slowly
    return notes | store.result(
        f"scores-{name}-{latent}", lambda: round_trip(codec, *fresh_sets(codec, sets))
    )


def chance() -> dict[str, Any]:
    """What matching alone achieves: the agreement of two independent sets of one size."""
    rng = np.random.default_rng(TEST_SEED)
    (a, sizes), (b, _) = SOURCE(rng, 20_000), SOURCE(rng, 20_000)
    return agreement(*map(torch.from_numpy, (a, b, sizes)))


def union_error(codec: Codec) -> float:
    """The MSE of fresh sets that are encoded in two halves and joined by adding latents."""
    x, mask = fresh_sets(codec, 10_000)
    even = torch.arange(codec.capacity) % 2 == 0
    union = LatentSet.encode(codec, x, mask & even) + LatentSet.encode(codec, x, mask & ~even)
    return agreement(union.decode()[0], *codec.arrange(x, mask)[:2])["mse"]
