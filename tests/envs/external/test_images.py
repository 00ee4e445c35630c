"""Images in other people's envs: which observations are ones, how they are kept, and learning from them."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv

from commzoo import comms, pretrain
from commzoo.envs.external.images import Images
from commzoo.errors import UsageError
from commzoo.jobs.setup.learning import Learning
from commzoo.jobs.train import train
from commzoo.jobs.trained import Trained

ENV = f"{__name__}:Halves"


class Halves(ParallelEnv):
    """Each agent is paid 1 for naming the brighter half of its image, or with `swapped` of the other's."""

    metadata, possible_agents = {"name": "halves"}, ["a", "b"]

    def __init__(self, shape=(7, 7, 3), swapped=False):
        self.space, self.swapped = spaces.Box(0, 255, tuple(shape), np.uint8), swapped

    def observation_space(self, agent):
        return self.space

    def action_space(self, agent):
        return spaces.Discrete(2)

    def observe(self):
        self.cues, images = (
            self.rng.integers(2, size=2),
            self.rng.integers(0, 50, (2, *self.space.shape), np.uint8),
        )
        for image, cue in zip(images, self.cues, strict=True):
            np.array_split(image, 2)[cue][:] += 200
        return dict(zip("ab", images, strict=True))

    def reset(self, seed=None, options=None):
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        self.agents, self.t = ["a", "b"], 0
        return self.observe(), {"a": {}, "b": {}}

    def step(self, actions):
        cues = self.cues[::-1] if self.swapped else self.cues
        rewards = {agent: float(actions[agent] == cue) for agent, cue in zip("ab", cues, strict=True)}
        self.t += 1
        self.agents = self.agents if self.t < 4 else []
        flags = dict.fromkeys("ab", False), dict.fromkeys("ab", not self.agents)
        return self.observe(), rewards, *flags, {"a": {}, "b": {}}


@pytest.mark.parametrize(
    ("shape", "dtype", "taken"),
    [
        ((7, 7, 3), np.float32, (7, 7, 3)),
        ((84, 84), np.float64, (84, 84, 1)),
        ((10, 10), np.uint8, (10, 10, 1)),
        ((4, 84, 84), np.uint8, (84, 84, 4)),
        ((457, 120, 3), np.uint8, (92, 24, 3)),
        ((27, 5), np.float64, None),  # a table
        ((3, 3, 2), np.int8, None),
        ((8, 8, 111), np.int8, None),
        ((4096,), np.uint8, None),
    ],
)
def test_what_counts_as_an_image(shape, dtype, taken):
    images = Images.of(spaces.Box(0, 1, shape, dtype))
    assert (images and images.space.shape) == taken


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_large_image_becomes_the_means_of_its_blocks(dtype):
    image = np.random.default_rng(0).integers(256, size=(3, 200, 50)).astype(dtype)
    taken = Images.of(spaces.Box(0, 255, image.shape, dtype)).taken(image)
    assert taken.dtype == dtype and taken.shape == (67, 17, 3)
    for row, column in (0, 0), (5, 16), (66, 16):
        block = image[:, 3 * row : 3 * row + 3, 3 * column : 3 * column + 3]
        assert taken[row, column] == pytest.approx(block.mean((1, 2)), abs=0.5 if dtype is np.uint8 else 1e-4)


def test_the_reader_follows_the_observations():
    large = {"env": ENV, "env_options": {"shape": [20, 8, 3]}}
    assert Learning(**large).resolved().reader == "image"
    for options in large | {"comms": "commnet"}, {"env": ENV}, {}:
        assert Learning(**options).resolved().reader == "set"


def test_the_image_reader_needs_images(tmp_path):
    with pytest.raises(UsageError, match="observations are images"):
        train(reader="image", steps=1, out=tmp_path / "run", progress=False)


def fitted(folder, **options):
    scheme = pretrain.fit(Halves(**options), codec="pca", steps=2, perception={"steps": 40, "size": 2})
    scheme.save(folder)
    return str(folder)


def test_a_team_without_messages_learns_from_large_images_which_it_keeps_as_bytes(tmp_path):
    options, run = {"shape": [130, 40]}, tmp_path / "run"
    setting = {
        "comms": "none",
        "compared_with": fitted(tmp_path / "scheme", **options),
        "env_options": options,
    }
    assert train(env=ENV, **setting, steps=1500, worlds=4, out=run, progress=False)["last_return"] > 3.5
    trained = Trained(run, env=ENV)
    with trained.batch(1) as worlds:
        observed = (
            trained.team(worlds).actors[0].observe(worlds.reset(0).obs, np.ones(1, bool), torch.zeros(0))
        )
    assert (observed.inputs.images.dtype, observed.inputs.images.shape) == (torch.uint8, (2, 65, 20, 1))


def test_a_few_bytes_tell_a_teammate_what_an_image_showed(tmp_path):
    scheme, options = fitted(tmp_path / "scheme"), {"rounds": 1, "channel": {"budget": 12}}
    _, infos = comms.wrap(Halves(), scheme, **options).reset(seed=0)
    assert 0 < infos["a"]["bytes_sent"] <= 12
    setting = {"comms": scheme, "reader": "image", "env_options": {"swapped": True}, **options}
    assert (
        train(env=ENV, **setting, steps=3000, worlds=4, out=tmp_path / "run", progress=False)["last_return"]
        > 3.5
    )


def test_a_scheme_without_a_stage_sends_whole_images():
    scheme = pretrain.fit(Halves(), codec="pca", steps=2, perception={"encoder": "none"})
    assert comms.wrap(Halves(), scheme, rounds=1).reset(seed=0)[1]["a"]["bytes_sent"] > 4 * 147
