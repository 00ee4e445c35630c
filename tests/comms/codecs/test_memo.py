"""A frozen codec remembers its folded matrices, and never stale ones."""

import copy
import pickle

import pytest
import torch

from commzoo.comms.codecs.pisa import Pisa


def fused_step(codec):
    codec.requires_grad_(True)
    codec.keys.grad = torch.ones_like(codec.keys)
    torch.optim.Adam([codec.keys], 0.1, fused=True).step()
    codec.requires_grad_(False)


CHANGES = {
    "in place": lambda codec: codec.keys.mul_(2),
    "through data": lambda codec: codec.value.data.mul_(2),
    "through numpy": lambda codec: codec.shift.numpy().fill(1),
    "a new buffer": lambda codec: setattr(codec, "scale", 3 * codec.scale),
    "a new direction": lambda codec: codec.direction.neg_(),
    "loading": lambda codec: codec.load_state_dict(Pisa().state_dict()),
    "a fused optimiser": fused_step,
}


def round_trip(codec, x):
    return codec.decode(codec.encode(x))[0]


@pytest.mark.parametrize("copied", [lambda c: c, copy.deepcopy, lambda c: pickle.loads(pickle.dumps(c))])
@pytest.mark.parametrize("change", CHANGES)
def test_any_change_is_seen(change, copied):
    codec, x = Pisa().requires_grad_(False), torch.randn(4, 7, 6)
    before = round_trip(codec, x)
    codec = copied(codec)
    CHANGES[change](codec)
    fresh = Pisa()
    fresh.load_state_dict(codec.state_dict())
    assert torch.equal(round_trip(codec, x), round_trip(fresh, x))
    assert not torch.equal(round_trip(codec, x), before)


def test_large_weights_are_watched_too():
    codec = Pisa(capacity=64, latent=384).requires_grad_(False)
    before = codec.matrices()[0]
    assert codec.matrices()[0] is before
    codec.keys.mul_(2)
    assert torch.equal(codec.matrices()[0][0], 2 * before[0])


def test_another_device_is_seen():
    codec = Pisa().requires_grad_(False)
    codec.matrices()
    assert codec.to("meta").matrices()[0].is_meta


def test_unfreezing_brings_gradients_back():
    codec, x = Pisa().requires_grad_(False), torch.randn(4, 7, 6)
    round_trip(codec, x)
    assert codec.matrices() is codec.matrices()
    round_trip(codec.requires_grad_(True), x).sum().backward()
    assert all(parameter.grad.any() for parameter in codec.parameters())


def test_a_codec_built_in_inference_mode_works():
    with torch.inference_mode():
        for codec in Pisa(), Pisa(capacity=64, latent=384):
            assert codec.decode(codec.encode(torch.randn(7, 6)))[1].sum() == 7
