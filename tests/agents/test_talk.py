"""Messages that are learned from reward."""

from functools import partial

import numpy as np
import pytest
import torch
from toy_worlds import SENSES, Signs, taught, team_for

import commzoo
from commzoo import comms
from commzoo.agents.algorithms.algorithm import flat_gradient
from commzoo.agents.evaluation import play
from commzoo.agents.models.rivals import Attention, CommNet
from commzoo.agents.talk import pass_messages
from commzoo.agents.team import Mixed
from commzoo.comms.fusion.knowledge import Messaging
from commzoo.comms.kernels import cores
from commzoo.comms.wrappers.fused import FusedWorlds
from commzoo.comms.wrappers.learned import MessagePassingWorlds
from commzoo.jobs.setup.assembly import assembly
from commzoo.jobs.setup.learning import Learning
from commzoo.seeding import seeded

RIVALS = [CommNet, Attention]


class Relay(Signs):
    """Agent 0 alone sees the sign, and agent 2 alone is paid for naming it. Links run 0 -> 1 -> 2."""

    def __init__(self, rounds):
        super().__init__(n_agents=3)
        self.rounds = rounds

    def view(self):
        view = super().view()
        view.obs["objects"][:, 1:], view.obs["mask"][:, 1:] = 0, False
        view.obs["hears"] = np.tile(np.eye(3, k=-1, dtype=bool)[:, None], (64, 1, self.rounds, 1))
        return view

    def reward(self, actions):
        return (actions == self.sign) * np.array([0, 0, 3])


@pytest.mark.parametrize("rival", RIVALS)
def test_a_rival_learns_to_relay_a_sign_and_needs_the_right_messages_for_it(rival):
    worlds = Relay(rounds=2)
    team = team_for(worlds, partial(rival, message=12, hidden=16))
    taught(team, worlds, 20_000, minibatch=192, scheme_rate=5e-3)
    assert play(team, worlds, seed=0).returns.mean() > 3.7
    assert play(Mixed([team, team]), worlds, seed=0).returns.mean() > 3.7
    assert play(team, Relay(rounds=1), seed=0).returns.mean() < 2.6
    team.actors[0].reader.shuffled = True
    assert play(team, worlds, seed=0).returns.mean() < 2.6


def chain(rounds):
    """Inputs for two teams of four, each linked in a line."""
    generator = torch.Generator().manual_seed(0)
    own, elements = torch.randn(8, 3, generator=generator), torch.randn(8, 2, 14, generator=generator)
    hears = torch.eye(4).roll(1, 0).tril().bool()[:, None].repeat(2, rounds, 1)
    return own.requires_grad_(), elements, torch.ones(8, 2, dtype=torch.bool), hears


@pytest.mark.parametrize("rival", RIVALS)
@pytest.mark.parametrize("rounds", [0, 1, 2])
def test_gradients_reach_exactly_the_senders_within_the_rounds(rival, rounds):
    inputs = chain(rounds)
    (gradient,) = torch.autograd.grad(rival(SENSES, 12, 16)(*inputs)[7, -1], inputs[0])
    assert gradient.any(1).nonzero()[:, 0].tolist() == list(range(7 - rounds, 8))


def test_in_cross_play_each_agent_hears_the_weights_of_its_sender():
    first, second, inputs = CommNet(SENSES, 12, 16), CommNet(SENSES, 12, 16), chain(1)
    mixed, alone = (pass_messages(each, [inputs] * len(each))[0] for each in ([first, second], [first]))
    assert torch.isclose(mixed, alone).all(1).tolist() == [True, True, False, True] * 2


def test_attention_matches_its_formula():
    generator, reader = torch.Generator().manual_seed(0), Attention(SENSES, 12, 16)
    hidden_states, messages = torch.randn(4, 16, generator=generator), torch.randn(4, 12, generator=generator)
    gathered = reader.gather(hidden_states, messages, torch.tensor([[1, 2, 3], [0, 0, 0]]))
    weights = (messages[1:, :2] @ reader.query(hidden_states)[0] / 2**0.5).softmax(0)
    torch.testing.assert_close(gathered, torch.cat([weights[None] @ messages[1:], torch.zeros(3, 12)]))


@pytest.mark.parametrize("budget", [None, 50])
def test_rivals_get_the_links_and_bytes_of_the_scheme(budget):
    messaging, scheme = Messaging(channel={"range": 0.5, "budget": budget}), comms.load("pisa-96")
    linked, frozen = (
        kind(commzoo.make_batch("Forage-v0", 3), scheme, messaging)
        for kind in (MessagePassingWorlds, FusedWorlds)
    )
    view, theirs = linked.reset(0), frozen.reset(0)
    world, receiver, sender = np.nonzero(view.obs["hears"][:, :, 2])
    links = frozen.links_in_use(theirs)
    assert sorted(zip(8 * world + sender, 8 * world + receiver, strict=True)) == sorted(
        zip(*links, strict=True)
    )
    most = theirs.info["bytes_sent"].max()  # under a budget, a message is as long as its objects need
    assert (view.info["bytes_sent"] == (3 * budget if budget else most)).all() and most <= view.info[
        "bytes_sent"
    ].min()


def test_a_lossy_channel_loses_each_rounds_messages_apart():
    def hears(loss):
        messaging = Messaging(channel={"loss": loss})
        return (
            MessagePassingWorlds(commzoo.make_batch("Forage-v0", 200), comms.load("pisa-96"), messaging)
            .reset(0)
            .obs["hears"]
        )

    whole, lossy = hears(0), hears(0.3)
    assert not (lossy & ~whole).any() and lossy.sum() / whole.sum() == pytest.approx(0.7, abs=0.02)
    assert lossy.all(2).sum() / whole.all(2).sum() == pytest.approx(0.7**3, abs=0.03)


def test_fine_tuning_starts_from_the_frozen_schemes_knowledge_and_changes_only_a_copy():
    scheme, reads = comms.load("pisa-96"), []
    for fine_tune in (False, True):
        config = Learning(fine_tune=fine_tune, worlds=4, steps=1000).resolved()
        worlds = config.batch(scheme, 4)
        actor = assembly(config, scheme).team(worlds, seed=0).actors[0]
        reads.append(actor.features(actor.observe(worlds.reset(0).obs, np.ones(4, bool), torch.zeros(0))))
    torch.testing.assert_close(*reads, atol=1e-4, rtol=0)
    trainer, keys = assembly(config, scheme).trainer(), scheme.codec.keys.clone()
    trainer.update()
    moved = (trainer.team.actors[0].reader.codec.keys - keys).abs().max()
    assert 0 < moved < 1e-4 and torch.equal(scheme.codec.keys, keys)


@pytest.mark.parametrize("rival", RIVALS)
@pytest.mark.parametrize(("teams", "team", "rounds"), [(1, 1, 1), (3, 4, 0), (50, 5, 3), (2, 101, 2)])
def test_the_kernels_rounds_and_their_gradient_are_those_of_gather(rival, teams, team, rounds, monkeypatch):
    monkeypatch.setattr(cores, "_LEAST_PART", 1)
    with seeded(0):
        reader, rows = rival(SENSES, 19, 21), teams * team
        for layer in reader.embed, reader.speak, reader.listen:
            torch.nn.init.normal_(layer.bias)
        mask, hears = torch.rand(rows, 2) < 0.7, torch.rand(rows, rounds, team) < 0.4
        inputs, of_out = (
            (torch.randn(rows, 3), torch.randn(rows, 2, 14), mask, hears),
            torch.randn(rows, reader.size),
        )
    with cores._cores.set(2):
        both = reader(*inputs), pass_messages([reader], [inputs])[0]
        with torch.no_grad():
            torch.testing.assert_close(reader(*inputs), both[0])
    torch.testing.assert_close(*both, rtol=1e-4, atol=1e-4)
    gradients = (flat_gradient([*reader.parameters()], [each], [of_out]) for each in both)
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-3)
