import pytest
import torch
from plain import same_set

from commzoo.comms.codecs import codec_class
from commzoo.comms.codecs.cosines import Cosines


@pytest.mark.parametrize("inverse", [False, True])
def test_the_fft_gives_the_values_and_gradients_of_the_table(inverse):
    x, weights = torch.randn(2, 5, 129, 2, generator=torch.Generator().manual_seed(0))
    x, count = x.clone().requires_grad_(), torch.tensor([0, 1, 7, 7, 8])
    by_fft, tabled = Cosines(129)(x, count, inverse), Cosines(8)(x[:, :8], count, inverse)
    assert torch.allclose(by_fft[:, :8], tabled, atol=1e-5) and not by_fft[:, 8:].any()
    (found,) = torch.autograd.grad(by_fft, x, weights)
    (expected,) = torch.autograd.grad(tabled, x, weights[:, :8])
    assert torch.allclose(found, expected, atol=1e-5)


def test_the_default_codec_of_the_largest_sets_is_small_and_exact():
    codec = codec_class("pca")(capacity=1024, width=2, latent=2049)
    assert sum(buffer.nbytes for buffer in codec.buffers()) < 2**26
    x = torch.cartesian_prod(torch.arange(40.0), torch.arange(25.0))
    objects, mask = codec.decode(codec.encode(x))
    assert same_set(objects[mask], x)
