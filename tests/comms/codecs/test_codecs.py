"""What every codec promises, trained or not."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from commzoo import comms
from commzoo.comms.codecs import CODECS, codec_class
from commzoo.comms.codecs.matching import matched
from commzoo.errors import UsageError
from commzoo.pretrain.codec import calibrate, draw, prepare, train_codec
from commzoo.pretrain.scenes import gaussian

CAPACITY, WIDTH = 5, 3
SOURCE = gaussian(CAPACITY, WIDTH)


def small(name, seed=0):
    torch.manual_seed(seed)
    kind = codec_class(name)
    extra = {"hidden": 16, "inner_steps": 3}
    extra = {key: value for key, value in extra.items() if key in kind.Settings.__dataclass_fields__}
    codec = kind(capacity=CAPACITY, width=WIDTH, latent=CAPACITY * WIDTH + 1, **extra)
    codec.shift += torch.tensor([0.5, -1.0, 0.0])
    codec.scale *= torch.tensor([2.0, 1.0, 0.5])
    prepare(codec, SOURCE, np.random.default_rng(seed))
    return codec


@pytest.fixture(scope="module", params=CODECS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def codec(name):
    return small(name).requires_grad_(False).eval()


def sets(codec, count=40):
    return draw(codec, SOURCE, np.random.default_rng(1), count)


def test_the_order_of_objects_matters_only_without_a_ranking(name, codec):
    x, mask = sets(codec)
    x[:20] = x[:20].round()  # ties, and equal objects
    order = torch.rand(mask.shape).argsort(1)
    shuffled = codec.encode(x.take_along_dim(order[..., None], 1), mask.take_along_dim(order, 1))
    assert torch.equal(shuffled, codec.encode(x, mask)) == (name != "pisa-unranked")


def test_a_set_does_not_depend_on_its_batch(codec):
    x, mask = sets(codec)
    z = codec.encode(x, mask)
    count = mask.sum(1)
    together, _ = codec.unpack(z, count)
    for row in range(0, len(x), 5):
        torch.testing.assert_close(codec.encode(x[row, mask[row]]), z[row], atol=1e-4, rtol=1e-4)
        alone, _ = codec.unpack(z[row, None], count[row, None])
        torch.testing.assert_close(alone[0], together[row], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("junk", [float("nan"), float("inf"), 1e30])
def test_padding_may_hold_anything_and_be_any_length(codec, junk):
    x, mask = sets(codec)
    longer = torch.cat([torch.full_like(x, junk), x.masked_fill(~mask[..., None], junk)], 1)
    assert torch.equal(codec.encode(longer, torch.cat([mask & False, mask], 1)), codec.encode(x, mask))


@pytest.mark.parametrize("batch", [(), (0,), (2, 3)])
@pytest.mark.parametrize("n", [0, 2])
def test_any_batch_shape_and_empty_sets(codec, batch, n):
    z = codec.encode(torch.randn(*batch, n, WIDTH))
    x, mask = codec.decode(z)
    assert (z.shape, x.shape, mask.shape) == ((*batch, 16), (*batch, 5, 3), (*batch, 5))
    assert x.isfinite().all() and not x[~mask].any()


def test_zero_objects_are_not_taken_for_padding(codec):
    z = torch.stack([codec.encode(codec.shift.expand(n, WIDTH)) for n in range(CAPACITY + 1)])
    assert torch.pdist(z).min() > 1e-3


@pytest.mark.parametrize(
    ("x", "mask", "cause"),
    [
        (torch.zeros(6, 3), None, "too many objects: 6"),
        (torch.tensor([[0, float("nan"), 0]]), None, "NaN"),
        (torch.tensor([[0, float("inf"), 0]]), None, "infinity"),
        (torch.tensor([[0, 0, 51.0]]), None, "51 in column 2"),
        (torch.zeros(2, 4), None, "width"),
        (torch.zeros(3), None, "width"),
        (torch.zeros(2, 3), torch.ones(3, dtype=torch.bool), "mask"),
        (torch.zeros(3, 3), torch.arange(3), "true and false"),
        (torch.zeros(2, 3), torch.tensor([0.9, 0.1]), "true and false"),
        ([torch.zeros(2, 3), torch.zeros(1, 3)], None, "pad sets of different sizes"),
        (torch.zeros(2, 3) * 1j, None, "complex"),
    ],
)
def test_bad_sets_are_refused_by_name(codec, x, mask, cause):
    with pytest.raises(ValueError, match=cause):
        codec.encode(x, mask)


def test_reversed_and_read_only_arrays_encode_as_tensors_do(codec):
    x, mask = sets(codec)
    z, frozen = codec.encode(x.flip(1), mask.flip(1)), x.flip(1).numpy()
    frozen.flags.writeable = False
    assert torch.equal(codec.encode(x.numpy()[:, ::-1], mask.numpy()[:, ::-1]), z)
    assert torch.equal(codec.encode(frozen, mask.flip(1).float()), z)


@pytest.mark.parametrize(
    ("unit", "values", "cause"),
    [
        ("scale", [1.0, 0.0, 1.0], "is 0 in column 1"),
        ("scale", [1.0, 1.0, -2.0], "is -2 in column 2"),
        ("scale", 2.0, "scale must be 3 finite"),
        ("shift", [0.0, float("nan"), 0.0], "shift must be 3 finite"),
    ],
)
def test_unusable_units_are_refused_by_name(unit, values, cause):
    codec = small("sort-pad")
    setattr(codec, unit, torch.tensor(values))
    with pytest.raises(UsageError, match=cause):
        codec.encode(torch.zeros(2, 3))
    with pytest.raises(UsageError, match=cause):
        codec.decode(torch.zeros(16))


def test_units_may_be_float64():
    codec, x = small("pisa"), torch.randn(4, 3)
    z = codec.encode(x)
    codec.shift, codec.scale = codec.shift.double(), codec.scale.double()
    assert torch.equal(codec.encode(x), z)


def test_autocast_leaves_folded_matrices_exact():
    codec, x = small("pca"), torch.randn(4, 3)
    with torch.autocast("cpu"):
        z = codec.encode(x)
    assert torch.equal(z, small("pca").encode(x))


def test_bad_latents_are_refused_by_name(codec):
    with pytest.raises(ValueError, match="shape"):
        codec.decode(torch.zeros(15))
    with pytest.raises(ValueError, match="NaN"):
        codec.decode(torch.full((16,), torch.nan))


def test_the_signal_holds_the_whole_latent(codec):
    x, mask = sets(codec)
    x, count = x[mask.any(1)], mask.sum(1)[mask.any(1)]
    z = codec.encode(x, codec.mask(count))
    signal = codec.signal(z, count)
    for row, n in zip(signal, count.tolist(), strict=True):
        row[codec.signal_size(n) :] = 7
    torch.testing.assert_close(codec.from_signal(signal, count), z, atol=1e-4, rtol=1e-4)


def test_gradients_reach_present_objects_alone(codec):
    x, mask = sets(codec)
    with torch.inference_mode():  # what is remembered here must still serve autograd
        codec.decode(codec.encode(x, mask))
    codec.unpack(codec.encode(x.requires_grad_(), mask), mask.sum(1))[0].square().sum().backward()
    assert x.grad[mask].abs().sum(1).min() > 0 and not x.grad[~mask].any()


def test_saved_schemes_fuse_as_before(name, tmp_path):
    scheme = comms.Scheme(small(name, seed=3)).freeze()
    calibrate(scheme.codec, SOURCE, np.random.default_rng(0), sets=16)
    scheme.save(tmp_path)
    loaded = comms.load(tmp_path)
    x, mask = sets(scheme.codec, 3)
    z, links = scheme.codec.encode(x, mask), torch.tensor([[0, 1], [1, 2]])
    assert torch.equal(loaded.codec.encode(x, mask), z)
    assert torch.equal(loaded.fuse(z, links), scheme.fuse(z, links))
    assert torch.equal(loaded.codec.signal_spread, scheme.codec.signal_spread)


@pytest.mark.parametrize(
    ("kind", "options"),
    [(name, {}) for name in CODECS if name not in ("pca", "sort-pad", "dspn")]
    + [("dspn", {"inner_steps": 5}), ("dspn", {"inner_steps": 5, "loss": "chamfer"})],
)
def test_each_learns_small_sets_and_then_fuses_them(kind, options):
    torch.manual_seed(0)
    rng, source = np.random.default_rng(0), gaussian(2, 2)
    hidden = {} if kind == "pisa" else {"hidden": 32}
    codec = codec_class(kind)(capacity=2, width=2, latent=12, **hidden, **options)
    train_codec(codec, source, rng, steps=250, batch=32)
    scheme = comms.Scheme(codec).freeze()
    calibrate(codec, source, rng, sets=256)
    pooled = ((codec.error[1] ** 2 + 2 * codec.error[2] ** 2) / 3).sqrt()
    assert pooled.max() < 0.4  # the best guess without the latent has 0.8
    x = torch.tensor([[[1.2, 1.0]], [[-1.0, -1.2]]])
    codec.error.zero_()  # or the filter would allow for it, and merge these two
    union, mask = codec.decode(scheme.fuse(codec.encode(x), torch.tensor([[0, 1], [1, 0]]), rounds=1))
    truth = x[:, 0].expand(2, 2, 2)
    assert mask.all() and (matched(union, truth, mask.sum(1)) - truth).abs().max() < 0.7


@pytest.fixture(scope="module", params=["pisa-96", "sort-pad", "pca"])
def exact(request):
    if request.param == "pisa-96":
        return comms.load("pisa-96").codec
    codec = codec_class(request.param)(latent=97)
    prepare(codec, gaussian(16, 6), np.random.default_rng(0))
    return codec


values = st.sampled_from([0.0, -0.0, 1.0, -1.0, 0.5]) | st.floats(-99, 99, width=32)
objects = st.lists(values, min_size=6, max_size=6) | st.sampled_from([[0.0] * 6, [1.0] * 6, [99.0] * 6])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(objects, max_size=16) | st.lists(objects, min_size=16, max_size=16))
def test_exact_codecs_return_grids_ties_zeros_and_extremes(exact, rows):
    x = torch.tensor(rows).view(-1, 6)
    z = exact.encode(x)
    decoded, mask = exact.decode(z)
    assert mask.sum() == len(x) and torch.equal(exact.encode(x.flip(0)), z)
    torch.testing.assert_close(
        matched(decoded[None, mask], x[None], mask.sum()[None])[0], x, atol=2e-3, rtol=0
    )


def test_settings_are_checked():
    with pytest.raises(UsageError, match="97, not 96"):
        codec_class("sort-pad")(latent=96)
    with pytest.raises(UsageError, match="chamfer"):
        codec_class("dspn")(loss="champfer")
    with pytest.raises(UsageError, match="did you mean 'pisa'"):
        codec_class("piza")
    with pytest.raises(UsageError, match=r"too large: capacity \* capacity \* width"):
        codec_class("gru")(capacity=1024, width=4096)
    with pytest.raises(UsageError, match=r"too large: capacity \* width \* latent"):
        codec_class("pisa")(capacity=16, width=4096, latent=2**16)
