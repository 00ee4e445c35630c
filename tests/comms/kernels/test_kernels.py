"""The kernels that serve frozen codecs give what torch gives where gradients are wanted."""

import runpy

import numba
import pytest
import torch
from plain import chain

from commzoo import comms
from commzoo.comms.codecs import codec_class
from commzoo.comms.fusion import merge
from commzoo.comms.kernels import by_count, merging, ranking, simd


@pytest.mark.parametrize("sets", [0, 1, 3, 4, 7, 50])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("pisa", {}),
        ("pisa", {"latent": 64}),
        ("pisa", {"latent": 128}),
        ("pca", {"latent": 21}),
        ("pca", {"latent": 33}),
        ("pca", {"latent": 128}),
        ("sort-pad", {}),
    ],
)
def test_a_frozen_codec_computes_what_a_training_one_does(name, settings, sets):
    torch.manual_seed(0)
    codec = codec_class(name)(**settings).requires_grad_(False)
    codec.shift, codec.scale = torch.randn(6), torch.rand(6) + 0.5
    slots, count, _ = codec.arrange(
        torch.randn(sets, 16, 6), torch.rand(sets, 16) < torch.rand(sets, 1) * 1.3
    )
    z = codec.pack(slots, count)
    for method, x in [
        (codec.pack, slots),
        (lambda z, count: codec.unpack(z, count)[0], z),
        (codec.signal, z),
        (codec.from_signal, torch.randn_like(z)),
    ]:
        tracked = method(x.clone().requires_grad_(), count)
        assert tracked.requires_grad
        torch.testing.assert_close(method(x, count), tracked.detach(), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", ["pisa", "pca", "sort-pad"])
@pytest.mark.parametrize("count", [[1, 2, 3, 17], [1, 2, 3, -1], [1, 2, 3]])
def test_counts_that_would_lead_a_kernel_astray_are_refused(name, count):
    codec = codec_class(name)().requires_grad_(False)
    with pytest.raises(IndexError):
        codec.unpack(torch.zeros(4, codec.latent), torch.tensor(count))
    with pytest.raises(IndexError):
        codec.pack(torch.zeros(4, 16, 6), torch.tensor(count))


def test_the_kernels_also_run_as_plain_python(monkeypatch):
    """As NUMBA_DISABLE_JIT has them, without the seconds that another process would take."""
    scheme, generator = comms.load("pisa-96"), torch.Generator().manual_seed(0)
    x = torch.randn(12, 6, generator=generator).expand(5, -1, -1)
    mask = torch.rand(5, 12, generator=generator) < 0.4
    compiled = scheme.fuse(scheme.codec.encode(x, mask), chain(5), 2)
    monkeypatch.setattr(numba.config, "DISABLE_JIT", True)
    plain = runpy.run_path(simd.__file__)
    for module in merge, merging, ranking, by_count:
        for name, value in vars(module).items():
            if value is getattr(simd, name, ...) and not name.startswith("_"):
                monkeypatch.setattr(module, name, plain[name])
            elif hasattr(value, "py_func"):
                monkeypatch.setattr(module, name, value.py_func)
    found = scheme.fuse(scheme.codec.encode(x, mask), chain(5), 2)
    torch.testing.assert_close(found, compiled, atol=1e-4, rtol=0)
