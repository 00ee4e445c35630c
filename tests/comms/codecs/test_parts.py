"""The baselines' parts, against answers worked out another way."""

import itertools

import numpy as np
import torch

from commzoo.comms.codecs import codec_class
from commzoo.comms.codecs.matching import chamfer, matched


def test_matching_is_the_best_of_all_orders_and_ignores_padding():
    torch.manual_seed(0)
    decoded, slots, count = torch.randn(5, 4, 2), torch.randn(5, 4, 2), torch.arange(5)
    for found, rows, truth, n in zip(matched(decoded, slots, count), decoded, slots, range(5), strict=True):
        orders = [rows[list(order)] for order in itertools.permutations(range(n))]
        assert torch.equal(found[:n], min(orders, key=lambda order: (order - truth[:n]).square().sum()))


def test_chamfer_by_hand():
    decoded, slots = torch.tensor([[[0.0], [1], [5]]] * 2), torch.tensor([[[0.0], [5], [1]]] * 2)
    mask = torch.tensor([[True, True, False], [False] * 3])
    assert chamfer(decoded, slots, mask) == (0 + 1 + 0 + 16) / 4


def test_sort_pooling_weighs_each_feature_by_its_rank():
    codec, x = codec_class("dspn")(latent=8).requires_grad_(False), torch.randn(7, 6)
    x[1] = x[0]
    features = codec.second(codec.first(x).relu()).sort(0, descending=True).values
    weights = np.array([np.interp(np.linspace(0, 1, 7), np.linspace(0, 1, 21), k) for k in codec.knots.T]).T
    pooled = codec.encode(x) - codec.count_term(torch.tensor([7]))[0]
    np.testing.assert_allclose(pooled, (features.numpy() * weights).sum(0), atol=1e-4)


def test_the_inner_gradient_of_dspn_is_what_autograd_finds():
    codec, count = codec_class("dspn")(latent=8), torch.tensor([3, 0, 16])
    slots, target, mask = torch.randn(3, 16, 6, requires_grad=True), torch.randn(3, 8), codec.mask(count)
    ((codec.summary(slots, mask) - target).square().sum() / 2).backward()
    slope, _ = codec.slope(slots[mask], target, mask.nonzero()[:, 0], count, codec.weight_table())
    torch.testing.assert_close(slope, slots.grad[mask], atol=1e-4, rtol=1e-4)


def test_dspn_descends_even_at_too_high_a_rate():
    torch.manual_seed(0)
    codec, count = codec_class("dspn")().requires_grad_(False), torch.full((20,), 8)
    codec.log_rate += 7
    z = codec.encode(torch.randn(20, 8, 6))
    first, last = (codec.write(x, count) - z for x in (codec.guess.expand(20, -1, -1), codec.read(z, count)))
    assert last.square().mean() < 0.1 * first.square().mean()


def test_tspn_draws_new_seeds_only_in_training():
    codec, z, count = codec_class("tspn")(), torch.randn(1, 96), torch.tensor([4])
    assert not torch.equal(codec.read(z, count), codec.read(z, count))
    assert torch.equal(codec.eval().read(z, count), codec.read(z, count))


def test_the_two_level_order_snakes_through_its_groups():
    grid = torch.tensor([[0, 0], [1, 1], [2, 2], [5, 2], [4, 1], [3, 0], [8, 0], [6, 1], [7, 2.0]])
    x = grid[torch.randperm(9)]
    slots, _, origin = codec_class("pca")(capacity=9, width=2).arrange(x)
    assert torch.equal(slots[0], grid) and torch.equal(x[origin[0]], grid)
