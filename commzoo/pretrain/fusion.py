"""Training a scheme on scenes, round by round: the codec's loss and the filter's cross-entropy."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from commzoo.comms.arrays import to_numpy
from commzoo.comms.codecs import Codec
from commzoo.comms.fusion.merge import Inboxes, Merged, inboxes, merge
from commzoo.comms.fusion.round import Round, perfect_carrier
from commzoo.comms.fusion.sets import SENDER, Sets
from commzoo.comms.fusion.tolerance import Tolerance
from commzoo.comms.network.coder import Coder, Messages
from commzoo.errors import UsageError
from commzoo.pretrain.descent import logarithm
from commzoo.pretrain.scenes import NEAREST_MISS, Scenes, Source, make_scenes, with_near_misses

type Array = np.ndarray
ROUNDS = 3
_JITTER = 0.0003  # added to copies, in units of scale, so that the filter forgives rounding far from 0
_SCENES = 24  # in a batch
_FULL_SETS = 96  # added to each batch of the codec
_PAIRS = 12_288  # at most, from each round of a batch
_ID = SENDER  # the tag that carries an object's true identity here
_SAME_ID = Tolerance.of(np.array([0.5]))


class Sent(NamedTuple):
    """One round's messages, in the order of their slots."""

    slots: Tensor  # standardised
    sizes: Tensor
    decoded: Tensor  # in local coordinates, without gradients
    ids: Array  # int64 [rows, capacity]: each slot's object within its scene, or -1


class _Exact(Coder):
    """Passes sets on as they are, past the codec."""

    def arranged(self, sets: Sets) -> Sets:
        return sets

    def encode(self, sets: Sets) -> Messages:
        return Messages(torch.from_numpy(sets.objects), sets.sizes, sets.tags)

    def decode(self, messages: Messages, delay: int = 0) -> Sets:
        return Sets.of_tensor(messages.z, messages.sizes, messages.tags)


def _merge_by_identity(known: Sets, heard: Sets, mail: Inboxes, places: Array | None) -> Merged:
    """The merge with a perfect filter: it runs on the objects' identities, and values follow its choices."""
    mine, theirs = (Sets.untagged(s.tags[..., [_ID]].astype(np.float32), s.sizes) for s in (known, heard))
    capacity, width = known.objects.shape[1:]
    merged = merge(mine, theirs, mail, tolerance=_SAME_ID, capacity=capacity)
    union, origin = merged.sets, merged.origin
    # An empty slot's origin is -1, which is the row of zeros at the end.
    values = [known.objects.reshape(-1, width), heard.objects.reshape(-1, width), np.zeros((1, width), "f4")]
    union.tags[..., _ID] = union.objects[..., 0]
    return merged._replace(sets=union._replace(objects=np.concatenate(values).take(origin, axis=0)))


@torch.no_grad()
def true_rounds(codec: Codec, scenes: Scenes) -> Iterator[Sent]:
    """Fusion with a perfect filter, so that the codec meets every round's sets from its first step.

    A codec with a closed form is bypassed: its error, which the merge allows for count by count, would
    teach the filter to be as loose on small sets as it has to be on full ones.
    """
    coder = Coder(codec) if codec.learns else _Exact(codec)
    true_round = Round(coder, _merge_by_identity)
    carrier = perfect_carrier(inboxes(scenes.links[0], scenes.links[1], len(scenes.ids)))
    known = Sets.untagged(scenes.views.objects, scenes.views.sizes)
    known.tags[..., _ID] = scenes.ids.clip(0)
    for _ in range(ROUNDS):
        sent = coder.sorted(known)
        outcome = true_round.run(sent, carrier)
        known, heard = outcome.known, outcome.heard
        assert heard is not None
        count, ids = coder.counts(sent.sizes), np.where(sent.mask, sent.tags[..., _ID].astype(np.int64), -1)
        slots = codec.standardise(sent.tensor(coder.device), count)
        yield Sent(slots, count, heard.tensor(coder.device), ids)


def pairs(sent: Sent, links: Array) -> tuple[Tensor, Tensor, Tensor]:
    """Each object of a sender beside each object of its receiver, and whether they are the same."""
    theirs, mine = sent.ids[links[0], :, None], sent.ids[links[1], None, :]
    link, i, j = np.nonzero((theirs >= 0) & (mine >= 0))
    sender, receiver = links[:, link]
    same = torch.from_numpy(sent.ids[sender, i] == sent.ids[receiver, j])
    flat, capacity = sent.decoded.flatten(0, 1), sent.ids.shape[1]
    a, b = (
        flat.index_select(0, torch.from_numpy(rows).to(flat.device))
        for rows in (sender * capacity + i, receiver * capacity + j)
    )
    return a, b, same.to(flat.device)


def draw_scenes(source: Source, codec: Codec, noise: Array, count: int, rng: np.random.Generator) -> Scenes:
    """Local scenes from `source`, with near misses just beyond what `noise` [width] can explain."""
    objects, sizes = source(rng, count)
    objects = codec.units().local(objects)
    least_gap = NEAREST_MISS * to_numpy(codec.scale) + 12 * noise
    return make_scenes(with_near_misses(objects, least_gap, rng, share=0.3), sizes, rng, noise)


class FusionTraining:
    """The codec, if it has weights to train, and the filter, trained together on `steps` batches of scenes.

    Both must be on one device. Scenes are drawn on the CPU.
    """

    def __init__(
        self,
        codec: Codec,
        filter: torch.nn.Module,
        source: Source,
        noise: Array,
        steps: int,
        rng: np.random.Generator,
    ) -> None:
        self.codec, self.filter, self.source, self.noise, self.rng = codec, filter, source, noise, rng
        self.steps, self.done = steps, 0
        self._weights = [weight for weight in codec.parameters() if weight.requires_grad]
        groups: list[dict[str, Any]] = [{"params": self._weights}, {"params": filter.parameters()}]
        self._optimiser = torch.optim.Adam(groups, betas=(0.9, 0.99), fused=True)

    @property
    def finished(self) -> bool:
        return self.done >= self.steps

    def update(self) -> dict[str, float]:
        codec, rng, device = self.codec, self.rng, self.codec.scale.device
        scenes = draw_scenes(self.source, codec, self.noise, _SCENES, rng)
        rounds = list(true_rounds(codec, scenes))
        links = max(_PAIRS // codec.capacity**2, 4)
        compared = [pairs(sent, rng.choice(scenes.links, min(links, 256), axis=1)) for sent in rounds]
        a, b, same = (torch.cat(column) for column in zip(*compared, strict=True))
        jitter = _JITTER * codec.scale * torch.from_numpy(rng.standard_normal(a.shape, np.float32)).to(device)
        logits = self.filter(a + jitter, b)
        total = binary_cross_entropy_with_logits(logits, same.float(), reduction="sum") / max(len(same), 1)
        losses = {"filter_loss": total.item()}
        if self._weights:
            loss = self._codec_loss(rounds)
            total, losses["codec_loss"] = total + logarithm(loss), loss.item()
        if not math.isfinite(sum(losses.values())):
            raise UsageError(f"a loss is not finite at step {self.done + 1}: {losses}")
        # The filter can only tighten once the codec is accurate, so its rate falls last.
        share, (of_codec, of_filter) = self.done / self.steps, self._optimiser.param_groups
        of_codec["lr"] = 0.01 * min(1, (self.done + 1) / 20, 1e-6 ** ((share - 0.3) / 0.7))
        of_filter["lr"] = 0.05 * min(1, 4 * (1 - share))
        self._optimiser.zero_grad()
        total.backward()
        self._optimiser.step()
        self.done += 1
        return {"steps": self.done, **losses}

    def _codec_loss(self, rounds: list[Sent]) -> Tensor:
        codec, device = self.codec, self.codec.scale.device
        slots, sizes = [sent.slots for sent in rounds], [sent.sizes for sent in rounds]
        if codec.any_order:  # scenes seldom fill the last slots, and in use objects come unsorted
            objects, _ = self.source(self.rng, _FULL_SETS)
            full = torch.from_numpy(codec.units().local(objects)).to(device)
            sizes.append(torch.full((_FULL_SETS,), codec.capacity, device=device))
            slots.append(codec.standardise(full, sizes[-1]))
        return codec.loss(torch.cat(slots), torch.cat(sizes))

    def state_dict(self) -> dict[str, Any]:
        parts = {name: part.state_dict() for name, part in self._parts().items()}
        return {"done": self.done, "rng": self.rng.bit_generator.state, **parts}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.done, self.rng.bit_generator.state = state["done"], state["rng"]
        for name, part in self._parts().items():
            part.load_state_dict(state[name])

    def _parts(self) -> dict[str, Any]:
        return {"codec": self.codec, "filter": self.filter, "optimiser": self._optimiser}


def train_fusion(
    codec: Codec, filter: torch.nn.Module, source: Source, noise: Array, steps: int, rng: np.random.Generator
) -> None:
    """A whole `FusionTraining` in one call."""
    training = FusionTraining(codec, filter, source, noise, steps, rng)
    while not training.finished:
        training.update()
