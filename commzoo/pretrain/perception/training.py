"""Training a perception stage, and measuring what the rest of a scheme must know of its codes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss

from commzoo.comms.perception import ENCODERS, Perception
from commzoo.comms.perception.stage import CodeSize
from commzoo.comms.scheme import load, shipped
from commzoo.envs.reading import Kind
from commzoo.errors import UsageError, unknown
from commzoo.options import Between, Options, named_object, names_code
from commzoo.paths import user_path
from commzoo.pretrain.perception.augmentation import augmented
from commzoo.pretrain.perception.readings import Readings
from commzoo.seeding import seeded

type Array = np.ndarray
CANDIDATES = 16  # things among which a view is to be recognised, for the card
_LARGEST_FOR_MLP = 1024  # numbers in a picture
_TEMPERATURE, _LEARNING_RATE = 0.15, 5e-3
_BATCH_NUMBERS = 2**18  # at most, in a batch of 16 to 256 readings
_DRAWN, _STEPS_A_DRAW = 8, 32  # batches that an update draws at once, and the steps that it takes on them
_TAIL = 0.015  # the share of a code's values that is clipped at each end
_REBUILT = 64  # rows of a batch from which the decoder learns, where that is only for pictures


@dataclass(frozen=True, kw_only=True)
class PerceptionOptions(Options):
    """For data with raw readings: the stage that turns each into a code."""

    encoder: str = "auto"
    """`mlp`, `conv`, `quantised`, `pca`, `pixels` (shrunk to `size`), or `none` for no stage. Or one that is
    frozen as it is: a scheme's, by its name or folder, or module:name of a function or class that gives a
    torch module."""
    objective: Literal["auto", "agreement", "reconstruction"] = "auto"
    """Give two views of one thing the same code, or keep what rebuilds a reading. `auto` is agreement for
    patches."""
    pairs: Literal["auto", "places", "steps", "both", "augmentation", "none"] = "auto"
    """Where two views come from: agents that sense one place, consecutive steps, both of those, or
    augmentation. They also show how noisy a code is."""
    size: CodeSize | None = None
    """Numbers in a code. Default: 10 for pieces of maps, else 16."""
    steps: Annotated[int, Between(0)] | None = None
    """Batches of readings. With 0 the encoder stays untrained. Default: 8,000 for patches and pieces of maps,
    else 2,000."""
    reading: Kind | None = None
    """What the rows of a .npy file are, if they are raw readings and not sets of objects."""

    def resolved(self, readings: Readings) -> Self:
        """With what suits `readings` in place of each `auto` and None."""
        reading, sensor = readings.reading, readings.sensor
        is_patch, is_large = reading.kind == "patch", reading.is_picture and reading.size > _LARGEST_FOR_MLP
        objective = (
            ("agreement" if is_patch else "reconstruction") if self.objective == "auto" else self.objective
        )
        pairs = "augmentation" if is_patch or objective == "agreement" else "none"
        if is_patch and sensor and sensor.placed:
            pairs = "both"
        if objective == "agreement" and self.pairs == "none":
            raise UsageError("the objective agreement needs pairs of views, so pairs cannot be none")
        usual: dict[str, Any] = {
            "encoder": "conv" if is_large else "mlp",
            "objective": objective,
            "pairs": pairs,
            "size": min(16, reading.size),
            "steps": 8000 if is_patch else 2000,
        }
        if sensor and sensor.map_layout:
            usual |= {"encoder": "quantised", "size": 10, "steps": 8000}
        elif sensor and sensor.image is not None:
            usual["encoder"] = "conv"
        return replace(self, **{k: v for k, v in usual.items() if getattr(self, k) in ("auto", None)})


def own_encoder(name: str) -> nn.Module:
    """The module that the user's module:name is, or gives when it is called."""
    found = named_object(name)
    built = found() if callable(found) and not isinstance(found, nn.Module) else found
    if not isinstance(built, nn.Module):
        raise UsageError(f"{name} must give a torch.nn.Module, not a {type(built).__name__}")
    return built


class PerceptionTraining:
    """`update` until it is `finished`; then `frozen` gives the stage. `encoder` is a module of the user's."""

    def __init__(
        self,
        readings: Readings,
        options: PerceptionOptions,
        seed: int = 0,
        device: torch.device | str = "cpu",
        encoder: nn.Module | None = None,
    ) -> None:
        self.readings, self.options, self.device = readings, options.resolved(readings), device
        fitting, self.rng, self._measuring = np.random.default_rng(seed).spawn(3)
        self.batch = int(np.clip(_BATCH_NUMBERS // readings.reading.size, 16, 256))
        self._is_new = encoder is None and self.options.encoder in ENCODERS
        with seeded(seed):
            self.stage = self._new(fitting) if self._is_new else self._given(encoder)
        learns = self._is_new and self.options.encoder not in ("pca", "pixels")
        self.steps, self.done = (self.options.steps or 0) * learns, 0
        weights = [*self.stage.to(device).parameters()] if self.steps else [torch.zeros(1, device=device)]
        self._optimiser = torch.optim.AdamW(weights, betas=(0.9, 0.99), fused=True)

    def _new(self, rng: np.random.Generator) -> Perception:
        options, reading = self.options, self.readings.reading
        on_a_sphere = options.objective == "agreement" and options.encoder not in ("pca", "pixels")
        stage = Perception(reading, options.encoder, options.size or 0, on_a_sphere)
        sample = torch.from_numpy(self.readings.draw(rng, 16 * self.batch))
        if not sample.isfinite().all():
            raise UsageError("a reading holds NaN or infinity")
        stage.shift[:] = sample.mean() if reading.kind == "patch" else sample.mean(0)
        spread = {"patch": sample.std(1).mean(), "vector": sample.std(0)}.get(reading.kind)
        spread = (sample - stage.shift).std() if spread is None else spread
        stage.scale[:] = torch.where(spread > 0, spread, 1)
        if options.encoder == "pca":
            _principal_components(stage, stage.standardised(sample))
        return stage

    def _given(self, encoder: nn.Module | None) -> Perception:
        name, reading = self.options.encoder, self.readings.reading
        if encoder is not None:
            return Perception(reading, encoder)
        if name not in shipped() and not user_path(name).exists():
            if names_code(name):
                return Perception(reading, own_encoder(name))
            raise unknown("encoder", name, [*ENCODERS, "none", "a scheme", "module:name"])
        stage = load(name).perception
        if stage is None or stage.reading[:2] != reading[:2]:
            found = f"takes a {stage.reading}" if stage else "has no perception"
            raise UsageError(f"the scheme {name} {found}, and this data has a {reading}")
        stage.reading = reading
        return stage

    @property
    def finished(self) -> bool:
        return self.done >= self.steps

    def views(self, rng: np.random.Generator, count: int, held_out: bool = False) -> Array:
        """[2, count, size], or [1, count, size] where there are no pairs."""
        how = self.options.pairs
        if how in ("places", "steps", "both"):
            return self.readings.pairs(rng, count, how, held_out)
        drawn = self.readings.draw(rng, count, held_out)
        if how == "none":
            return drawn[None]
        return np.stack([augmented(drawn, self.readings.reading, rng) for _ in range(2)])

    @torch.enable_grad()
    def update(self) -> dict[str, float]:
        """Several steps on one draw, because drawing costs more than a step."""
        views, losses = torch.from_numpy(self.views(self.rng, _DRAWN * self.batch)).to(self.device), []
        for step in range(min(_STEPS_A_DRAW, self.steps - self.done)):
            if step and step % _DRAWN == 0:
                views = self._varied(views, step // _DRAWN)
            start, self.done = step % _DRAWN * self.batch, self.done + 1
            loss = self._loss(views[:, start : start + self.batch])
            rate = min(1, self.done / 50, 2 * (1 - (self.done - 1) / self.steps))
            self._optimiser.param_groups[0]["lr"] = _LEARNING_RATE * rate
            self._optimiser.zero_grad()
            loss.backward()
            self._optimiser.step()
            losses.append(loss.item())
        return {"steps": self.done, "perception_loss": float(np.mean(losses))}

    def _varied(self, views: Tensor, turn: int) -> Tensor:
        """In another order. The mirror image of a patch is as good as a new thing."""
        views = views[:, torch.from_numpy(self.rng.permutation(views.shape[1]))]
        reading = self.readings.reading
        return (
            views.unflatten(2, reading.shape).flip(2 + turn % 2).flatten(2)
            if reading.kind == "patch"
            else views
        )

    def _loss(self, views: Tensor) -> Tensor:
        stage = self.stage
        assert stage.decoder is not None
        if self.options.objective == "reconstruction":
            return mse_loss(stage.decoder(stage.unscaled(views[0])), stage.standardised(views[0]))
        first, second = stage.unscaled(views.flatten(0, 1)).chunk(2)
        # InfoNCE (van den Oord, Li and Vinyals, 2018): each view is to pick its partner out of the batch.
        logits = first @ second.T / (stage.size * _TEMPERATURE)
        partners = torch.arange(len(first), device=self.device)
        agreement = (cross_entropy(logits, partners) + cross_entropy(logits.T, partners)) / 2
        rebuilt = stage.decoder(first[:_REBUILT].detach())
        return agreement + mse_loss(rebuilt, stage.standardised(views[0, :_REBUILT]))

    def state_dict(self) -> dict[str, Any]:
        parts = {"stage": self.stage.state_dict(), "optimiser": self._optimiser.state_dict()}
        return {"done": self.done, "rng": self.rng.bit_generator.state, **parts}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if not torch.allclose(torch.as_tensor(state["stage"]["shift"]), self.stage.shift.cpu()):
            raise UsageError("the readings are not those that this run was started with")
        self.done, self.rng.bit_generator.state = state["done"], state["rng"]
        self.stage.load_state_dict(state["stage"])
        self._optimiser.load_state_dict(state["optimiser"])

    @torch.no_grad()
    def frozen(self) -> tuple[Perception, dict[str, float]]:
        """The stage on the CPU, with its codes' scale, bounds and noise; and figures on held-out readings."""
        stage, count = self.stage.cpu().requires_grad_(False).eval(), 16 * self.batch
        views = self.views(self._measuring, count)
        if self._is_new:
            codes = stage.unscaled(torch.from_numpy(views).flatten(0, 1))
            stage.gain.fill_(1 / (float(codes.var(0).mean().sqrt()) or 1))
            # To agree, codes need no tails, which would cost a bit each. What is rebuilt may be rare.
            cut = _TAIL if self.options.objective == "agreement" else 0.0
            low, high = (stage.gain * codes).quantile(torch.tensor([cut, 1 - cut]), dim=0)
            margin = 0 if cut or stage.name == "quantised" else (high - low) / 10
            stage.bounds = torch.stack([low - margin, high + margin])
        if len(views) == 2 and not (self.readings.sensor and self.readings.sensor.signed):
            gaps = np.square(stage.encode(views[0]) - stage.encode(views[1]))
            lengths = gaps.sum(1)  # the longest are mostly of two things that lay at one place
            stage.noise = torch.from_numpy(np.sqrt(gaps[lengths <= np.quantile(lengths, 0.95)].mean(0) / 2))
        return stage, _figures(stage, self.views(self._measuring, count, held_out=True))


def _principal_components(stage: Perception, sample: Tensor) -> None:
    assert isinstance(stage.encoder, nn.Linear)
    assert isinstance(stage.decoder, nn.Linear)
    mean, components = sample.mean(0), torch.zeros(stage.size, sample.shape[1])
    found = torch.linalg.svd(sample - mean, full_matrices=False).Vh[: stage.size]
    components[: len(found)] = found
    stage.encoder.load_state_dict({"weight": components, "bias": -components @ mean})
    stage.decoder.load_state_dict({"weight": components.T, "bias": mean})


def _figures(stage: Perception, views: Array) -> dict[str, float]:
    codes, figures = [torch.from_numpy(stage.encode(each)) for each in views], {}
    if len(views) == 2:
        first, second = (each.view(-1, CANDIDATES, stage.size) for each in codes)
        gaps = torch.cdist(first, second)
        figures["recognised"] = (gaps.argmin(2) == torch.arange(CANDIDATES)).double().mean().item()
    if stage.decoder is not None:
        wanted = stage.standardised(torch.from_numpy(views[0]))
        error, variance = mse_loss(stage.decoder(codes[0] / stage.gain), wanted), wanted.var(0).mean()
        figures["variance_rebuilt"] = float(1 - error / variance) if variance > 0 else 1.0
    return figures


def learn(readings: Readings, options: PerceptionOptions | None = None, seed: int = 0) -> Perception:
    """A whole `PerceptionTraining` in one call."""
    training = PerceptionTraining(readings, options or PerceptionOptions(), seed)
    while not training.finished:
        training.update()
    return training.frozen()[0]
