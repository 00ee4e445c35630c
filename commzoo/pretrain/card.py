"""The figures on a scheme's card, measured on fresh data."""

import numpy as np
import torch

from commzoo.comms.codecs.matching import aligned
from commzoo.comms.scheme import Scheme
from commzoo.pretrain.codec import draw
from commzoo.pretrain.fusion import ROUNDS, draw_scenes, pairs, true_rounds
from commzoo.pretrain.scenes import Source


@torch.no_grad()
def measure(scheme: Scheme, source: Source, noise: np.ndarray, rng: np.random.Generator) -> dict[str, float]:
    """The codec's round trip, and the filter on every pair that links bring together, near misses too."""
    codec = scheme.codec
    numbers = codec.capacity * codec.width
    slots, count, _ = codec.arrange(*draw(codec, source, rng, int(np.clip(2**21 // numbers, 64, 20_000))))
    z, mask = codec.pack(slots, count), codec.mask(count)
    decoded = aligned(codec, codec.unpack(z, count)[0], slots, count)
    sent, got = slots[mask].double(), decoded[mask].double()

    scenes = draw_scenes(source, codec, noise, int(np.clip(2**19 // (numbers * codec.capacity), 2, 200)), rng)
    verdicts, labels = [], []
    for layer in true_rounds(codec, scenes):
        a, b, same = pairs(layer, scenes.links)
        verdicts.append(scheme.filter(a, b) > 0)
        labels.append(same)
    same = torch.cat(labels)
    views = codec.encode(codec.clipped(scenes.views.objects), torch.from_numpy(scenes.views.mask))
    fused = codec.count(scheme.fuse(views, torch.from_numpy(scenes.links), ROUNDS - 1))
    right = (torch.cat(verdicts) == same).double()
    return {
        "sets": len(count),
        "mse": (got - sent).square().mean().item(),
        "correlation": torch.corrcoef(torch.stack([sent.flatten(), got.flatten()]))[0, 1].nan_to_num().item(),
        "count_accuracy": (codec.count(z) == count).double().mean().item(),
        "pairs": len(same),
        "filter_accuracy": right.mean().nan_to_num().item(),
        "duplicates_found": right[same].mean().nan_to_num().item(),
        "fused_count_accuracy": (fused == layer.sizes).double().mean().item(),
    }
