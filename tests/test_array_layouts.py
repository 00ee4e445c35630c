"""Every public call gives the same result for an array however NumPy happens to hold it."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from third_party import Crowd

import commzoo
from commzoo import comms
from commzoo.agents.linear import LEARNERS
from commzoo.agents.linear.successor import SuccessorFeatures, successor_representation
from commzoo.comms.algebra import LatentSet, interpolate
from commzoo.comms.codecs import codec_class
from commzoo.comms.head import SetHead
from commzoo.comms.quantiser import Quantiser
from commzoo.comms.reencoding import Reencoding
from commzoo.errors import UsageError
from commzoo.pretrain import bases
from commzoo.pretrain.codec import calibrate, prepare
from commzoo.seeding import seeded

SCHEME = comms.load("pisa-96")
CODEC = SCHEME.codec
X = np.random.default_rng(0).standard_normal((3, 4, 6), np.float32)
MASK = np.random.default_rng(1).random((3, 4)) < 0.7
LINKS = np.array([[0, 1, 2], [1, 2, 0]])


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


LAYOUTS = {
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "strided": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "fortran": np.asfortranarray,
    "read-only": read_only,
    "big-endian": lambda array: array.astype(array.dtype.newbyteorder(">")),
}


def latents():
    return CODEC.encode(X, MASK).numpy()


def observed(held, rows=4):
    node = comms.Node(SCHEME, 0)
    node.observe(held(X[0, :rows]), held(X[1, 0, :2]))
    return node.known()


def quantised(held):
    quantiser, count = Quantiser(CODEC, held(np.full(17, 48))), MASK.sum(1)
    signal = CODEC.signal(CODEC.encode(X, MASK), torch.tensor(count)).numpy()
    return quantiser.unpack(held(quantiser.pack(held(signal), held(count))), held(count))


def head_loss(held):
    with seeded(0):
        return SetHead(2, CODEC).loss(torch.ones(3, 2), held(X), held(MASK)).detach()


def fitted(held):
    codec = codec_class("pca")(capacity=4, width=6, latent=8)

    def source(rng, sets):
        return held(rng.standard_normal((sets, 4, 6), np.float32)), held(rng.integers(5, size=sets))

    prepare(codec, source, np.random.default_rng(0))
    calibrate(codec, source, np.random.default_rng(0), sets=16)
    return codec.error


def wrapped(held):
    box = spaces.Box(-9, 9, (4, 6))
    space = spaces.Dict({"self": box, "objects": box, "mask": spaces.MultiBinary(4)})
    env = Crowd(3, space, lambda i, t: {"self": held(X[i]), "objects": held(X[i]), "mask": held(MASK[i])})
    return comms.wrap(env, SCHEME, links=lambda env: held(LINKS)).reset()[0][0]


def stepped(held, continuous=False):
    worlds = commzoo.make_batch("Forage-v0", 3, n_agents=4, continuous=continuous)
    worlds.reset(seed=0)
    return worlds.step(held(X[..., :2].clip(-1, 1) if continuous else np.arange(12).reshape(3, 4) % 9)).state


def steered_vector(held):
    env = commzoo.as_vector(commzoo.make_batch("Forage-v0", 3, n_agents=4, continuous=True))
    env.reset(seed=0)
    return env.step(held(X.reshape(12, 6)[:, :2].clip(-1, 1)))[0]["self"]


def room():
    env = gymnasium.make("commzoo/FourRoom-v0")
    return env, np.random.default_rng(0).random((env.observation_space.n, 4))


def learned(held, name):
    env, vectors = room()
    return LEARNERS[name]().fit(held(vectors), bases.sample(env, 20, 50)).probabilities


def successors(held):
    env, vectors = room()
    mdp, policy = env.unwrapped.mdp, held(vectors / vectors.sum(1, keepdims=True))
    improved = SuccessorFeatures(mdp, [policy], cumulants=held(vectors)).improve(held(vectors[0]))
    return np.c_[successor_representation(mdp, policy=policy), improved.probabilities]


CALLS = {
    "observe": observed,
    "observe one": lambda held: observed(held, rows=1),
    "encode": lambda held: CODEC.encode(held(X), held(MASK)),
    "encode one": lambda held: CODEC.encode(held(X[:1, :1]), held(MASK[:1, :1])),
    "decode": lambda held: CODEC.decode(held(latents()))[0],
    "fuse": lambda held: SCHEME.fuse(held(latents()), held(LINKS)),
    "reencode": lambda held: Reencoding(CODEC, SCHEME.filter)(held(latents()), held(LINKS)),
    "insert": lambda held: LatentSet.encode(CODEC, held(X), held(MASK)).insert(held(X[:, 0])).z,
    "remove": lambda held: LatentSet.received(CODEC, held(CODEC.encode(X).numpy())).remove(held(X[:, 0])).z,
    "interpolate": lambda held: interpolate(CODEC, held(latents()), held(latents() / 2), 0.5),
    "quantise": quantised,
    "head": head_loss,
    "fit": fitted,
    "wrap": wrapped,
    "step": stepped,
    "steer": lambda held: stepped(held, continuous=True),
    "vector env": steered_vector,
    "successors": successors,
    **{name: lambda held, name=name: learned(held, name) for name in LEARNERS},
}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("call", CALLS)
def test_the_layout_of_an_array_makes_no_difference(call, layout):
    np.testing.assert_allclose(CALLS[call](LAYOUTS[layout]), CALLS[call](np.copy), atol=1e-5)


def test_a_node_takes_a_tensor_that_needs_a_gradient():
    assert np.array_equal(observed(lambda array: torch.tensor(array, requires_grad=True)), X[0])


@pytest.mark.parametrize("objects", [[[1] * 6, [2] * 5], [["a"] * 6], None, X[0] * 1j])
def test_a_node_refuses_what_is_no_array_of_real_numbers(objects):
    with pytest.raises(UsageError, match="objects must be"):
        comms.Node(SCHEME, 0).observe(objects)
