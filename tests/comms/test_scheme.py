import json
import shutil

import pytest
import torch
from third_party import OwnCodec

import commzoo
from commzoo import comms
from commzoo.comms.scheme import SHIPPED
from commzoo.envs.registry import make_task, task_ids
from commzoo.errors import UsageError


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SHIPPED / "pisa-96", tmp_path / "scheme")


@pytest.mark.parametrize("name", [name for name in comms.shipped() if name.startswith("pisa")])
def test_a_shipped_scheme_is_frozen_and_as_good_as_its_card(name):
    scheme, generator = comms.load(name), torch.Generator().manual_seed(7)
    codec, card = scheme.codec, scheme.card
    assert not any(weight.requires_grad for weight in scheme.parameters())
    assert card["command"].startswith("commzoo pretrain") and card["low"] == codec.bounds()[0].tolist()
    x = torch.randn(4000, codec.capacity, 6, generator=generator)
    mask = torch.arange(codec.capacity) < torch.randint(codec.capacity + 1, (4000, 1), generator=generator)
    decoded, present = codec.decode(codec.encode(x, mask))
    assert torch.equal(present, mask)
    assert (decoded - codec.arrange(x, mask)[0])[mask].square().mean() < 1.5 * card["measured"]["mse"]


@pytest.mark.parametrize("name", ["pisa-96", "pisa-96-noisy", "pisa-384", "pisa-384-noisy"])
def test_counts_and_values_are_right_out_to_the_limit_and_refused_past_it(name):
    codec, generator = comms.load(name).codec, torch.Generator().manual_seed(0)
    x = (300 * torch.rand(2000, codec.capacity, 6, generator=generator) - 150).clamp(-100, 100)
    mask = torch.arange(codec.capacity) < codec.capacity - torch.arange(2000)[:, None] % 3
    decoded, present = codec.decode(codec.encode(x, mask))
    assert torch.equal(present, mask) and (decoded - codec.arrange(x, mask)[0]).abs().max() < 2e-3
    with pytest.raises(UsageError, match="range"):
        codec.encode(x * 1.01, mask)


@pytest.mark.parametrize("task", task_ids())
def test_the_shipped_range_covers_the_largest_arena(task):
    options = {"arena": 100} | ({"cell": 0.2} if task == "Explore-v0" else {})  # cells are limited too
    space = commzoo.make_batch(task, 1, **options).observation_space["objects"]
    assert make_task(task, **options).arena == 100 and max(-space.low.min(), space.high.max()) <= 100
    with pytest.raises(UsageError, match="arena"):
        make_task(task, arena=101)


def test_a_saved_scheme_carries_its_scaling_and_is_never_overwritten(tmp_path):
    scheme = comms.load("pisa-96")
    scheme.codec.shift.fill_(5000), scheme.codec.scale.fill_(30)
    scheme.save(tmp_path)
    x = 5000 + 30 * torch.randn(4, 3, 6)
    assert torch.equal(comms.load(tmp_path).codec.encode(x), scheme.codec.encode(x))
    with pytest.raises(UsageError, match="nothing was overwritten"):
        scheme.save(tmp_path)


def test_loading_leaves_torchs_random_stream_alone():
    before = torch.get_rng_state()
    comms.load("pisa-96")
    assert torch.equal(torch.get_rng_state(), before)


def test_a_file_never_causes_an_import(tmp_path):
    comms.Scheme(OwnCodec(latent=97)).save(tmp_path)
    with pytest.raises(UsageError, match="OwnCodec"):
        comms.load(tmp_path)
    assert type(comms.load(tmp_path, codec=OwnCodec).codec) is OwnCodec


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 3}, "version 3"),
        ({"format": "other"}, "not a commzoo scheme"),
        ({"codec": "pizza"}, "did you mean 'pisa'"),
        ({"settings": {"latent": 48}}, "does not fit"),
        ({"settings": 3}, "settings"),
        ({"card": 3}, "card"),
    ],
)
def test_a_changed_record_is_refused(folder, change, cause):
    record = folder / "scheme.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | change))
    with pytest.raises(UsageError, match=cause):
        comms.load(folder)


def test_a_record_saved_by_a_windows_editor_loads(folder):
    record = folder / "scheme.json"
    record.write_bytes(b"\xef\xbb\xbf" + record.read_bytes().replace(b"\n", b"\r\n"))
    assert comms.load(folder).card == comms.load("pisa-96").card


@pytest.mark.parametrize("name", ["scheme.json", "scheme.safetensors"])
@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: data[:-1] + b"\x55", lambda data: b""]
)
def test_a_damaged_file_is_refused(folder, name, damage):
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    with pytest.raises(UsageError, match="damaged"):
        comms.load(folder)


def test_a_scheme_is_saved_where_load_looks_for_it(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    comms.load("pisa-48").save("~/mine")
    assert comms.load("~/mine").codec.latent == 48
