from itertools import pairwise

import numpy as np
import pytest
import torch
from torch import nn

from commzoo.agents.models.gru import GRU
from commzoo.agents.models.mlp import MLP, WIDEST
from commzoo.agents.normaliser import Normaliser
from commzoo.comms.kernels import cores
from commzoo.comms.kernels.gathering import rows_of
from commzoo.errors import UsageError
from commzoo.seeding import seeded


@pytest.fixture(params=[1, 3])
def threads(request, monkeypatch):
    monkeypatch.setattr(cores, "_LEAST_PART", 1)
    with cores._cores.set(request.param):
        yield


def plain(mlp):
    """The same layers in torch alone, by way of the stored form."""
    parts = [part for pair in pairwise(mlp.widths.tolist()) for part in (nn.Linear(*pair), nn.ReLU())]
    layers = nn.Sequential(*parts[:-1])
    layers.load_state_dict(mlp.state_dict())
    return layers


def gradient_of(network, out, of_out, *others):
    return torch.cat(
        [each.flatten() for each in torch.autograd.grad(out, [*network.parameters(), *others], of_out)]
    )


def assert_close(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("seed", range(12))
def test_outputs_and_gradients_are_torchs_for_any_widths_and_rows(seed, threads):
    rng = np.random.default_rng(seed)
    widths = rng.choice([1, 2, 5, 16, 17, 37, 48, 64, 130, WIDEST], rng.integers(2, 6)).tolist()
    with seeded(seed):
        mlp, rows = MLP(*widths), torch.randn([0, 1, 7, 96, 301, 50][seed % 6], widths[0], requires_grad=True)
        reference, of_out = plain(mlp), torch.randn(len(rows), widths[-1])
    assert type(mlp(rows).grad_fn).__name__ == "_LayersBackward"
    assert_close(mlp(rows), reference(rows))
    assert_close(*(gradient_of(each, each(rows), of_out, rows) for each in (mlp, reference)))
    with torch.no_grad():
        assert torch.equal(mlp(rows)[-3:], mlp(rows[-3:]))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("learned_objects", [False, True])
def test_pooling_and_its_gradient_are_those_of_a_loop_over_sets(seed, learned_objects, threads):
    rng = np.random.default_rng(seed)
    widths = rng.choice([3, 8, 20, 32, 70], rng.integers(2, 5)).tolist()
    sets, slots = [1, 5, 200, 97][seed % 4], [1, 9, 4][seed % 3]
    with seeded(seed):
        mlp, own = MLP(*widths), torch.randn(sets, 3, dtype=torch.float64)
        objects, mask = 5 + torch.randn(sets, slots, widths[0]), torch.rand(sets, slots) < 0.5
        reference, of_out = plain(mlp), torch.randn(sets, 3 + widths[-1])
    objects[:, -1] = objects[:, 0]  # equal maxima must not get the gradient twice
    of_own, of_objects = Normaliser(3), Normaliser(widths[0])
    of_own.observe(torch.cat([own, -own]))
    of_objects.observe(torch.cat([objects, objects + 1]).flatten(0, 1))
    rows = [reference(of_objects(each[present])) for each, present in zip(objects, mask, strict=True)]
    largest = torch.stack([torch.cat([each, torch.zeros(1, widths[-1])]).amax(0) for each in rows])
    expected = torch.cat([of_own(own), largest], dim=1)
    pooled = mlp.pooled(own, objects.requires_grad_(learned_objects), mask, of_own, of_objects)
    assert_close(pooled, expected)
    assert_close(gradient_of(mlp, pooled, of_out), gradient_of(reference, expected, of_out))
    with torch.no_grad():
        assert_close(mlp.pooled(own, objects.detach(), mask, of_own, of_objects), expected)


def test_a_nan_is_never_lost():
    rows = torch.tensor([[torch.nan, 1], [1, 1]])
    assert MLP(2, 8, 8, 3)(rows).isnan().tolist() == [[True] * 3, [False] * 3]
    pooled = MLP(2, 4).pooled(
        torch.zeros(1, 0), rows[None], torch.ones(1, 2, dtype=bool), Normaliser(0), Normaliser(2)
    )
    assert pooled.isnan().all()


def test_a_second_backward_pass_gives_the_same_gradient():
    mlp = MLP(3, 8, 2)
    total = mlp(torch.ones(5, 3)).sum()
    assert torch.equal(*(torch.autograd.grad(total, mlp.weights, retain_graph=True)[0] for _ in range(2)))


def test_a_second_derivative_is_refused_by_kernels_and_right_by_torch_func():
    mlp, rows = MLP(3, 8, 1), torch.ones(5, 3, requires_grad=True)
    with pytest.raises(UsageError, match=r"torch\.func"):
        torch.autograd.grad(mlp(rows).sum(), rows, create_graph=True)

    def of_penalty(network):
        slopes = torch.func.grad(lambda given: network(given).square().sum())(rows)
        return gradient_of(network, slopes.square().sum(), None)

    assert_close(of_penalty(mlp), of_penalty(plain(mlp)))


def test_a_mask_of_numbers_pools_as_one_of_flags():
    mlp, own, objects, mask = MLP(2, 4), torch.zeros(3, 0), torch.randn(3, 3, 2), torch.eye(3, dtype=bool)
    masks = mask, 255 * mask.byte()
    assert_close(*(mlp.pooled(own, objects, each, Normaliser(0), Normaliser(2)) for each in masks))


def test_other_shapes_and_wide_layers_go_through_torch():
    for mlp, rows in (MLP(3, WIDEST + 1, 2), torch.ones(4, 3)), (MLP(3, 8, 2), torch.ones(4, 5, 3)):
        assert_close(mlp(rows), plain(mlp)(rows))
    with pytest.raises(RuntimeError, match="shapes"):
        MLP(3, 2)(torch.ones(4, 5))


def test_stored_layers_of_another_shape_are_refused_even_if_they_are_equally_many_numbers():
    with pytest.raises(RuntimeError, match=r"0\.weight"):
        MLP(1, 3).load_state_dict(MLP(2, 2).state_dict())


@pytest.mark.parametrize("shape", [(), (0,), (3,), (16, 8), (2000,)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bool])
def test_gathered_rows_are_torchs(shape, dtype):
    table, rows = (torch.rand(9, *shape) * 2).floor().to(dtype), torch.tensor([8, 0, 3, 3])
    assert torch.equal(rows_of(table, rows), table[rows])
    with pytest.raises(IndexError):
        rows_of(table, torch.tensor([9]))


@pytest.mark.parametrize(
    ("size", "hidden", "steps", "agents"), [(1, 1, 1, 1), (37, 64, 16, 7), (9, 21, 3, 50)]
)
def test_a_grus_sequences_and_their_gradient_are_those_of_torchs_cell(size, hidden, steps, agents, threads):
    with seeded(0):
        gru, inputs = GRU(size, hidden), (4 * torch.randn(steps * agents, size)).requires_grad_()
        memory, fresh = torch.randn(agents, hidden), torch.rand(steps * agents) < 0.2
        of_out = torch.randn(steps * agents, size + hidden)
    # A memory that needs its gradient takes torch's route.
    ours, theirs = (gru.sequences(inputs, each, fresh) for each in (memory, memory.clone().requires_grad_()))
    assert type(ours.grad_fn) is not type(theirs.grad_fn)
    torch.testing.assert_close(ours, theirs, rtol=0, atol=3e-6)
    assert_close(*(gradient_of(gru, each, of_out, inputs) for each in (ours, theirs)))
    with torch.no_grad():
        assert torch.equal(gru.sequences(inputs, memory, fresh), ours)
