import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from commzoo import comms
from commzoo.comms.algebra import LatentSet, interpolate
from commzoo.comms.codecs import CODECS, codec_class
from commzoo.comms.codecs.matching import matched
from commzoo.errors import UsageError

POOL = torch.randn(40, 6, generator=torch.Generator().manual_seed(0))
ADDITIVE = ["pisa", "sort-pad", "pisa-mlp", "pisa-unranked"]


@pytest.fixture(scope="module", params=["pisa-96", "sort-pad"])
def codec(request):
    if request.param == "pisa-96":
        return comms.load("pisa-96").codec
    codec = codec_class("sort-pad")()
    codec.shift += 2
    codec.scale *= 3
    return codec


def assert_holds(codec, z, x):
    decoded, mask = codec.decode(z)
    assert mask.sum() == len(x)
    torch.testing.assert_close(
        matched(decoded[None, mask], x[None], mask.sum()[None])[0], x, atol=5e-3, rtol=0
    )


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 16), st.lists(st.tuples(st.booleans(), st.integers(0, 39)), min_size=10, max_size=30))
def test_any_history_leaves_a_latent_that_a_plain_decoder_reads(codec, size, moves):
    held, latent = list(range(size)), LatentSet.encode(codec, POOL[:size])
    for removing, which in moves:
        if held and (removing or len(held) == 16):
            latent = latent.remove(POOL[held.pop(which % len(held))])
        else:
            held.append(which)
            latent = latent.insert(POOL[which])
        assert_holds(codec, latent.z, POOL[held])


def test_a_batch_of_unions_with_different_offsets(codec):
    mine, theirs = [0, 3, 9, 16], [5, 0, 7, 0]
    a, b = (
        LatentSet.encode(codec, x.expand(2, 2, 16, 6), codec.mask(torch.tensor(sizes)).view(2, 2, 16))
        for x, sizes in ((POOL[:16], mine), (POOL[16:32], theirs))
    )
    union = LatentSet.received(codec, a.z) + LatentSet.received(codec, b.z)
    for z, m, n in zip(union.z.flatten(0, 1), mine, theirs, strict=True):
        assert_holds(codec, z, torch.cat([POOL[:m], POOL[16 : 16 + n]]))
    assert union.decode()[1].sum(-1).tolist() == [[5, 3], [16, 16]]


@pytest.mark.parametrize("name", ADDITIVE)
def test_sums_of_terms_equal_an_encoding_under_the_same_keys(name):
    codec = codec_class(name)()
    x = codec.arrange(POOL[:7])[0][0, :7]
    union = LatentSet.encode(codec, x[:3]) + LatentSet.encode(codec, x[3:])
    torch.testing.assert_close(union.z, codec.encode(x))
    moved, count, _ = codec.arrange(x[[0, 6, 2, 3, 4, 5]], keys=torch.arange(6))
    torch.testing.assert_close(union.remove(x[1]).z, codec.pack(moved, count)[0])


@pytest.mark.parametrize("name", sorted(set(CODECS) - set(ADDITIVE)))
def test_other_codecs_say_that_they_cannot_insert(name):
    with pytest.raises(UsageError, match="cannot insert"):
        LatentSet.encode(codec_class(name)(), POOL[:2])
    with pytest.raises(UsageError, match="cannot insert"):
        LatentSet.received(codec_class(name)(), torch.zeros(96))


def test_mistakes_are_refused_and_change_nothing(codec):
    three = LatentSet.encode(codec, POOL[:3])
    mistakes = {
        "too many objects: 17": lambda: three + LatentSet.encode(codec, POOL[:14]),
        "does not hold": lambda: three.remove(POOL[0]).remove(POOL[0]),
        "set 0 does not hold": lambda: three.remove(torch.zeros(6)),
        "different codecs": lambda: three + LatentSet.encode(codec_class("sort-pad")(), POOL[:1]),
        "batches": lambda: three + LatentSet.encode(codec, POOL[None, :1]),
        "one object for each": lambda: three.insert(POOL[:2]),
        "NaN": lambda: three.remove(POOL[0] * torch.nan),
    }
    for cause, mistake in mistakes.items():
        with pytest.raises(UsageError, match=cause):
            mistake()
    assert_holds(codec, three.z, POOL[:3])


def test_arithmetic_on_the_latent_leaves_the_set_alone(codec):
    three = LatentSet.encode(codec, POOL[:3])
    three.z.add_(codec.encode(POOL[5:7]))
    assert_holds(codec, three.insert(POOL[3]).z, POOL[:4])


def test_the_shipped_48_says_that_it_cannot_insert_and_a_scheme_is_no_codec():
    scheme = comms.load("pisa-48")
    with pytest.raises(UsageError, match="cannot insert"):
        LatentSet.encode(scheme.codec, POOL[:2])
    with pytest.raises(UsageError, match="not a Scheme"):
        LatentSet.encode(scheme, POOL[:2])


def test_an_inexact_removal_leaves_nothing_behind(codec):
    empty = LatentSet.encode(codec, POOL[:1]).remove(POOL[0] + 0.2, tolerance=0.3)
    assert empty.z.abs().max() < 1e-6


@pytest.mark.parametrize(("share", "count"), [(0, 12), (0.3, 13), (0.9, 16), (1, 16)])
def test_interpolation_moves_each_object_in_a_line(codec, share, count):
    start, end = codec.encode(POOL[:12]), codec.encode(POOL[16:32])
    a, b = (codec.standardise(*codec.unpack(z[None]))[0] for z in (start, end))
    assert_holds(codec, interpolate(codec, start, end, share), codec.own_units(a.lerp(b, share))[:count])


def test_interpolation_with_a_learned_count_is_the_weighted_mean():
    codec, start, end = codec_class("pisa-mlp")(), torch.randn(3, 96), torch.randn(3, 96)
    torch.testing.assert_close(interpolate(codec, start, end, 0.25), 0.75 * start + 0.25 * end)
    with pytest.raises(UsageError, match="share must be from 0 to 1"):
        interpolate(codec, start, end, 2)
