"""From data to a frozen scheme with its card."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from commzoo.comms.codecs import Codec, codec_class
from commzoo.comms.codecs.base import Capacity
from commzoo.comms.learning import card_entries, from_play
from commzoo.comms.network.prior import Prior
from commzoo.comms.perception import Perception
from commzoo.comms.scheme import Scheme
from commzoo.devices import device_named
from commzoo.envs.sensor import columns
from commzoo.errors import UsageError
from commzoo.options import Count, Options, Seed, imported
from commzoo.pretrain.card import measure
from commzoo.pretrain.codec import calibrate, prepare
from commzoo.pretrain.data import Data
from commzoo.pretrain.dynamics import from_frames
from commzoo.pretrain.fusion import FusionTraining
from commzoo.pretrain.perception import PerceptionOptions, PerceptionTraining
from commzoo.pretrain.scenes import gaussian
from commzoo.pretrain.subjects import Subject
from commzoo.seeding import seeded

_LARGEST_PISA = 384  # beyond this its training takes minutes, and the closed-form codec is as exact
_PRIOR_NUMBERS = 2**18  # in the sets from which a prior is learned, where there are no frames


@dataclass(frozen=True, kw_only=True)
class Recipe(Options):
    codec: str = "auto"
    """A codec's name, or your own as module:Name.
    `auto` is `pisa` for a latent that holds a full set, else `pca`."""
    latent: Count | None = None
    """Numbers in a message. Default: just enough for a full set, so 96 for 16 objects of 6 numbers."""
    capacity: Capacity | None = None
    """Most objects in a message. Default: the data's largest set, or 16."""
    noise: list[float] | None = None
    """Sensor noise that the filter learns to forgive: one deviation, or one for each column.
    Default: the env's."""
    steps: Count | None = None
    """Batches of scenes. Default: 2,000, or fewer where there is less to learn."""
    seed: Seed = 0
    device: str = "cpu"
    """Where the networks learn: cpu, cuda or cuda:N."""
    perception: PerceptionOptions = PerceptionOptions()  # noqa: RUF009 (frozen)


class Pretraining:
    """Building this checks everything; `run` does the work, or what `update` has left of it."""

    def __init__(self, data: Data, recipe: Recipe, perception: Perception | None = None) -> None:
        self.data, self.recipe, width = data, recipe, len(data.shift)
        self.noise = columns("noise", data.noise if recipe.noise is None else recipe.noise, width)
        self.device = device_named(recipe.device)
        self.full = full = data.capacity * width
        name = recipe.codec
        if name == "auto":
            name = "pisa" if full <= (recipe.latent or full) <= _LARGEST_PISA and full > 1 else "pca"
        kind = imported(name, Codec) if ":" in name else codec_class(name)  # type: ignore[type-abstract]
        with seeded(recipe.seed):
            # Every codec but linear PISA spends one more number on the count.
            codec = kind(width=width, capacity=data.capacity, latent=recipe.latent or full + (name != "pisa"))
        # A shift only has to lie amid the data, which float32 can miss in a column such as a time stamp.
        rounded = data.shift.astype(np.float32)
        codec.shift = torch.tensor(
            rounded if (np.abs(rounded - data.shift) < data.scale).all() else data.shift
        )
        codec.scale.copy_(torch.from_numpy(data.scale))
        self.scheme, self._linear = Scheme(codec), name == "pisa"
        self._perception = perception
        self.steps = recipe.steps or (
            400 if not codec.learns else 1000 if data.capacity <= 4 or perception else 2000
        )
        self._held_out = True
        self._begin()

    def _begin(self) -> None:
        """The closed-form fitting, which is quick and depends on the seed alone, so a resume repeats it."""
        data, codec = self.data, self.scheme.codec
        self._fitting, training, self._measuring = np.random.default_rng(self.recipe.seed).spawn(3)
        self._torch_state = torch.Generator().manual_seed(self.recipe.seed).get_state()
        with self._own_randomness():
            prepare(codec, data.source, self._fitting)
        self.scheme.to(self.device)
        self._training = FusionTraining(
            codec, self.scheme.filter, self._draw, self.noise, self.steps, training
        )

    def _draw(self, rng: np.random.Generator, sets: int) -> tuple[np.ndarray, np.ndarray]:
        """Sets to train on."""
        codec = self.scheme.codec
        if not (self._linear and codec.latent >= self.full):
            return self.data.source(rng, sets)
        # Real data leaves some directions unused, and a trained policy may go there. A code
        # that is exact on Gaussian sets is exact everywhere.
        units = codec.units()
        return gaussian(codec.capacity, codec.width, units.origin + units.shift, units.scale)(rng, sets)

    @contextmanager
    def _own_randomness(self) -> Iterator[None]:
        """Some codecs draw from torch's global stream. They get ours, and the caller's is left alone."""
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.set_rng_state(self._torch_state)
            yield
            self._torch_state = torch.get_rng_state()

    @property
    def finished(self) -> bool:
        return self._training.finished

    def update(self) -> dict[str, float]:
        with self._own_randomness():
            return self._training.update()

    def state_dict(self) -> dict[str, Any]:
        marks = {"data": self._sample(), "held_out": self._held_out}
        return {"training": self._training.state_dict(), "torch": self._torch_state, **marks}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if "held_out" in state:
            same, self._held_out = state["data"] == self._sample(), state["held_out"]
        else:  # version 0.1.0 drew its mark from all of a file, and trained on all of it
            codec, self._held_out = state["training"]["codec"], not self.data.split
            shift, scale = codec["shift"].numpy(), codec["scale"].numpy()
            same = len(shift) == len(self.data.shift) and all(np.abs(shift - self.data.shift) <= 1e-3 * scale)
        if not same:
            raise UsageError(f"the data from {self.data.name} is not what this run was started with")
        self._training.load_state_dict(state["training"])
        self._torch_state = state["torch"]

    def _sample(self) -> int:
        """A mark of the data, by which a changed file is noticed."""
        sets, _ = self.data.source(np.random.default_rng(0), 16)
        return zlib.crc32(sets.tobytes() + self.data.shift.tobytes() + self.data.scale.tobytes())

    def run(self) -> Scheme:
        """Do whatever updates are left. Then freeze the scheme, on the CPU, and measure it for its card."""
        while not self.finished:
            self.update()
        data, scheme = self.data, self.scheme.cpu().freeze()
        with self._own_randomness():
            calibrate(scheme.codec, data.source, self._fitting)
            low, high = scheme.codec.bounds().tolist()
            scheme.card = {"data": data.name, "noise": self.noise.tolist(), "low": low, "high": high}
            scheme.card["held_out"] = self._held_out
            scheme.card |= self._dynamics()
            scheme.card["measured"] = measure(scheme, data, self.noise, self._measuring)
        scheme.perception = self._perception
        return scheme

    def _dynamics(self) -> dict[str, Any]:
        data, units = self.data, self.scheme.codec.units()
        if data.play:
            return from_play(self.scheme, *data.play, self.noise)
        if data.frames:
            return from_frames(data.frames, units, self.noise)
        if data.held_out is None:  # synthetic sets say nothing of any task's
            return {}
        rng = np.random.default_rng(self.recipe.seed)
        sets, sizes = data.source(rng, _PRIOR_NUMBERS // self.full + 1)
        mask = np.arange(data.capacity) < sizes[:, None]
        objects = np.unique(units.local(sets[mask]), axis=0)  # a draw may repeat another
        return card_entries({"prior": Prior.learned(rng.permutation(objects), units.scale)})


class StagedPretraining:
    """A perception stage first, and then a `Pretraining` on its codes. It is driven in the same way."""

    def __init__(self, first: PerceptionTraining, subject: Subject, recipe: Recipe) -> None:
        self._first, self._subject, self._recipe = first, subject, recipe
        self._second: Pretraining | None = None
        self._figures: dict[str, float] = {}
        # What a stage as large would make impossible is refused before any training.
        self.steps = first.steps + (self._rest(first.stage) if first.steps else self._after()).steps

    def _rest(self, stage: Perception) -> Pretraining:
        return Pretraining(self._subject.sets(stage), self._recipe, stage)

    def _after(self) -> Pretraining:
        if self._second is None:
            self._learned = deepcopy(
                self._first.state_dict()
            )  # freezing moves the stage, and scales its codes
            stage, self._figures = self._first.frozen()
            self._second = self._rest(stage)
        return self._second

    @property
    def finished(self) -> bool:
        return self._second is not None and self._second.finished

    def update(self) -> dict[str, float]:
        if not self._first.finished:
            return self._first.update()
        line = self._after().update()
        return line | {"steps": self._first.steps + line["steps"]}

    def state_dict(self) -> dict[str, Any]:
        if self._second is None:
            return {"perception": self._first.state_dict()}
        return {"perception": self._learned, "rest": self._second.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if self._second is None:
            self._first.load_state_dict(state["perception"])
        if "rest" in state:
            self._after().load_state_dict(state["rest"])

    def run(self) -> Scheme:
        while not self.finished:
            self.update()
        scheme = self._after().run()
        scheme.card["measured"] |= self._figures
        return scheme


def pretraining_on(
    subject: Subject, recipe: Recipe, encoder: nn.Module | None = None
) -> Pretraining | StagedPretraining:
    """With a perception stage if the subject has raw readings. `encoder` is a module of the user's."""
    options = recipe.perception
    if options.encoder == "none":
        return Pretraining(subject.sets(None), recipe)
    if readings := subject.readings():
        first = PerceptionTraining(readings, options, recipe.seed, device_named(recipe.device), encoder)
        return StagedPretraining(first, subject, recipe)
    if encoder is not None or options != PerceptionOptions():
        raise UsageError(
            "perception needs raw readings: an env that has them, or a file and perception.reading"
        )
    return Pretraining(subject.sets(None), recipe)


def fit(
    env: Any,
    *,
    policy: Callable[[dict], dict] | None = None,
    places: Callable[[Any], Any] | None = None,
    encoder: nn.Module | None = None,
    **options: Any,
) -> Scheme:
    """A frozen scheme for the observations of any env that `comms.wrap` takes.

    The same `seed` gives the same scheme. Give it the `places` that you will give the wrapper.
    It resets and steps `env`, at random or by `policy`, and uses no reward. `options` are a `Recipe`'s.
    Raw readings get a perception stage, which is your own `encoder`, frozen as it is, if you give one.
    """
    recipe = Recipe.of(options)
    subject = Subject.of_env(env, recipe.capacity, recipe.seed, policy, places)
    return pretraining_on(subject, recipe, encoder).run()
