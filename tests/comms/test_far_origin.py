"""A scheme is as sharp on a map's coordinates, where float32 moves in steps of 0.5, as it is around zero."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from third_party import Crowd

from commzoo import comms, pretrain
from commzoo.comms.aggregation import CodecAggregation
from commzoo.comms.algebra import LatentSet
from commzoo.comms.fusion.knowledge import Messaging
from commzoo.comms.head import SetHead
from commzoo.comms.reencoding import Reencoding
from commzoo.comms.wrappers.fused import FusedWorlds
from commzoo.comms.wrappers.oracle import OracleWorlds
from commzoo.envs.external.worlds import ExternalWorlds
from commzoo.errors import UsageError
from commzoo.jobs.pretrain import pretrain as pretrain_job
from commzoo.jobs.train import train
from commzoo.pretrain.data import from_file

MAP = np.array([303_000.123, 5_787_000.456])
FIELD = np.random.default_rng(0).uniform(-10, 10, (300, 4, 2))
CLOSE = np.array([[1.01, 2.03], [1.02, 2.15], [-7.0, 3.3]])  # the first two are one number in float32
BOTH_WAYS = [[0, 1], [1, 0]]


def ordered(objects):
    return np.array(sorted(np.asarray(objects).tolist()))


def pretrained(folder, sets, codec):
    np.save(folder / "sets.npy", sets)
    options = {"codec": codec, "steps": 700 if codec == "pisa" else 300, "progress": False}
    pretrain_job(data=str(folder / "sets.npy"), out=folder / "scheme", **options)
    return comms.load(folder / "scheme")


@pytest.fixture(scope="module", params=["pisa", "pca"])
def scheme(request, tmp_path_factory):
    return pretrained(tmp_path_factory.mktemp("map"), FIELD + MAP, request.param)


def test_the_filter_and_the_card_do_not_depend_on_the_origin(tmp_path_factory):
    near, far = (pretrained(tmp_path_factory.mktemp("field"), FIELD + at, "pca") for at in (0, MAP))
    assert far.filter.radius.numpy() == pytest.approx(near.filter.radius.numpy(), rel=0.02)
    assert far.card["measured"] == pytest.approx(near.card["measured"], abs=1e-9)
    assert near.codec.decode(near.codec.encode(CLOSE))[0].dtype == torch.float32


@pytest.mark.parametrize("form", [np.array, torch.tensor, np.ndarray.tolist])
def test_sets_come_back_in_the_users_coordinates(scheme, form):
    objects, mask = scheme.codec.decode(scheme.codec.encode(form(CLOSE + MAP)))
    assert ordered(objects[mask]) - MAP == pytest.approx(ordered(CLOSE), abs=1e-3)
    assert not objects[~mask].any()


def test_fusion_keeps_neighbours_apart_and_drops_copies(scheme):
    z = scheme.codec.encode(MAP + CLOSE[[[0, 2], [1, 2]]])
    for layer in scheme, Reencoding(scheme.codec, scheme.filter):
        objects, mask = scheme.codec.decode(layer(z, torch.tensor(BOTH_WAYS)))
        assert ordered(objects[0, mask[0]]) - MAP == pytest.approx(ordered(CLOSE), abs=1e-3)


@pytest.mark.parametrize("options", [{}, {"budget": 26}, {"memory": 2, "drift": 0}])
def test_nodes_keep_neighbours_apart(scheme, options):
    a, b = (comms.Node(scheme, identity, **options) for identity in (0, 1))
    a.observe(MAP + CLOSE[[0, 2]])
    b.observe((MAP + CLOSE[[1, 2]]).tolist())
    b.receive(a.message())
    assert ordered(b.known()) - MAP == pytest.approx(ordered(CLOSE), abs=1e-3)


def test_a_full_node_keeps_what_is_nearest_to_its_exact_position(scheme):
    node, line = comms.Node(scheme, 0), MAP + np.outer(np.arange(9), [0, 0.05])
    for first in range(5):
        node.observe(line, position=line[first] + [0, 0.075])
        assert ordered(node.known()) == pytest.approx(line[first : first + 4], abs=1e-4, rel=0)


def test_the_range_and_its_refusal_are_in_the_users_coordinates(scheme):
    assert scheme.codec.bounds().mean(0) == pytest.approx(MAP, abs=1, rel=0)
    with pytest.raises(UsageError, match=r"holds 5797000\.\d* in column 1, .* 578\d{4}\.\d* to 578"):
        scheme.codec.encode(MAP + np.array([[0, 10_000]]))


def test_the_layers_and_the_algebra_take_the_users_coordinates(scheme):
    codec, x = scheme.codec, torch.tensor(MAP + CLOSE)
    pooled = CodecAggregation(codec)(x, torch.zeros(3, dtype=torch.long), dim_size=1)
    assert torch.equal(pooled[0], codec.encode(x))
    head = SetHead(1, codec).requires_grad_(False)
    head.signal.bias.copy_(codec.signal(pooled, torch.tensor([3]))[0])
    head.count_logits.bias[3] = 100
    assert ordered(head(torch.zeros(1))[0][:3]) - MAP == pytest.approx(ordered(CLOSE), abs=1e-3)
    assert head.loss(torch.zeros(1), x) < 1e-6
    if codec.additive:
        objects, mask = LatentSet.encode(codec, x[:2]).insert(x[2]).remove(x[1]).decode()
        assert ordered(objects[mask]) - MAP == pytest.approx(ordered(CLOSE[[0, 2]]), abs=1e-3)


def test_time_stamps_survive_though_float32_misses_their_whole_range(tmp_path):
    start = np.array([1.7e12 + 54_321, 0])
    codec = pretrained(tmp_path, FIELD + start, "pca").codec
    objects, mask = codec.decode(codec.encode(CLOSE + start))
    assert ordered(objects[mask]) - start == pytest.approx(ordered(CLOSE), abs=1e-3)


@pytest.mark.parametrize(
    ("column", "scale"),
    [
        (np.array([0, 2]) + 5_787_000, 1),
        (np.array([0, 2e-4]) + 52.2, 1e-4),
        (np.full(2, 5_787_000.0), 10),  # never varies
        (np.array([1000, np.nextafter(np.float32(1000), 2000)], np.float32), 10),  # only by rounding
    ],
)
def test_a_columns_scale_is_its_spread_and_not_its_offset(tmp_path, column, scale):
    np.save(tmp_path / "sets.npy", np.tile(column, 10)[:, None])
    assert from_file(tmp_path / "sets.npy", None).scale == pytest.approx([scale])


class Surveyors(Crowd):
    """Two agents on a map. Each stands on an object of `CLOSE`, and both sense a third that moves about."""

    def __init__(self, sets=True):
        place = spaces.Box(-np.inf, np.inf, (2,), np.float64)
        objects = spaces.Box(-np.inf, np.inf, (2, 2), np.float64)
        space = spaces.Dict({"self": place, "objects": objects, "mask": spaces.MultiBinary(2)})
        self.object_frame = {0: 0, 1: 1}
        super().__init__(2, space if sets else place, self.sensed if sets else self.place)

    def sensed(self, agent, t):
        objects = MAP + np.array([CLOSE[agent], FIELD[t, 0] if t else CLOSE[2]])
        return {"self": MAP + CLOSE[agent], "objects": objects, "mask": np.ones(2, bool)}

    def place(self, agent, t):
        return MAP + (FIELD[t, agent] if t else CLOSE[agent])


def test_someone_elses_env_is_fused_and_put_in_each_agents_frame_without_rounding():
    scheme = pretrain.fit(Surveyors(), codec="pca", capacity=4, steps=300)
    wrapped = comms.wrap(Surveyors(), scheme)
    alone, batched = (
        wrapped.reset()[0][1],
        comms.wrap(ExternalWorlds(Surveyors, 1), scheme).reset(0).obs[0, 1],
    )
    assert wrapped.observation_space(1).contains(alone) and np.array_equal(alone, batched)
    objects, mask = scheme.codec.decode(alone[2:])
    assert ordered(objects[mask] - scheme.codec.shift) == pytest.approx(ordered(CLOSE - CLOSE[1]), abs=1e-3)


def test_whole_observations_reach_a_learner_without_rounding():
    scheme = pretrain.fit(Surveyors(sets=False), codec="pca", steps=5)
    bare = ExternalWorlds(lambda: Surveyors(sets=False), 1)
    for worlds in FusedWorlds(bare, scheme, Messaging()), OracleWorlds(bare, 2, units=scheme.codec.units()):
        obs = {key: value[0, 0] for key, value in worlds.reset(0).obs.items()}
        assert worlds.observation_space["objects"].contains(obs["objects"])
        assert ordered(obs["objects"])[:, 1:] - MAP == pytest.approx(CLOSE[:2], abs=1e-3)
        assert np.array_equal(obs["self"][1:], MAP + CLOSE[0])


@pytest.mark.parametrize("options", [{}, {"reader": "latent"}, {"fine_tune": True}, {"comms": "commnet"}])
def test_a_team_trains_on_a_map(tmp_path, scheme, options):
    scheme.save(tmp_path / "scheme")
    name = "compared_with" if "comms" in options else "comms"
    options = {**options, name: str(tmp_path / "scheme")}
    if "fine_tune" in options and not scheme.codec.learns:
        pytest.skip("there are no weights to tune")
    env = f"{__name__}:Surveyors"
    result = train(env=env, worlds=2, steps=256, out=tmp_path / "run", progress=False, **options)
    assert result["steps"] >= 256


@pytest.mark.cuda
def test_a_scheme_is_pretrained_and_fuses_on_a_gpu(tmp_path):
    np.save(tmp_path / "sets.npy", FIELD + MAP)
    pretrain_job(data=str(tmp_path / "sets.npy"), out=tmp_path / "out", device="cuda", progress=False)
    scheme = comms.load(tmp_path / "out").cuda()
    objects, mask = scheme.codec.decode(scheme(scheme.codec.encode(MAP + CLOSE[[[0, 2], [1, 2]]]), BOTH_WAYS))
    assert ordered(objects[0, mask[0]].cpu()) - MAP == pytest.approx(ordered(CLOSE), abs=1e-3)
