"""Appendix B of the paper: a CNN, a set codec and a CNN, on sets of up to 16 handwritten digits."""

from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from commzoo.comms.codecs import Codec, codec_class
from commzoo.pretrain.descent import descend
from commzoo.pretrain.mnist import digits
from commzoo.pretrain.scenes import Source
from scripts.pisa_paper.store import Store
from scripts.pisa_paper.training import TEST_SEED, TRAINING_SEED, best_rate, fitted

CAPACITY, CODE = 16, 64
LATENTS = {"1/2": CAPACITY * CODE // 2, "1/4": CAPACITY * CODE // 4}
CODECS = {"pisa-mlp": {"hidden": 256}, "pca": {}}
JOINT_SHARE = 1 / 4  # of the training budget


def sets_of(objects: np.ndarray) -> Source:
    """0 to CAPACITY of `objects` [n, width], drawn independently."""

    def draw(rng: np.random.Generator, sets: int) -> tuple[np.ndarray, np.ndarray]:
        chosen = rng.integers(len(objects), size=(sets, CAPACITY))
        return objects[chosen], rng.integers(CAPACITY + 1, size=sets)

    return draw


def evenly_scaled(name: str, objects: np.ndarray, **settings: Any) -> Codec:
    """A codec with one scale for all columns, since an error costs the same in any pixel or code."""
    codec = codec_class(name)(width=objects.shape[1], capacity=CAPACITY, **settings)
    codec.shift.copy_(torch.from_numpy(objects.mean(0)))
    codec.scale.fill_(float(objects.var(0).mean() ** 0.5))
    return codec


class Cnn(nn.Module):
    """Images [n, 1, 32, 32] <-> codes [n, CODE]."""

    def __init__(self) -> None:
        super().__init__()
        sizes = [(1, 16), (16, 32), (32, 64)]
        down = [part for a, b in sizes for part in (nn.Conv2d(a, b, 4, 2, 1), nn.SiLU())]
        up = [part for a, b in sizes[::-1] for part in (nn.SiLU(), nn.ConvTranspose2d(b, a, 4, 2, 1))]
        self.encoder = nn.Sequential(*down, nn.Flatten(), nn.Linear(1024, CODE))
        self.decoder = nn.Sequential(nn.Linear(CODE, 1024), nn.Unflatten(1, (64, 4, 4)), *up)


class Pipeline(nn.Module):
    """The paper's full model."""

    def __init__(self, cnn: Cnn, codec: Codec) -> None:
        super().__init__()
        self.cnn, self.codec = cnn, codec

    def forward(self, images: Tensor, count: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The images of several sets, end to end -> each one's reconstruction, the slots and the latents."""
        mask = self.codec.mask(count)
        codes = torch.zeros(*mask.shape, CODE).index_put((mask,), self.cnn.encoder(images))
        slots, _, origin = self.codec.arrange(codes, mask)
        z = self.codec.pack(slots, count)
        decoded = self.codec.unpack(z, count)[0][mask]
        return self.cnn.decoder(decoded[np.argsort(origin[mask.numpy()])]), slots, z


class Experiment:
    """Four fifths of the digits train, and the rest test."""

    def __init__(self, store: Store, path: Path | None) -> None:
        images = digits(path)
        images = np.pad(np.random.default_rng(0).permutation(images), [(0, 0), (2, 2), (2, 2)])
        self.train, self.test = torch.from_numpy(images[:, None]).tensor_split([len(images) * 4 // 5])
        self.store, self.name = store, f"mnist-{len(images)}"

    @cached_property
    def cnn(self) -> Cnn:
        def train(cnn: Cnn) -> int:
            def loss() -> Tensor:
                images = self.train[torch.randint(len(self.train), (64,))]
                return (cnn.decoder(cnn.encoder(images)) - images).square().mean()

            return descend(cnn, loss, seconds=self.store.seconds, learning_rate=0.003)

        torch.manual_seed(TRAINING_SEED)
        return self.store.trained(f"{self.name}-cnn", Cnn(), train)[0]

    @cached_property
    def codes(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the training digits, and of the test digits."""
        train, test = (torch.cat([*map(self.cnn.encoder, x.split(500))]) for x in (self.train, self.test))
        return train.numpy(), test.numpy()

    def codec(self, name: str, latent: int) -> Codec:
        """Trained on the codes of the frozen CNN."""
        build, source = partial(evenly_scaled, name, self.codes[0], **CODECS[name]), sets_of(self.codes[0])
        label = f"{self.name}-{name}"
        rate = partial(best_rate, self.store, label, partial(build, latent=LATENTS["1/2"]), source)
        return fitted(self.store, f"{label}-{latent}", partial(build, latent=latent), source, rate)[0]

    def pipeline(self, name: str, latent: int) -> Pipeline:
        """The CNN and the codec, then trained as one model on the error in pixels."""

        def train(model: Pipeline) -> int:
            def loss() -> Tensor:
                count = torch.randint(1, CAPACITY + 1, (8,))
                images = self.train[torch.randint(len(self.train), (int(count.sum()),))]
                decoded, slots, _ = model(images, count)
                # The codec's own loss keeps a learned count right while the codes move.
                own = model.codec.loss(model.codec.standardise(slots.detach(), count), count)
                return (decoded - images).square().mean() + 0.01 * own

            torch.manual_seed(TRAINING_SEED)
            return descend(model, loss, seconds=JOINT_SHARE * self.store.seconds, learning_rate=3e-4)

        model = Pipeline(Cnn(), self.codec(name, latent)).requires_grad_(True)
        model.cnn.load_state_dict(self.cnn.state_dict())
        return self.store.trained(f"{self.name}-{name}-{latent}-joint", model, train)[0]

    def cnn_error(self) -> float:
        return _pixel_errors(self.cnn.decoder(self.cnn.encoder(self.test)), self.test).mean().item()

    def scores(self, name: str, latent: int) -> dict[str, float]:
        def compute() -> dict[str, float]:
            model, rng = self.pipeline(name, latent), np.random.default_rng(TEST_SEED)
            errors, wrong = [], 0
            for _ in range(40):
                count = torch.arange(CAPACITY + 1)
                images = self.test[rng.integers(len(self.test), size=int(count.sum()))]
                decoded, _, z = model(images, count)
                errors.append(_pixel_errors(decoded, images))
                wrong += int((model.codec.count(z) != count).sum())
            table = torch.stack(errors)
            full, sets = table[:, -CAPACITY:].mean().item(), len(table) * (CAPACITY + 1)
            return {"mse": table.mean().item(), "full": full, "wrong_counts": wrong, "sets": sets}

        return self.store.result(f"scores-{self.name}-{name}-{latent}", compute)


def _pixel_errors(decoded: Tensor, images: Tensor) -> Tensor:
    return (decoded.clamp(0, 1) - images).square().mean((1, 2, 3))
