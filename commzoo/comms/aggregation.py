"""A set encoder as a PyG aggregation. Nothing else imports this file, because PyG is slow to load."""

import torch
from torch import Tensor

from commzoo.comms.codecs import Codec
from commzoo.comms.codecs.base import checked_codec
from commzoo.errors import UsageError
from commzoo.pyg import Aggregation


class CodecAggregation(Aggregation):
    """out_i = codec.encode({x_j : index_j = i}), from `codec.width` channels to `codec.latent`.

    Give it as `aggr=` to a `MessagePassing` layer, or call it on a batch of graphs to pool them. Unlike a
    sum or a maximum, the result can be decoded. Gradients reach the inputs, and the codec unless frozen.
    `reset_parameters`, which PyG's layers call when they are built, leaves a pretrained codec as it is.
    """

    def __init__(self, codec: Codec) -> None:
        super().__init__()
        self.codec = checked_codec(codec)

    def forward(
        self,
        x: Tensor,
        index: Tensor | None = None,
        ptr: Tensor | None = None,
        dim_size: int | None = None,
        dim: int = -2,
    ) -> Tensor:
        """`index` need not be sorted. A group with no objects gets the latent of the empty set."""
        assert dim_size is not None  # PyG fills it in, and `index` too where there is no `ptr`
        if dim % x.ndim == x.ndim - 1:
            raise UsageError("the last dimension holds an object's numbers, so it cannot be aggregated")
        if index is None:
            assert ptr is not None
            if ptr[0] != 0 or ptr[-1] != x.shape[dim] or (ptr.diff() < 0).any():
                raise UsageError(f"ptr must rise from 0 to {x.shape[dim]}, the number of objects")
            index = torch.repeat_interleave(ptr.diff())
        if index.shape != (x.shape[dim],) or index.is_floating_point() or (index < 0).any():
            raise UsageError(f"the index must be {x.shape[dim]} whole numbers from 0, one for each object")
        sizes = torch.bincount(index, minlength=dim_size)
        most = int(sizes.max()) if len(sizes) else 0
        if len(sizes) > dim_size:
            raise UsageError(f"the index names group {len(sizes) - 1}, but dim_size is {dim_size}")
        if most > self.codec.capacity:
            raise UsageError(
                f"group {int(sizes.argmax())} has too many objects: {most}, "
                f"and the capacity is {self.codec.capacity}"
            )
        rows, mask = x.movedim(dim, 0), torch.arange(most, device=x.device) < sizes[:, None]
        dense = rows.new_zeros(dim_size, most, *rows.shape[1:])
        dense[mask] = rows[index.argsort(stable=True)]
        dense = dense.movedim(1, -2)
        mask = mask.view(dim_size, *[1] * (x.ndim - 2), most).expand(dense.shape[:-1])
        return self.codec.encode(dense, mask).movedim(0, dim)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({type(self.codec).__name__}, {self.codec.width}, {self.codec.latent})"
