"""The figures on a scheme's card: what its users get on data that it was not trained on."""

import numpy as np
import torch

from commzoo.comms.codecs import Codec
from commzoo.comms.codecs.matching import aligned
from commzoo.comms.fusion.knowledge import Knowledge, Messaging
from commzoo.comms.fusion.merge import inboxes
from commzoo.comms.fusion.round import perfect_carrier
from commzoo.comms.fusion.sets import ERROR, ERRORS, SENDER
from commzoo.comms.kernels.assignment import assigned
from commzoo.comms.scheme import Scheme
from commzoo.envs.sensor import Sensor
from commzoo.pretrain.data import Data
from commzoo.pretrain.fusion import ROUNDS, Sent, draw_scenes, true_rounds
from commzoo.pretrain.scenes import Scenes, Source, make_scenes

type Array = np.ndarray


@torch.no_grad()
def measure(scheme: Scheme, data: Data, noise: Array, rng: np.random.Generator) -> dict[str, float]:
    """A round trip of held-out sets, and the fusion of scenes around them, with sensors of this `noise`."""
    codec = scheme.codec
    figures = _round_trip(codec, data.held_out or data.source, rng)
    count = int(np.clip(2**21 // (codec.capacity**2 * codec.width), 2, 200))
    if data.held_out:
        objects, sizes = data.held_out(rng, count)
        scenes = make_scenes(codec.units().local(objects), sizes, rng, noise)
    else:  # synthetic objects lie so far apart that any filter would pass
        scenes = draw_scenes(data.source, codec, noise, count, rng)
    sensor = Sensor(codec.width, noise=noise.tolist(), signed=data.signed)
    knowledge = Knowledge(scheme, Messaging(), sensor)
    rounds = list(true_rounds(codec, scenes))
    return figures | _filter(knowledge, scenes, rounds, noise, rng) | _fusion(knowledge, scenes, rounds[-1])


def _round_trip(codec: Codec, source: Source, rng: np.random.Generator) -> dict[str, float]:
    """Errors are against the stored values, so they include all rounding and any clipping."""
    objects, sizes = source(rng, int(np.clip(2**21 // (codec.capacity * codec.width), 64, 20_000)))
    units, filled = codec.units(), torch.from_numpy(np.arange(codec.capacity) < sizes[:, None])
    slots, count, origin = codec.arrange(codec.clipped(torch.from_numpy(units.local(objects))), filled)
    z = codec.pack(slots, count)
    decoded = aligned(codec, codec.unpack(z, count).slots, slots, count).numpy()
    sent = objects.reshape(-1, codec.width)[origin[origin >= 0]].astype(float)
    got = units.restored(decoded, origin >= 0)[origin >= 0].astype(float)
    # Columns with different means would correlate whatever came back.
    centred = torch.from_numpy(np.stack([sent - sent.mean(0), got - sent.mean(0)])).flatten(1)
    return {
        "sets": len(count),
        "mse": float(np.square(got - sent).mean()),
        "correlation": torch.corrcoef(centred)[0, 1].nan_to_num().item(),
        "count_accuracy": (codec.count(z) == count).double().mean().item(),
    }


def _true_objects(scenes: Scenes, ids: Array) -> Array:
    """[rows, capacity, width]: the objects that `ids` name in each agent's scene."""
    return scenes.objects.objects[scenes.scene[:, None], ids]


def _filter(
    knowledge: Knowledge, scenes: Scenes, rounds: list[Sent], noise: Array, rng: np.random.Generator
) -> dict[str, float]:
    """The merge's test of two copies, on each pair that a link brings together after a real round trip."""
    codec, tolerance = knowledge.codec, knowledge.tolerance
    right, same = [], []
    for true in rounds:
        exact = _true_objects(scenes, true.ids)
        sensed = torch.from_numpy(exact + noise * rng.standard_normal(exact.shape)).float()
        slots, count, origin = codec.arrange(codec.clipped(sensed), torch.from_numpy(true.ids >= 0))
        heard = aligned(codec, codec.unpack(codec.pack(slots, count), count).slots, slots, count).numpy()
        ids, held = np.where(origin < 0, -1, true.ids.ravel()[origin]), slots.numpy()
        if knowledge.signed:  # a sender's index arrives as an exact tag
            heard[..., 0] = held[..., 0] = _true_objects(scenes, ids)[..., 0]
        errors = np.linalg.norm((heard - held) / knowledge.wire.unit, axis=2) * knowledge.wire.measures
        for sender, receiver in scenes.links.T:
            theirs, mine = int(count[sender]), int(count[receiver])
            gaps = heard[sender, :theirs, None] - held[receiver, :mine]
            cost = np.square(gaps / tolerance.limit(errors[sender, :theirs, None])).sum(2)
            copies = ids[sender, :theirs, None] == ids[receiver, :mine]
            right.append(((cost < 1) == copies).ravel())
            same.append(copies.ravel())
    verdicts, labels = np.concatenate(right), np.concatenate(same)
    return {
        "pairs": len(labels),
        "filter_accuracy": float(verdicts.sum() / max(len(labels), 1)),
        "duplicates_found": float(verdicts[labels].sum() / max(labels.sum(), 1)),
    }


def _fusion(knowledge: Knowledge, scenes: Scenes, true: Sent) -> dict[str, float]:
    """The rounds of `comms.wrap` and `Node`, against those of a merge that knows every object's identity."""
    units, views = knowledge.units, scenes.views
    rows = np.arange(len(views.sizes))
    sensed = units.restored(views.objects.clip(*units.bounds), views.mask)
    held, _ = knowledge.sensed(sensed, views.mask, rows)
    if knowledge.signed:
        held.tags[..., SENDER] = _true_objects(scenes, scenes.ids)[..., 0].round()
    carrier = perfect_carrier(inboxes(scenes.links[0], scenes.links[1], len(rows)))
    held = knowledge.round().run(held, carrier, ROUNDS - 1).known
    wanted = true.sizes.numpy()
    truth, found = _true_objects(scenes, true.ids), 0
    for row, (size, count) in enumerate(zip(held.sizes, wanted, strict=True)):
        limits = knowledge.tolerance.limit(ERRORS[held.tags[row, :size, ERROR]])
        gaps = (held.objects[row, :size, None] - truth[row, :count]) / limits[:, None]
        found += int((assigned(np.square(gaps).sum(2) < 1) >= 0).sum())
    total = max(wanted.sum(), 1)
    return {
        "fused_count_accuracy": float((held.sizes == wanted).mean()),
        "missed": float((wanted.sum() - found) / total),
        "ghosts": float((held.sizes.sum() - found) / total),
    }
