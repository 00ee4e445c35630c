"""The permutation-invariant set autoencoder, PISA (Kortvelesy, Morad and Prorok, 2023), with linear maps."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from commzoo.comms.arrays import to_numpy
from commzoo.comms.codecs.base import COUNT_STEP, Codec, check_table, rounded_count
from commzoo.comms.codecs.memo import remembered
from commzoo.comms.codecs.units import LIMIT
from commzoo.comms.kernels.by_count import BothWays, Product, Rescaling
from commzoo.comms.kernels.linear import LinearMaps

_WEIGHTS = "value", "output", "keys", "queries"
_MOST_CACHED = 2**18  # entries of a matrix; a larger one leaves the cache, and BLAS does better
_LENT_GAIN = 0.45 * COUNT_STEP / LIMIT


class Matrices(NamedTuple):
    """Each is [capacity * width, latent], without the cardinality term."""

    encoder: Tensor
    decoder: Tensor


class Pisa(Codec):
    """z = sum_i key(i) * value(x_i) + n * lambda;  x_i = output((z - n * lambda) * query(i)).

    Object i is the one of rank i. Keys and queries see only ranks, so they are tables, and with
    linear maps each direction folds into one matrix.

    The value map is one small matrix, repeated along the latent. In that form training finds an
    exact code in seconds; with a dense map it stalls near an error of 1e-4.

    The cardinality term lambda lies along the first coordinate, and the count is that coordinate
    rounded. But 16 objects of 6 numbers and a count are 97 numbers. So where the latent is just
    `capacity * width`, a full set lends one number of its last object to that coordinate, at a gain
    so low that no value within the codec's range moves it by half a count.
    """

    additive = True

    cardinality: Tensor
    used: Tensor

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        check_table("capacity * width * latent", self.capacity * self.width * self.latent)
        # With less room than the slots take, training makes use of the order.
        self.exact = self.any_order = self.latent >= self.capacity * self.width
        self.value = nn.Parameter(torch.eye(self.width))
        self.output = nn.Parameter(torch.eye(self.width))
        self.keys = nn.Parameter(0.03 * torch.randn(self.capacity, self.latent))
        self.queries = nn.Parameter(0.03 * torch.randn(self.capacity, self.latent))
        counts = range(self.capacity + 1)
        cardinality = COUNT_STEP * torch.tensor(counts)[:, None] * (torch.arange(self.latent) == 0)
        used = torch.arange(self.latent) < torch.tensor([[self.signal_size(count)] for count in counts])
        self.register_buffer("cardinality", cardinality, persistent=False)
        self.register_buffer("used", used.float(), persistent=False)

    @remembered(*_WEIGHTS)
    def matrices(self) -> Matrices:
        """The weights, folded into one matrix for each direction."""
        keys, queries = self.keys.clone(), self.queries.clone()
        keys[:, 0] = queries[:, 0] = 0
        if self.latent == self.capacity * self.width:
            keys[-1, :: self.width] = queries[-1, :: self.width] = 0
            # Dividing by the 1-norm keeps the count right whatever training does to the value map.
            keys[-1, 0] = gain = _LENT_GAIN / self.value[:, 0].abs().sum().detach()
            queries[-1, 0] = (1 + self.queries[-1, 0]) / gain
        repeated = torch.arange(self.latent) % self.width
        encoder = keys[:, None] * self.value[:, repeated]
        decoder = queries[:, None] * self.output[:, repeated]
        return Matrices(encoder.flatten(0, 1), decoder.flatten(0, 1))

    def write(self, slots: Tensor, count: Tensor) -> Tensor:
        return self._maps().forward(slots.flatten(1), count)

    def count(self, z: Tensor) -> Tensor:
        return rounded_count(z[:, 0] / COUNT_STEP, self.capacity)

    def read(self, z: Tensor, count: Tensor) -> Tensor:
        return self._maps().back(z, count).view(-1, self.capacity, self.width)

    def linear_maps(self) -> LinearMaps | None:
        suits = type(self) is Pisa and self.exact and self.keys.numel() * self.width <= _MOST_CACHED
        if not suits or any(weight.requires_grad for weight in self.parameters()):
            return None
        return self._linear_maps()

    @remembered(*_WEIGHTS, "shift", "scale")
    def _linear_maps(self) -> LinearMaps:
        units = self.units()
        encoder, decoder = map(to_numpy, self.matrices())
        return LinearMaps.of(encoder, decoder, to_numpy(self.cardinality), units.shift, units.scale)

    def loss(self, slots: Tensor, count: Tensor) -> Tensor:
        """The cardinality term cancels exactly, so it is left out, and with it its rounding error."""
        encoder, decoder = self.matrices()
        return self.squared_error((slots.flatten(1) @ encoder @ decoder.T).view(slots.shape), slots, count)

    def signal(self, z: Tensor, count: Tensor) -> Tensor:
        """The latent less its cardinality term, in a basis where n objects fill n * width numbers."""
        to_signal, _, used = self._signal_maps()
        return used(to_signal(z, count), count)

    def from_signal(self, signal: Tensor, count: Tensor) -> Tensor:
        _, to_latent, used = self._signal_maps()
        return to_latent(used(signal, count), count)

    def signal_size(self, count: int) -> int:
        return count * self.width if self.exact else min(count * self.width, self.latent - 1)

    @remembered(*_WEIGHTS)
    def _maps(self) -> BothWays[Product]:
        encoder, decoder = self.matrices()
        write = Product(matrix=encoder, plus=self.cardinality)
        return BothWays(write, Product(minus=self.cardinality, matrix=decoder.T, wanted=self.width))

    @remembered(*_WEIGHTS)
    def _signal_maps(self) -> tuple[Product, Product, Rescaling]:
        """To and from a basis whose rows span the latents of ever larger sets; and zeroing what is unused.

        Where all slots fit, those are the encoder's own rows: the signal is then the standardised slots,
        and no error in it is amplified. Otherwise they are the same rows, made orthonormal in turn.
        """
        basis = self.matrices().encoder.double()
        if not self.exact:
            q, r = torch.linalg.qr(basis[: self.latent - 1, 1:].T)
            basis = nn.functional.pad((q * r.diagonal().sgn().add(0.5).sgn()).T, (1, 0))
        spare = self.latent - len(basis)
        inverse = nn.functional.pad(torch.linalg.pinv(basis), (0, spare))
        return (
            Product(minus=self.cardinality, matrix=inverse.float(), wanted=self.width),
            Product(matrix=nn.functional.pad(basis, (0, 0, 0, spare)).float(), plus=self.cardinality),
            Rescaling(times=self.used),
        )
