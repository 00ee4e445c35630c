"""A communication scheme: perhaps a perception stage, then a codec and a duplicate filter."""

import pkgutil
from collections.abc import Callable, Mapping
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
from commzoo.comms.fusion.merge import inboxes, merge
from commzoo.comms.fusion.motion import Motion
from commzoo.comms.fusion.round import Round, perfect_carrier
from commzoo.comms.fusion.sensing import Exits, Sensing
from commzoo.comms.fusion.sets import ERROR, HOPS, TAGS, Sets, error_code, raised
from commzoo.comms.fusion.tolerance import Tolerance, squared_reach
from commzoo.comms.network.coder import Coder
from commzoo.comms.network.prior import Prior
from commzoo.comms.perception import Perception
from commzoo.envs.external.links import checked_links
from commzoo.envs.sensor import columns
from commzoo.errors import UsageError, one_line, unknown
from commzoo.options import Between, checked
from commzoo.paths import user_path

SHIPPED = Path(__file__).parent / "shipped"
FORMAT_VERSION = 2  # which adds `perception`; a scheme without one is still written as version 1
_NEGLIGIBLE = 0.02  # of the filter's radius: a codec's error below this needs no allowance

type Array = np.ndarray
type Rounds = Annotated[int, Between(0, 1000)]


class Scheme(nn.Module):
    """The fusion GNN as a layer on PyG's `edge_index`. All rounds share its weights.

    `card` says how the scheme was made, what it learned beside its weights, and what was measured on it.
    Its `perception`, if it has one, makes the codec's objects out of raw readings.
    """

    def __init__(
        self, codec: Codec, card: dict[str, Any] | None = None, perception: Perception | None = None
    ) -> None:
        super().__init__()
        self.codec, self.filter, self.card = codec, DuplicateFilter(codec.scale.float()), card or {}
        self.perception = perception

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
        coder = Coder(codec, self.coding_error)
        tolerance = Tolerance.of(self.radius, noise=self.noise, unit=coder.unit)
        add = partial(merge, tolerance=tolerance, capacity=codec.capacity)
        slots, count = codec.unpack(z)
        known = Sets.of_tensor(slots, to_numpy(count), np.zeros((*slots.shape[:2], TAGS), np.uint16))
        if coder.measures:  # nobody can measure what `z` has lost, so this is the most that it is likely to
            errors = (to_numpy(codec.error) / coder.unit).max(1) * squared_reach(codec.width) ** 0.5 / 2
            known.tags[..., ERROR] = np.array([error_code(error) for error in errors])[known.sizes, None]
        # The first round's messages are `z` itself, which has just been decoded.
        mail = inboxes(links[0], links[1], len(z))
        known = add(known, known._replace(tags=raised(known.tags, HOPS, 1)), mail).sets
        known = Round(coder, add).run(known, perfect_carrier(mail), rounds - 1).known
        return codec.encode_local(codec.clipped(known.tensor(z.device)), torch.from_numpy(known.mask))

    forward = fuse

    @property
    def radius(self) -> Array:
        """[width]: the filter's."""
        return to_numpy(self.filter.radius)

    @property
    def noise(self) -> Array:
        """[width]: the sensor's deviation that it was trained for."""
        return columns("noise", self.card.get("noise", 0), self.codec.width)

    @property
    def coding_error(self) -> Array | None:
        """[width]: the codec's RMS error at its worst count, or None if it is as good as exact."""
        error = to_numpy(self.codec.error).max(0)
        return error if np.linalg.norm(error / self.radius) > _NEGLIGIBLE else None

    @property
    def motion(self) -> Motion | None:
        """How objects move, if it was pretrained on consecutive frames."""
        return self._learned("motion", partial(Motion.of, width=self.codec.width))

    @property
    def sensing(self) -> Sensing | None:
        """When an agent senses an object, if it was pretrained on a team's play."""
        return self._learned("sensing", Sensing.of)

    @property
    def exits(self) -> Exits | None:
        """Where objects leave the scene, if it was pretrained on a recording of one."""
        return self._learned("exits", Exits.of)

    @property
    def prior(self) -> Prior | None:
        """Which values objects take, if it was pretrained on real data or has been adapted to a task."""
        return self._learned("prior", partial(Prior.of, width=self.codec.width))

    @property
    def pretrained(self) -> bool:
        """Whether it has seen any data. The controls have not."""
        return "data" in self.card

    def _learned[T](self, name: str, read: Callable[[Mapping[str, Any]], T]) -> T | None:
        try:
            return read(checked(name, self.card[name], dict)) if name in self.card else None
        except (TypeError, ValueError) as error:
            raise UsageError(f"the scheme's card is damaged in its {name}: {one_line(error)}") from error

    def require_width(self, width: int) -> None:
        if width != self.codec.width:
            raise UsageError(
                f"the scheme takes objects of width {self.codec.width}, not {width}; "
                "pretrain.fit(env) makes a scheme that fits"
            )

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
        if self.perception:
            record["perception"] = self.perception.as_record()
        storage.make_folder(folder)
        storage.save_weights(self, folder / "scheme.safetensors")
        storage.write_record(
            folder / "scheme.json", "scheme", FORMAT_VERSION if self.perception else 1, record
        )


def shipped() -> list[str]:
    return sorted(path.parent.name for path in SHIPPED.glob("*/scheme.json"))


def load(name: str | Path, codec: type[Codec] | None = None, encoder: nn.Module | None = None) -> Scheme:
    """A frozen scheme, by its shipped name or from a folder that `commzoo pretrain` or `save` wrote.

    A file never causes an import, so a scheme with a codec of your own needs that class as `codec`, and one
    with an encoder of your own needs such a module as `encoder`, into which its weights are loaded.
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
        stage = checked("perception", record.get("perception"), dict | None)
        perception = Perception.of_record(stage, encoder) if stage else None
    scheme = Scheme(built, checked("card", record["card"], dict), perception)
    storage.load_weights(scheme, folder / "scheme.safetensors")
    return scheme.freeze()
