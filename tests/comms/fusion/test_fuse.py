"""`Scheme.fuse`: the stateless GNN."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from plain import chain, padded, same_set, union_over_hops

import commzoo
from commzoo import comms
from commzoo.comms.reencoding import PairClassifier, Reencoding
from commzoo.errors import UsageError
from commzoo.pretrain.fusion import train_fusion
from commzoo.pretrain.scenes import gaussian, make_scenes


@pytest.fixture(scope="module")
def scheme():
    return comms.load("pisa-96")


def fused(scheme, x, mask, links, rounds, layer=None):
    z = scheme.codec.encode(torch.as_tensor(x), torch.as_tensor(mask))
    objects, present = scheme.codec.decode((layer or scheme.fuse)(z, torch.as_tensor(links), rounds))
    return [each[kept].numpy() for each, kept in zip(objects, present, strict=True)]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.integers(0, 2**31),
    st.integers(1, 12),
    st.floats(0, 1),
    st.integers(0, 4),
    st.sampled_from([0.1, 1, 20]),
)
def test_k_rounds_give_the_union_over_k_hops_on_any_graph(scheme, seed, agents, density, rounds, spread):
    rng = np.random.default_rng(seed)
    objects = (spread * rng.standard_normal((16, 6)).clip(-4, 4)).astype(np.float32)
    views = [np.flatnonzero(rng.random(16) < 0.25) for _ in range(agents)]
    links = np.argwhere(rng.random((agents, agents)) < density).T  # directed, with self-links
    for layer in (scheme.fuse, Reencoding(scheme.codec, scheme.filter)):
        known = fused(scheme, *padded(objects, views), links, rounds, layer)
        for found, expected in zip(known, union_over_hops(views, links, rounds), strict=True):
            assert same_set(found, objects[sorted(expected)], 2e-3)


def test_the_papers_pairwise_classifier_learns_to_fuse(scheme):
    torch.manual_seed(0)
    rng, layer = np.random.default_rng(0), Reencoding(scheme.codec, PairClassifier(6))
    train_fusion(scheme.codec, layer.filter, gaussian(16, 6), np.zeros(6), 60, rng)
    scenes = make_scenes(*gaussian(16, 6)(rng, 10), rng)
    known = fused(scheme, scenes.views.objects, scenes.views.mask, scenes.links, 15, layer)
    assert [len(each) for each in known] == scenes.objects.sizes[scenes.scene].tolist()


def test_what_an_agent_holds_does_not_drift_where_reencoding_does():
    rough = comms.load("pisa-96")
    rough.codec.output.mul_(1.0001)
    x, alone = torch.ones(1, 1, 6), torch.zeros(2, 0, dtype=torch.long)
    layers = rough.fuse, Reencoding(rough.codec, rough.filter)
    kept, drifted = (abs(fused(rough, x, [[True]], alone, 64, layer)[0] - 1).max() for layer in layers)
    assert kept < 3e-4 and drifted > 6e-3


def test_fusion_of_forages_real_observations_is_their_union(scheme):
    worlds = commzoo.make_batch("Forage-v0", 64)
    view = worlds.reset(seed=1)
    x, mask, ids = (
        a.reshape(512, 16, *a.shape[3:]) for a in (view.obs["objects"], view.obs["mask"], view.ids)
    )
    expected = union_over_hops([each[each >= 0] for each in ids], view.links, 3)
    for row, found in enumerate(fused(scheme, x, mask, view.links, 3)):
        assert same_set(found, worlds.world(row // 8).objects[sorted(expected[row])])


def test_every_agent_of_a_scene_ends_up_with_exactly_its_objects(scheme):
    rng = np.random.default_rng(0)
    scenes = make_scenes(*gaussian(16, 6)(rng, 200), rng)
    known = fused(scheme, scenes.views.objects, scenes.views.mask, scenes.links, 15)
    for found, scene in zip(known, scenes.scene, strict=True):
        assert same_set(found, scenes.objects.objects[scene, : scenes.objects.sizes[scene]])


@pytest.mark.parametrize("name", ["pisa-96", "pisa-384"])
@pytest.mark.parametrize("column", range(6))
@pytest.mark.parametrize("offset", [0, 90])
def test_objects_that_differ_by_a_hundredth_stay_apart(name, column, offset):
    objects = np.tile(np.random.default_rng(column).standard_normal(6) + offset, (2, 1)).astype(np.float32)
    objects[1, column] += 0.01
    for found in fused(comms.load(name), *padded(objects, [[0], [1], [0]]), chain(3), 3):
        assert same_set(found, objects)


def test_equal_objects_in_one_view_are_never_merged(scheme):
    objects = np.ones((3, 6), np.float32)
    assert [len(each) for each in fused(scheme, *padded(objects, [[0, 1, 2], [0], []]), chain(3), 3)] == [
        3,
        3,
        3,
    ]


def test_values_do_not_drift_over_64_hops(scheme):
    objects = np.random.default_rng(0).standard_normal((16, 6)).astype(np.float32)
    known = fused(scheme, *padded(objects, [range(16)] + [[]] * 64), chain(65), 64)
    assert same_set(known[-1], objects, 1e-3)


def test_latents_follow_a_permutation_of_agents_objects_and_links(scheme):
    rng = np.random.default_rng(2)
    objects = rng.standard_normal((12, 6)).astype(np.float32)
    x, mask = padded(objects, [np.flatnonzero(rng.random(12) < 0.3) for _ in range(7)])
    links, agents, slots = chain(7), rng.permutation(7), rng.permutation(16)
    z = scheme.fuse(scheme.codec.encode(x, mask), links, 2)
    moved = scheme.codec.encode(x[agents][:, slots], mask[agents][:, slots])
    shuffled = np.argsort(agents)[rng.permutation(links, axis=1)]
    torch.testing.assert_close(scheme.fuse(moved, shuffled, 2), z[agents], atol=1e-4, rtol=0)


def test_nothing_leaks_from_further_than_k_hops(scheme):
    rng = np.random.default_rng(3)
    x, mask = padded(rng.standard_normal((5, 6)).astype(np.float32), [[i] for i in range(5)])
    changed = x.copy()
    changed[4, 0] += 1
    a, b = (scheme.fuse(scheme.codec.encode(each, mask), chain(5), 3) for each in (x, changed))
    assert torch.equal(a[0], b[0]) and not torch.equal(a[1], b[1])


def test_a_union_too_large_for_a_message_keeps_the_agents_own_objects(scheme):
    objects = np.random.default_rng(4).standard_normal((120, 6)).astype(np.float32)
    views = np.arange(120).reshape(10, 12)
    links = np.array([np.arange(9), np.full(9, 9)])
    found = fused(scheme, *padded(objects, views), links, 1)[9]
    assert len(found) == 16 and same_set(
        [f for f in found if abs(objects[108:] - f).max(1).min() < 1e-3], objects[108:]
    )


def test_gradients_reach_a_senders_objects_and_an_unfrozen_codec():
    scheme = comms.load("pisa-96").requires_grad_(True)
    x = torch.randn(3, 1, 6, generator=torch.Generator().manual_seed(0), requires_grad=True)
    objects, _ = scheme.codec.decode(scheme.fuse(scheme.codec.encode(x), chain(3), 1))
    objects[0].sum().backward()
    torch.testing.assert_close(
        x.grad[:, 0], torch.tensor([1.0, 1, 0])[:, None].expand(3, 6), atol=1e-3, rtol=0
    )
    assert scheme.codec.keys.grad.abs().sum() > 0


def test_a_scheme_is_a_layer_in_a_pyg_model(scheme):
    from torch_geometric.data import Batch, Data
    from torch_geometric.nn import Sequential

    z = scheme.codec.encode(torch.randn(6, 2, 6, generator=torch.Generator().manual_seed(0)))
    graphs = Batch.from_data_list(
        [Data(x=part, edge_index=torch.from_numpy(chain(3))) for part in z.split(3)]
    )
    model = Sequential("x, edge_index", [(scheme, "x, edge_index -> x")])
    assert scheme.codec.decode(model(graphs.x, graphs.edge_index))[1].sum(1).tolist() == [6] * 6


@pytest.mark.parametrize(
    ("links", "rounds", "cause"),
    [
        ([[0], [3]], 1, "3 agents"),
        ([[-1], [0]], 1, "3 agents"),
        ([[0.5], [1]], 1, "integers"),
        ([[0, 1, 2]], 1, "shape"),
        ([[0], [1]], -1, "rounds"),
    ],
)
def test_bad_links_and_rounds_are_refused(scheme, links, rounds, cause):
    with pytest.raises(UsageError, match=cause):
        scheme.fuse(torch.zeros(3, 96), torch.tensor(links), rounds)


def test_no_agents_and_no_links_are_fine(scheme):
    none = torch.zeros(2, 0, dtype=torch.long)
    assert scheme.fuse(torch.zeros(0, 96), none).shape == (0, 96)
    assert not scheme.codec.decode(scheme.fuse(torch.zeros(2, 96), none))[1].any()
