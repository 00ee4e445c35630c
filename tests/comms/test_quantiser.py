import numpy as np
import pytest
import torch

from commzoo import comms
from commzoo.comms.codecs import codec_class
from commzoo.comms.quantiser import Quantiser, allocate
from commzoo.errors import UsageError
from commzoo.pretrain.codec import calibrate, prepare
from commzoo.pretrain.scenes import gaussian


def fitted(name, source, **settings):
    codec, rng = codec_class(name)(**settings), np.random.default_rng(0)
    prepare(codec, source, rng)
    calibrate(codec, source, rng)
    return codec


@pytest.fixture(scope="module", params=["pisa-96", "sort-pad", "pca", "uncalibrated"])
def codec(request):
    if request.param == "pisa-96":
        return comms.load("pisa-96").codec
    if request.param == "uncalibrated":
        return codec_class("sort-pad")()
    return fitted(request.param, gaussian(16, 6), latent=97)


def evenly(codec, payload):
    return Quantiser(codec, np.full(codec.capacity + 1, payload))


def normal(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(5))


def misses(codec, quantiser, x):
    slots, count, _ = codec.arrange(x)
    data = quantiser.pack(codec.signal(codec.pack(slots, count), count), count)
    decoded, _ = codec.unpack(codec.from_signal(quantiser.unpack(data, count), count), count)
    return (decoded - slots)[:, : x.shape[1]]


def test_100_bytes_carry_the_fullest_set_at_correlation_0_9999(codec):
    assert misses(codec, evenly(codec, 99), normal(500, 16, 6)).square().mean() < 1 - 0.9999**2


@pytest.mark.parametrize(("bits", "textbook"), [(1, 0.3634), (2, 0.1188), (4, 0.0115)])
def test_few_bits_do_as_well_as_the_best_even_levels(codec, bits, textbook):
    error = misses(codec, evenly(codec, 1 + 12 * bits), normal(500, 16, 6)).square().mean()
    assert 4.0**-bits / 2 < error < 1.03 * textbook


def test_small_sets_get_the_bits_that_empty_slots_would_waste(codec):
    assert misses(codec, evenly(codec, 25), normal(500, 4, 6)).square().mean() < 1e-4


def test_the_stated_error_is_that_of_each_count(codec):
    quantiser = Quantiser(codec, np.where(np.arange(17) == 8, 25, 99))
    measured = misses(codec, quantiser, normal(1000, 8, 6)).square().mean((0, 1)).sqrt()
    np.testing.assert_allclose(quantiser.error[8], measured, rtol=0.15)


def test_the_stated_error_is_in_own_units():
    codec = codec_class("sort-pad")()
    before = evenly(codec, 49).error.max(0)
    codec.scale[2] = 10
    np.testing.assert_allclose(evenly(codec, 49).error.max(0) / before, codec.scale, rtol=1e-3)


def test_values_far_outside_the_fitted_range_still_arrive(codec):
    x = normal(200, 16, 6)
    x[:100] *= 20
    x[100:, 0, 3] = 95
    assert misses(codec, evenly(codec, 99), x).abs().max() < 2


def test_columns_that_were_constant_get_bits_only_when_there_are_some_to_spare():
    codec, x = codec_class("sort-pad")(), normal(200, 16, 6)
    codec.signal_spread[:, 5::6] = 0
    assert not evenly(codec, 25).bits[16, 5::6].any()
    assert misses(codec, evenly(codec, 110), x).square().mean() < 1e-3


def test_a_row_depends_on_its_own_payload_alone(codec):
    quantiser, count = Quantiser(codec, 60 - 2 * np.arange(17)), torch.arange(17)
    data = quantiser.pack(normal(17, codec.latent), count)
    beyond = np.arange(60) >= quantiser.used[:, None]
    assert data.shape == (17, 60) and (quantiser.used <= quantiser.payload).all() and not data[beyond].any()
    scribbled = np.where(beyond, np.uint8(255), data)
    assert torch.equal(quantiser.unpack(scribbled, count), quantiser.unpack(data, count))


@pytest.mark.parametrize("payload", [3, 49, 500])
def test_any_bytes_decode_to_finite_numbers(codec, payload):
    rng, count = np.random.default_rng(0), torch.arange(17).repeat(20)
    data = rng.integers(256, size=(len(count), payload), dtype=np.uint8)
    data[:17], data[17:34] = 0, 255
    z = codec.from_signal(evenly(codec, payload).unpack(data, count), count)
    assert codec.unpack(z, count)[0].isfinite().all()


@pytest.mark.parametrize("payload", [13, 25, 49, 99])
def test_relaying_a_message_loses_little_more(codec, payload):
    quantiser, count = evenly(codec, payload), torch.full((200,), 16)
    sent = normal(200, codec.latent)
    relayed = first = quantiser.unpack(quantiser.pack(sent, count), count)
    for _ in range(8):
        relayed = quantiser.unpack(quantiser.pack(relayed, count), count)
    assert (relayed - first).square().mean() <= 0.1 * (first - sent)[:, :96].square().mean()


def test_noise_on_the_signal_of_pisa_is_never_amplified():
    codec = comms.load("pisa-96").codec
    slots, count, _ = codec.arrange(normal(200, 16, 6))
    noise = 0.1 * torch.randn(200, 96)
    decoded, found = codec.unpack(
        codec.from_signal(codec.signal(codec.pack(slots, count), count) + noise, count)
    )
    assert torch.equal(found, count)
    torch.testing.assert_close(
        (decoded - slots).flatten(1), noise * codec.scale.repeat(16), atol=5e-3, rtol=0
    )


def test_twice_the_spread_earns_one_more_bit():
    assert allocate(np.array([8.0, 1, 2, 0.001]), 25).tolist() == [10, 7, 8, 0]
    assert allocate(np.ones(3), 4).tolist() == [2, 1, 1]


def test_a_fitted_codec_beats_sort_and_pad_on_structured_objects():
    mixing = np.random.default_rng(1).standard_normal((3, 24)) / 3**0.5

    def source(rng, sets):
        return (rng.standard_normal((sets, 4, 3)) @ mixing).astype(np.float32), np.full(sets, 4)

    x = torch.from_numpy(source(np.random.default_rng(2), 200)[0])
    codecs = [fitted(name, source, capacity=4, width=24, latent=97) for name in ("pca", "sort-pad")]
    pca, plain = (misses(codec, evenly(codec, 12), x).square().mean() for codec in codecs)
    assert pca < plain / 100


def test_bad_budgets_and_inputs_are_refused():
    codec = codec_class("sort-pad")()
    with pytest.raises(UsageError, match="too small: a set of 16 needs 4 more"):
        Quantiser(codec, 31 - 2 * np.arange(17))
    with pytest.raises(UsageError, match="17 whole numbers"):
        Quantiser(codec, np.full(16, 50))
    quantiser, one = evenly(codec, 20), torch.tensor([1])
    with pytest.raises(UsageError, match="NaN"):
        quantiser.pack(torch.full((1, 97), torch.nan), one)
    with pytest.raises(UsageError, match="from 0 to 16"):
        quantiser.pack(torch.zeros(1, 97), 17 * one)
    with pytest.raises(UsageError, match=r"shape \[1, 20\]"):
        quantiser.unpack(np.zeros((1, 19), np.uint8), one)
