"""PPO's gradient, by either route, against its loss written plainly in torch."""

import json
import os
import subprocess
import sys
from copy import deepcopy

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn
from torch.distributions import Categorical

from commzoo.agents.algorithms.adam import Adam, Weights
from commzoo.agents.algorithms.algorithm import flat_gradient
from commzoo.agents.algorithms.ppo import sequences
from commzoo.agents.algorithms.ppo_kernel import KernelGradient
from commzoo.agents.algorithms.ppo_loss import SAMPLE, LossSettings
from commzoo.agents.models.distributions import Head
from commzoo.agents.models.readers import PlainReader, SetReader
from commzoo.agents.normaliser import Normaliser
from commzoo.jobs.setup.assembly import assembly
from commzoo.jobs.setup.learning import Learning
from commzoo.seeding import seeded

TEAMS = [{}, {"agent": "mappo"}, {"recurrent": True}, {"comms": "attention"}, {"agent": "hierarchical"}]


def first_stage(**options):
    config = Learning(worlds=9, comms="none", **options).resolved()
    return assembly(config, config.scheme()).trainer().stages[0]


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"agent": "mappo", "hidden": 21, "object_layers": [7], "env_options": {"n_agents": 5}},
        {"agent": "hierarchical"},
    ],
    ids=str,
)
def test_both_routes_give_the_gradient_of_the_clipped_loss(options, masked):
    stage = first_stage(**options)
    stage.update()
    ppo, (actor,), (experience,) = stage.algorithm, stage.team.actors, stage.collector.collect(8).experiences
    critic, weights, count = ppo.critics[0], ppo.optimisers[0].weights, experience.chose.numel()
    actions = experience.actions.flatten().long()
    with seeded(0):
        chose, old = torch.rand(count) < 0.8, experience.log_probs.flatten() + 0.3 * torch.randn(count)
        advantages, targets = torch.randn(2, count)
        allowed = torch.rand(len(experience.features), actor.head.size) < (0.6 if masked else 1)
    allowed[torch.arange(count), actions] = True
    if masked:
        allowed[::7] = False  # as some envs say of an agent whose turn it is not
        experience = experience._replace(observed=experience.observed._replace(action_mask=allowed))

    observed = experience.acted_on()
    features = actor.features(observed)
    policy = Categorical(logits=actor.mlp(features).masked_fill(~allowed[:count], -1e9).log_softmax(1))
    values = critic.standardised(features, experience.states[: count // experience.chose.shape[2]])
    ratio = (policy.log_prob(actions) - old).exp()
    policy_loss = -torch.minimum(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages)[chose].mean()
    value_loss, entropy = (values - targets)[chose].square().mean(), policy.entropy()[chose].mean()
    expected = flat_gradient(weights, [policy_loss + 0.3 * value_loss - 0.1 * entropy])
    diagnostics = ratio - 1 - ratio.log(), ((ratio - 1).abs() > 0.2).float()
    logged = torch.stack([policy_loss, value_loss, entropy, *(each[chose].mean() for each in diagnostics)])

    samples = torch.stack([chose, old, advantages, targets], dim=1).numpy().view(SAMPLE)[:, 0]
    part = np.random.default_rng(0).permutation(sequences(experience.chose, False, ppo.central).numpy())
    loss = LossSettings(1 / int(chose.sum()), 0.2, 0.3, 0.1)
    by_kernel = KernelGradient.of(actor, critic, weights, experience, samples)(part, loss)
    for gradient, metrics in by_kernel, ppo._by_autograd(0, experience, samples, part, loss):
        torch.testing.assert_close(gradient, expected, rtol=1e-4, atol=1e-6)
        assert metrics.tolist() == pytest.approx(logged.tolist(), abs=1e-5)


class Squashing(Normaliser):
    def forward(self, rows):
        return super().forward(rows).tanh()


class Squashed(PlainReader):
    def __init__(self, senses):
        super().__init__(senses.own_space.shape[0])
        self.normaliser = Squashing(self.size)


class SquashedSet(SetReader):
    def __init__(self, senses):
        super().__init__(senses)
        self.normaliser = Squashing(senses.own_space.shape[0])


class WithSpareWeights(PlainReader):
    def __init__(self, senses):
        super().__init__(senses.own_space.shape[0])
        self.spare = nn.Linear(2, 2)


class Pretrained(SetReader):
    def __init__(self, senses):
        super().__init__(senses)
        self.object_mlp.requires_grad_(False)


@pytest.mark.parametrize("reader", [Squashed, SquashedSet, WithSpareWeights, Pretrained])
def test_a_readers_own_parts_count_as_they_are_written(reader):
    stage = first_stage(reader=f"{__name__}:{reader.__name__}", ppo={"epochs": 1, "minibatch": 10**6})
    (actor,), before = stage.team.actors, deepcopy(dict(stage.team.actors[0].named_parameters()))
    assert stage.update()["approx_kl"] < 1e-10  # the one minibatch met the very policy that acted
    learned = {name for name, weight in actor.named_parameters() if not torch.equal(weight, before[name])}
    assert learned == {"mlp.weights"} | ({"reader.object_mlp.weights"} if reader is SquashedSet else set())
    inputs = stage.collector.collect(2).experiences[0].observed.inputs
    own = actor.reader.normaliser(inputs[0])
    torch.testing.assert_close(actor.reader(*inputs)[:, : own.shape[1]], own)


@pytest.mark.parametrize(("width", "compiled"), [(320, True), (321, False)])
def test_torch_keeps_its_threads_for_object_layers_that_are_too_wide_for_kernels(width, compiled):
    assert first_stage(object_layers=[width, 8]).team.actors[0].compiled is compiled


def test_a_torch_optimiser_may_hold_frozen_weights():
    layer = nn.Linear(1, 1)
    layer.weight.requires_grad_(False)
    weight, bias = layer.weight.item(), layer.bias.item()
    first_stage().algorithm.descend(torch.optim.SGD(layer.parameters(), 1), layer(torch.ones(1)).sum())
    assert (layer.weight.item(), layer.bias.item()) == pytest.approx((weight, bias - 0.5), abs=1e-5)


def test_fine_tuning_reaches_the_codec_of_a_task_whose_objects_have_codes():
    config = Learning(env="Find-v0", worlds=2, fine_tune=True, ppo={"scheme_rate": 1e-3}).resolved()
    trainer = assembly(config, config.scheme()).trainer()
    weights = trainer.team.actors[0].reader.scheme_weights()
    before = deepcopy(weights)
    trainer.update()
    assert not all(map(torch.equal, weights, before, strict=True))


def test_scores_of_several_choices_and_their_gradient_are_torchs():
    with seeded(0):
        outputs, of_scores = (5 * torch.randn(40, 9)).requires_grad_(), torch.randn(2, 40).unbind()
    ours = Head(spaces.MultiDiscrete([3, 5, 1]))(outputs)
    actions = ours.sample(torch.Generator().manual_seed(0))
    parts = [Categorical(logits=each) for each in outputs.split([3, 5, 1], dim=1)]
    log_probs = sum(part.log_prob(each) for part, each in zip(parts, actions.T, strict=True))
    both = ours.scores(actions), (log_probs, sum(part.entropy() for part in parts))
    torch.testing.assert_close(*both)
    torch.testing.assert_close(*(torch.autograd.grad(each, outputs, of_scores) for each in both))


def test_adam_takes_the_steps_of_torchs():
    with seeded(0):
        ours = [torch.randn(shape, requires_grad=True) for shape in ((3, 2), (4,), (5,))]
        ours[0] = torch.randn(2, 3).T.requires_grad_()
        theirs, gradients = deepcopy(ours), torch.randn(6, 15)
    adam = Adam(Weights(ours[:2], 0.1), Weights([], 1), Weights(ours[2:], 0.02, decay=0.5))
    groups = [{"params": theirs[:2], "lr": 0.05, "weight_decay": 0}, {"params": theirs[2:], "lr": 0.01}]
    reference = torch.optim.AdamW(groups, eps=1e-5, weight_decay=0.5)
    for gradient in gradients:
        adam.step(gradient, share=0.5)
        for weight, part in zip(theirs, gradient.split([6, 4, 5]), strict=True):
            weight.grad = part.view_as(weight)
        reference.step()
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("options", TEAMS, ids=str)
def test_cores_and_bfloat16_change_an_update_by_rounding_alone(options, monkeypatch):
    def logged(cores=1, dtype="float32"):
        config = Learning(**{"worlds": 9, "comms": "none", "dtype": dtype} | options).resolved()
        stage = assembly(config, config.scheme()).trainer().stages[-1]
        with monkeypatch.context() as patch:
            patch.setattr(torch, "get_num_threads", lambda: cores)
            patch.setattr(torch, "set_num_threads", lambda count: None)
            patch.setattr("commzoo.comms.kernels.cores._LEAST_PART", 1)
            return stage.update()

    plain, reduced = logged(), logged(dtype="bfloat16")
    assert logged(cores=3) == pytest.approx(plain, abs=1e-4)
    assert reduced == pytest.approx(plain, abs=0.02) and reduced["value_loss"] != plain["value_loss"]


def test_a_team_learns_the_same_without_the_jit():
    options = {"worlds": 1, "agent": "mappo", "ppo": {"rollout": 4}, "env_options": {"n_agents": 3}}
    program = f"""
import json
from commzoo.jobs.setup.assembly import assembly
from commzoo.jobs.setup.learning import Learning
config = Learning(**{options}).resolved()
print(json.dumps(assembly(config, config.scheme()).trainer().update()))
"""
    plain = subprocess.check_output(
        [sys.executable, "-c", program], env=os.environ | {"NUMBA_DISABLE_JIT": "1"}
    )
    config = Learning(**options).resolved()
    assert json.loads(plain) == pytest.approx(assembly(config, config.scheme()).trainer().update(), abs=1e-3)


@pytest.mark.cuda
@pytest.mark.parametrize("options", TEAMS, ids=str)
def test_a_gpu_changes_an_update_by_rounding_alone(options):
    def logged(device, dtype="float32"):
        config = Learning(**{"worlds": 9, "comms": "none", "dtype": dtype} | options).resolved()
        return assembly(config, config.scheme()).trainer(device).stages[-1].update()

    plain = logged("cpu")
    assert logged("cuda") == pytest.approx(plain, abs=1e-3)
    assert logged("cuda", "bfloat16") == pytest.approx(plain, abs=0.02)
