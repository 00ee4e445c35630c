"""A scheme's perception stage: in the batch, the wrapper and a node, and on disk."""

import json

import numpy as np
import pytest
import torch
from torch import nn

import commzoo
from commzoo import comms, pretrain
from commzoo.comms.frame import own_features
from commzoo.comms.fusion.knowledge import Messaging
from commzoo.comms.perception import Perception
from commzoo.comms.wrappers.fused import FusedWorlds
from commzoo.envs.reading import Reading
from commzoo.errors import UsageError
from commzoo.jobs.evaluate import evaluate
from commzoo.jobs.setup.setting import Setting
from commzoo.jobs.trained import Trained

STAY = np.zeros((2, 12), int)


@pytest.fixture
def scheme():
    return comms.load("find")


def test_shrunken_pixels_are_the_means_of_blocks():
    image = np.arange(4 * 4 * 2).reshape(1, 4, 4, 2)
    stage = Perception(Reading((4, 4, 2), "image"), "pixels", size=5)
    assert stage.encode(image).tolist() == [[5.5, 9.5, 21.5, 25.5]]
    assert stage.rebuild([[3, 3, 3, 3]]).tolist() == np.full((1, 4, 4, 2), 3).tolist()


def test_a_patchs_code_ignores_its_brightness_and_contrast(scheme):
    patch = np.random.default_rng(0).random((3, 16, 16))
    assert np.allclose(*map(scheme.perception.encode, (patch, 0.3 + patch / 2)), atol=0.02)


def test_each_sighting_and_each_photograph_is_encoded_once(scheme):
    encoded = []
    scheme.perception.encoder.register_forward_hook(lambda _, inputs, codes: encoded.append(len(codes)))
    worlds = comms.wrap(commzoo.make_batch("Find-v0", 2, reach=0), scheme)
    sightings = (worlds.reset(0).ids >= 0).sum() + sum(
        (worlds.step(STAY).view.ids >= 0).sum() for _ in range(3)
    )
    assert sum(encoded) == sightings + 2 * 12


def test_the_batch_the_wrapper_and_nodes_agree(scheme):
    bare = commzoo.make_batch("Find-v0", 1)
    raw, fused = bare.reset(3), FusedWorlds(bare, scheme, Messaging(rounds=1))
    known = fused.reset(3).obs
    nodes = [comms.Node(scheme, agent) for agent in range(12)]
    for agent, node in enumerate(nodes):
        node.observe(raw.obs["objects"][0, agent][raw.obs["mask"][0, agent]], raw.obs["self"][0, agent, :2])
    messages = [node.message() for node in nodes]
    for sender in sorted(raw.links[0, raw.links[1] == 0]):
        nodes[0].receive(messages[sender])
    assert len(nodes[0].known()) > raw.obs["mask"][0, 0].sum()
    assert np.allclose(nodes[0].known(), known["objects"][0, 0][known["mask"][0, 0]], atol=1e-3)

    env = comms.wrap(commzoo.make("Find-v0"), scheme)
    flat = env.reset(seed=3)[0]["agent_0"]
    assert env.observation_space("agent_0").contains(flat)
    assert np.allclose(flat, comms.wrap(bare, scheme).reset(3).obs[0, 0], atol=1e-3)
    assert np.allclose(flat[6:22], scheme.perception.encode(raw.obs["self"][0, :1, 6:]), atol=1e-4)


def test_the_filter_tells_things_at_one_place_apart_by_their_looks(scheme):
    worlds = commzoo.make_batch("Find-v0", 60, n_agents=2, distractors=0, noise=0)
    looks = np.random.default_rng(0).integers(2**24, size=(60, 2, 1))
    things = np.concatenate([np.full((60, 2, 2), (0.5, 0)), looks], axis=2)
    view = worlds.start_from({"agents": [[0, 0, 0, 0, 1, 0, 0]] * 2, "objects": things}, seed=0)

    def known(mine, theirs):
        listener, speaker = comms.Node(scheme, 0), comms.Node(scheme, 1)
        listener.observe(mine[None])
        speaker.observe(theirs[None])
        listener.receive(speaker.message())
        return len(listener.known())

    assert np.mean([known(each[0, 0], each[1, 0]) == 1 for each in view.obs["objects"]]) > 0.95
    assert np.mean([known(each[0, 0], each[1, 1]) == 2 for each in view.obs["objects"]]) > 0.9


def test_likeness_is_apart_from_nearness(scheme):
    spread = float(scheme.codec.scale[2:].square().sum())
    objects = np.zeros((1, 2, 18), np.float32)
    objects[0, :, 0], objects[0, 1, 5] = 0.5, 3
    obs = {"self": np.zeros((1, 18), np.float32), "objects": objects, "mask": np.ones((1, 2), bool)}
    features = own_features(scheme.codec, {c: c for c in range(18)}, obs, 1.0, compared=16)
    assert np.allclose(features[0, :, 18:], [[1 / 3, 0, 1], [1 / 3, 0, np.exp(-18 / spread)]])


class Mine(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.layer = nn.BatchNorm1d(16), nn.Linear(256, 3)

    def forward(self, patches):
        return self.layer(self.norm(patches).flatten(1))


def test_an_own_encoder_is_frozen_as_it_is_and_never_imported_by_its_file(tmp_path):
    encoder, patches = Mine(), torch.rand(5, 16, 16)
    expected = encoder.eval()(patches).detach()
    made = pretrain.fit(commzoo.make("Find-v0"), encoder=encoder.train(), codec="sort-pad", steps=1)
    made.save(tmp_path)
    with pytest.raises(UsageError, match="Mine: to allow its code to run"):
        comms.load(tmp_path)
    loaded = comms.load(tmp_path, encoder=Mine())
    assert loaded.codec.width == 5 and np.allclose(loaded.perception.encode(patches), expected, atol=1e-6)
    with pytest.raises(UsageError, match=r"must map float32 \['n', 8, 8\]"):
        Perception(Reading((8, 8), "patch"), Mine())


def test_only_a_scheme_with_perception_needs_the_second_format(scheme, tmp_path):
    for version, saved in enumerate([comms.load("pisa-96"), scheme], start=1):
        saved.save(tmp_path / str(version))
        assert json.loads((tmp_path / str(version) / "scheme.json").read_text())["version"] == version


def test_what_does_not_fit_the_stage_is_refused(scheme):
    with pytest.raises(UsageError, match="patch of 16 x 16, not a patch of 8 x 8"):
        comms.wrap(commzoo.make("Find-v0", patch=8), scheme)
    with pytest.raises(UsageError, match="only 6 numbers"):
        comms.wrap(commzoo.make("Forage-v0"), scheme)
    with pytest.raises(UsageError, match=r"shape \[n, 258\]"):
        comms.Node(scheme, 0).observe(np.zeros((1, 18)))
    with pytest.raises(UsageError, match="NaN"):
        scheme.perception.encode(np.full((1, 256), np.nan))
    with pytest.raises(UsageError, match="only the codes of the perception"):
        Trained("find", comms="raw")


def test_controls_replace_the_encoder_and_keep_the_size_of_its_codes(monkeypatch):
    monkeypatch.setattr("commzoo.jobs.setup.setting._CONTROL_STEPS", 1)
    schemes = {
        name: Setting.of({"env": "Find-v0", "comms": name, "channel": {"budget": 32}}).scheme()
        for name in ("none", "raw", "untrained")
    }
    found = {name: (each.perception.name, each.perception.size) for name, each in schemes.items()}
    assert found == {"none": ("mlp", 16), "raw": ("pixels", 16), "untrained": ("mlp", 16)}
    recognised = {name: each.card["measured"]["recognised"] for name, each in schemes.items()}
    assert recognised["none"] > 0.9 > 0.7 > recognised["raw"] > recognised["untrained"]


def test_the_shipped_team_plays_in_an_env_and_needs_its_messages():
    env, total = commzoo.make("Find-v0"), 0
    team, (observations, _) = commzoo.load_team("find", env), env.reset(seed=0)
    while env.agents:
        observations, rewards, *_ = env.step(team.act(observations))
        total += sum(rewards.values()) / len(rewards)
    assert total > 1.5 * evaluate("find", messages="mute", episodes=4, progress=False)["mean_return"]
