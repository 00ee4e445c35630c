"""Time the frozen codecs and their pretraining on one thread, and print the tables of docs/codecs.md."""

import time

import numpy as np
import torch

from commzoo import comms
from commzoo.comms.codecs import Codec, codec_class
from commzoo.comms.quantiser import Quantiser
from commzoo.pretrain.codec import calibrate, draw, prepare, train_codec
from commzoo.pretrain.scenes import gaussian
from scripts.timing import seconds

SOURCE = gaussian(16, 6)
MANY, FEW = 4096, 6


def millions(took: float) -> str:
    return f"{MANY / took / 1e6:.1f} million"


def frozen_row(name: str, codec: Codec) -> str:
    x, mask = draw(codec, SOURCE, np.random.default_rng(0), MANY)
    slots, count, _ = codec.arrange(x, mask)
    matrix, signal = torch.randn(96, codec.latent), codec.signal(codec.pack(slots, count), count)
    back, quantiser, few = matrix.T.contiguous(), Quantiser(codec, np.full(17, 49)), count[:FEW]
    z, y = torch.empty(MANY, codec.latent), torch.empty(MANY, 96)  # or page faults can double the bare time
    bare = seconds(lambda: torch.mm(torch.mm(x.flatten(1), matrix, out=z), back, out=y))
    trip = seconds(lambda: codec.decode(codec.encode(x, mask)))
    small = seconds(lambda: codec.unpack(codec.pack(slots[:FEW], few), few))
    packed = seconds(lambda: quantiser.unpack(quantiser.pack(signal, count), count))
    cells = millions(trip), f"{trip / bare:.1f}x", f"{1e6 * small:.0f} us", millions(packed)
    return f"| `{name}` | {' | '.join(cells)} |"


def pretraining_row(name: str, latent: int, steps: int) -> str:
    def fit(steps: int) -> Codec:
        torch.manual_seed(0)
        codec, rng = codec_class(name)(latent=latent), np.random.default_rng(0)
        prepare(codec, SOURCE, rng)
        train_codec(codec, SOURCE, rng, steps=steps)
        calibrate(codec, SOURCE, rng)
        return codec

    fit(1)  # compiles
    start = time.perf_counter()
    codec, took = fit(steps), time.perf_counter() - start
    slots, count, _ = codec.arrange(*draw(codec, SOURCE, np.random.default_rng(1), 20_000))
    decoded, mask = codec.requires_grad_(False).unpack(codec.pack(slots, count))[0], codec.mask(count)
    correlation = np.corrcoef(decoded[mask].flatten(), slots[mask].flatten())[0, 1]
    taken = f"{steps:,}" if codec.learns else "none"
    return f"| `{name}` | {latent} | {taken} | {took:.1f} | {correlation:.6f} |"


def main() -> None:
    torch.set_num_threads(1)
    print(f"| codec | round trips a second | against two bare products | {FEW} sets | quantised a second |")
    print("| --- " * 5 + "|")
    for name in "pisa-96", "pisa-48":
        print(frozen_row(name, comms.load(name).codec))
    print(frozen_row("sort-pad", codec_class("sort-pad")()))
    print("\n| codec | latent | steps | seconds | correlation, slot by slot |\n" + "| --- " * 5 + "|")
    for name, latent in ("pisa", 96), ("pca", 48):
        print(pretraining_row(name, latent, steps=1000))


if __name__ == "__main__":
    main()
