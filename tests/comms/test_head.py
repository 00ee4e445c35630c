"""A codec as the last layer of another model."""

import pytest
import torch

from commzoo import comms
from commzoo.comms.codecs import CODECS, codec_class
from commzoo.comms.head import SetHead
from commzoo.errors import UsageError


@pytest.fixture(scope="module")
def codec():
    return comms.load("pisa-96").codec


def test_a_head_takes_arrays_and_an_empty_batch(codec):
    head, features, x = SetHead(4, codec), torch.randn(2, 4), torch.randn(2, 5, 6)
    assert head.loss(features, x.numpy()) == head.loss(features, x)
    assert head.loss(features[:0], x[:0]) == 0


@pytest.mark.parametrize("match", [False, True])
def test_a_head_on_a_frozen_codec_learns_sets_of_different_sizes(codec, match):
    torch.manual_seed(0)
    features, x, mask = torch.eye(4), torch.randn(4, 16, 6), codec.mask(torch.tensor([0, 1, 9, 16]))
    head = SetHead(4, codec)
    optimiser = torch.optim.Adam(head.parameters(), 0.1)
    for _ in range(120):
        optimiser.zero_grad()
        head.loss(features, x, mask, match).backward()
        optimiser.step()
    predicted, found = head(features)
    assert torch.equal(found, mask)
    for row in range(1, 4):
        assert torch.cdist(x[row, mask[row]], predicted[row, mask[row]]).amin(1).max() < 0.1


@pytest.mark.parametrize("name", CODECS)
def test_a_head_passes_gradients_back_through_any_codec(name):
    head, features = SetHead(3, codec_class(name)()), torch.randn(2, 2, 3, requires_grad=True)
    head.count_logits.bias.data[5] = 100
    x, mask = head(features)
    x.square().sum().backward()
    assert x.shape == (2, 2, 16, 6) and (mask.sum(-1) == 5).all() and features.grad.all()
    with pytest.raises(UsageError, match="one set for each"):
        head.loss(features, torch.zeros(4, 1, 6))
