"""A communication scheme: a codec and a duplicate filter, joined into the fusion GNN."""

import pkgutil
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from torch import Tensor, nn

from commzoo import storage
from commzoo.comms.arrays import to_numpy
from commzoo.comms.codecs import CODECS, Codec, codec_class
from commzoo.comms.fusion.filter import DuplicateFilter
from commzoo.comms.fusion.merge import Tolerance, inboxes, merge
from commzoo.comms.fusion.round import Round, perfect_carrier
from commzoo.comms.fusion.sets import HOPS, TAGS, Sets, raised
from commzoo.comms.network.coder import Coder
from commzoo.envs.external.links import checked_links
from commzoo.errors import UsageError, unknown
from commzoo.options import Between, checked
from commzoo.paths import user_path

SHIPPED = Path(__file__).parent / "shipped"
FORMAT_VERSION = 1
_SIGMAS = 5.0  # two copies of an object lie further apart than this less than once in 1,000

type Array = np.ndarray
type Rounds = Annotated[int, Between(0, 1000)]


class Scheme(nn.Module):
    """The fusion GNN as a layer on PyG's `edge_index`. All rounds share its weights.

    `card` says how the scheme was made and what was measured on it.
    """

    def __init__(self, codec: Codec, card: dict[str, Any] | None = None) -> None:
        super().__init__()
        self.codec, self.filter, self.card = codec, DuplicateFilter(codec.scale.float()), card or {}

    def fuse(self, z: Tensor, edge_index: Tensor, rounds: int = 3) -> Tensor:
        """Latents [agents, latent] -> the latents of each agent's union, after so many `rounds`.

        `edge_index` [2, edges] holds senders, then receivers. In each round an agent decodes its
        neighbours' messages and adds what is new to what it holds, which so never drifts. If the
        union does not fit in a message, it keeps what it had and adds senders by row, from its own on.
        """
        codec, z = self.codec, self.codec.checked_latents(z)
        if z.ndim != 2:
            raise UsageError(f"latents must have shape [agents, {codec.latent}], not {list(z.shape)}")
        links = checked_links(edge_index, len(z))
        if not checked("rounds", rounds, Rounds):
            return z
        tolerance = self.tolerance(0.0, to_numpy(codec.error), 0.0)
        add = partial(merge, tolerance=tolerance, capacity=codec.capacity)
        slots, count = codec.unpack(z)
        known = Sets.of_tensor(slots, to_numpy(count), np.zeros((*slots.shape[:2], TAGS), np.uint16))
        # The first round's messages are `z` itself, which has just been decoded.
        mail = inboxes(links[0], links[1], len(z))
        known = add(known, known._replace(tags=raised(known.tags, HOPS, 1)), mail).sets
        known = Round(Coder(codec), add).run(known, perfect_carrier(mail), rounds - 1).known
        return codec.encode_local(codec.clipped(known.tensor(z.device)), torch.from_numpy(known.mask))

    forward = fuse

    def tolerance(self, noise: Array | float, link_error: Array, drift: Array | float) -> Tolerance:
        """The filter, widened by sensor `noise` beyond what it was trained on and by each link's error."""
        excess = np.maximum(np.square(noise) - np.square(self.card.get("noise", 0.0)), 0)
        radius = np.sqrt(to_numpy(self.filter.radius) ** 2 + 2 * _SIGMAS**2 * excess)
        return Tolerance.of(radius, _SIGMAS * link_error, drift)

    def freeze(self) -> Scheme:
        return self.requires_grad_(False).eval()

    def on_cpu(self) -> Scheme:
        """A twin that stays on the CPU wherever this scheme is moved. What is there already is shared."""
        twins: dict[int, Any] = {id(buffer): buffer.detach().cpu() for buffer in self.buffers()}
        for weight in self.parameters():
            twins[id(weight)] = nn.Parameter(weight.detach().cpu(), weight.requires_grad)
        return deepcopy(self, twins)

    def save(self, folder: str | Path) -> None:
        """Write `scheme.json` and `scheme.safetensors`. A scheme already in `folder` is never replaced."""
        folder = user_path(folder)
        if (folder / "scheme.json").exists():
            raise UsageError(f"{folder} already holds a scheme; nothing was overwritten")
        kind = type(self.codec)
        names = [name for name, path in CODECS.items() if pkgutil.resolve_name(path) is kind]
        record = {
            "codec": names[0] if names else f"{kind.__module__}:{kind.__qualname__}",
            "settings": self.codec.settings.as_dict(),
            "card": self.card,
        }
        storage.make_folder(folder)
        storage.save_weights(self, folder / "scheme.safetensors")
        storage.write_record(folder / "scheme.json", "scheme", FORMAT_VERSION, record)


def shipped() -> list[str]:
    return sorted(path.parent.name for path in SHIPPED.glob("*/scheme.json"))


def load(name: str | Path, codec: type[Codec] | None = None) -> Scheme:
    """A frozen scheme, by its shipped name or from a folder that `commzoo pretrain` or `save` wrote.

    A file never causes an import, so a scheme with a codec of your own needs that class as `codec`.
    """
    folder = SHIPPED / name if name in shipped() else user_path(name)
    if not folder.exists():
        raise unknown("scheme", str(name), [*shipped(), "a folder that `commzoo pretrain` wrote"])
    record = storage.read_record(
        folder / "scheme.json", "scheme", FORMAT_VERSION, "codec", "settings", "card"
    )
    if codec is None and ":" in str(record["codec"]):
        raise UsageError(
            f"{folder} uses the codec {record['codec']}: to allow its code to run, name it as `codec`"
        )
    with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random stream alone
        built = (codec or codec_class(record["codec"]))(**checked("settings", record["settings"], dict))
    scheme = Scheme(built, checked("card", record["card"], dict))
    storage.load_weights(scheme, folder / "scheme.safetensors")
    return scheme.freeze()
