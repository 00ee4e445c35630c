"""A codec as the aggregation of a PyG model."""

import subprocess
import sys

import pytest
import torch

from commzoo import comms
from commzoo.comms.aggregation import CodecAggregation
from commzoo.comms.codecs import codec_class
from commzoo.errors import UsageError
from commzoo.pyg import SimpleConv


@pytest.fixture(scope="module")
def codec():
    return comms.load("pisa-96").codec


def test_a_layer_gives_each_node_the_latent_of_its_neighbours(codec):
    x, links = torch.randn(5, 6), torch.tensor([[0, 3, 1, 2, 4], [1, 0, 0, 1, 0]])
    before = codec.encode(x)
    out = SimpleConv(aggr=CodecAggregation(codec))(x, links)
    expected = [codec.encode(x[neighbours]) for neighbours in ([1, 3, 4], [0, 2], [], [], [])]
    torch.testing.assert_close(out, torch.stack(expected))
    assert torch.equal(codec.encode(x), before)  # building the layer reset nothing


def test_pooling_by_index_or_pointer_and_with_more_dimensions(codec):
    pool, x = CodecAggregation(codec), torch.randn(2, 7, 6)
    expected = torch.stack([codec.encode(x[:, a:b]) for a, b in ((0, 3), (3, 3), (3, 7))], 1)
    index = torch.tensor([0, 0, 0, 2, 2, 2, 2])
    torch.testing.assert_close(pool(x, index), expected)
    torch.testing.assert_close(pool(x[0], ptr=torch.tensor([0, 3, 3, 7])), expected[0])
    torch.testing.assert_close(pool(x.transpose(0, 1), index, dim=0), expected.transpose(0, 1))
    assert pool(x[0, :0], index[:0], dim_size=2).shape == (2, 96)


def test_gradients_reach_inputs_and_an_unfrozen_codec():
    pool, x = CodecAggregation(codec_class("pisa-mlp")()), torch.randn(4, 6, requires_grad=True)
    pool(x, torch.tensor([1, 0, 1, 0]))[0].sum().backward()
    assert x.grad.any(1).tolist() == [False, True, False, True] and pool.codec.keys.grad.any()


def test_bad_groups_are_refused(codec):
    pool = CodecAggregation(codec)
    with pytest.raises(UsageError, match="group 1 has too many objects: 17"):
        pool(torch.zeros(17, 6), torch.ones(17, dtype=torch.long))
    with pytest.raises(UsageError, match="width"):
        pool(torch.zeros(2, 5), torch.arange(2))
    with pytest.raises(UsageError, match="dim_size is 1"):
        pool(torch.zeros(2, 6), torch.arange(2), dim_size=1)


@pytest.mark.parametrize("index", [[0, 1], [0, 1, 1, 1], [0, -1, 1], [0.0, 1.0, 1.0]])
def test_an_index_must_place_every_object(codec, index):
    with pytest.raises(UsageError, match="3 whole numbers"):
        CodecAggregation(codec)(torch.zeros(3, 6), torch.tensor(index))


@pytest.mark.parametrize("ptr", [[1, 2, 3], [0, 1, 2], [0, 4, 3]])
def test_a_pointer_must_place_every_object(codec, ptr):
    with pytest.raises(UsageError, match="rise from 0 to 3"):
        CodecAggregation(codec)(torch.zeros(3, 6), ptr=torch.tensor(ptr))


def test_comms_loads_without_pyg():
    code = "import sys, commzoo.comms.head, commzoo.comms.algebra; sys.exit('torch_geometric' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
