"""One recipe and one budget for every codec."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from commzoo.comms.codecs import Codec
from commzoo.pretrain.codec import calibrate, draw, prepare, train_codec
from commzoo.pretrain.scenes import Source
from scripts.pisa_paper.measure import round_trip
from scripts.pisa_paper.store import Store

type Build = Callable[[], Codec]

BATCH = 32
RATES = (0.001, 0.003, 0.01)
SEARCH_SHARE = 2 / 15  # of the training budget, for each rate that is tried
TRAINING_SEED, TEST_SEED, SEARCH_SEED = 0, 1, 100


def seeded(build: Build, seed: int) -> Codec:
    torch.manual_seed(seed)
    return build()


def best_rate(store: Store, name: str, build: Build, source: Source) -> float:
    """The one of RATES with the least error after a short run, on a seed that no reported figure uses."""

    def error(rate: float) -> float:
        codec, rng = seeded(build, SEARCH_SEED), np.random.default_rng(SEARCH_SEED)
        train_codec(build(), source, rng, steps=1)  # compilation is not charged to the first rate
        train_codec(codec, source, rng, seconds=SEARCH_SHARE * store.seconds, batch=BATCH, learning_rate=rate)
        return round_trip(codec.requires_grad_(False).eval(), *draw(codec, source, rng, 1000))["mse"]

    return RATES[np.nanargmin(store.result(f"rates-{name}", lambda: [error(rate) for rate in RATES]))]


def fitted(
    store: Store, name: str, build: Build, source: Source, rate: Callable[[], float]
) -> tuple[Codec, dict[str, Any]]:
    """A trained and calibrated codec, with its steps and learning rate if it has parameters."""

    def train(codec: Codec) -> dict[str, Any]:
        notes, rng = {}, np.random.default_rng(TRAINING_SEED)
        prepare(codec, source, rng)
        if codec.learns:
            notes["rate"] = rate()
            torch.manual_seed(TRAINING_SEED)
            notes["steps"] = train_codec(
                codec, source, rng, seconds=store.seconds, batch=BATCH, learning_rate=notes["rate"]
            )
        calibrate(codec.eval(), source, rng, sets=512 if notes else 2048)
        return notes

    return store.trained(name, seeded(build, TRAINING_SEED), train)
