"""Regenerate the figures of docs/network.md: fusion of scenes, and knowledge through a bad channel."""

from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from commzoo import comms
from commzoo.comms.fusion.knowledge import Messaging
from commzoo.comms.fusion.sets import Sets
from commzoo.comms.network.teams import Network
from commzoo.comms.reencoding import PairClassifier, Reencoding
from commzoo.envs.sensor import Sensor
from commzoo.pretrain.fusion import draw_scenes, pairs, train_fusion, true_rounds
from commzoo.pretrain.scenes import MAX_AGENTS, Scenes, gaussian, make_scenes
from scripts.pages import save_picture

PAGE, SEED, SOURCE = Path("docs/network.md"), 11, gaussian(16, 6)
SCHEME = comms.load("pisa-96")


def knowledge(known: Sets, scenes: Scenes, within: float) -> tuple[float, float]:
    """The share of its scene's objects that an agent holds to `within` in every column, and of agents
    that hold just those."""
    truth = scenes.objects.take(scenes.scene)
    gaps = np.abs(truth.objects[:, :, None] - known.objects[:, None]).max(-1)
    found = ((gaps <= within) & known.mask[:, None]).any(-1) & truth.mask
    return found.sum() / truth.sizes.sum(), np.mean(
        (found.sum(1) == truth.sizes) & (known.sizes == truth.sizes)
    )


def decoded(z: torch.Tensor) -> Sets:
    slots, count = SCHEME.codec.unpack(z)
    return Sets.untagged(slots.numpy(), count.numpy())


def compare_layers(rng: np.random.Generator) -> None:
    codec = SCHEME.codec
    torch.manual_seed(SEED)
    paper = Reencoding(codec, PairClassifier(6))
    train_fusion(codec, paper.filter, SOURCE, np.zeros(6), 2000, rng)
    paper.requires_grad_(False)
    scenes, x = draw_scenes(SOURCE, codec, np.zeros(6), 300, rng), torch.randn(16, 16, 6)
    compared = [pairs(layer, scenes.links) for layer in true_rounds(codec, scenes)]
    a, b, same = (torch.cat(column) for column in zip(*compared, strict=True))
    print(
        f"| layer | filter accuracy on {len(same):,} pairs | agents with just the scene | MSE after 64 hops |"
    )
    for name, layer in {"fuse": SCHEME, "the paper's": paper}.items():
        accuracy = ((layer.filter(a, b) > 0) == same).double().mean()
        z = layer(codec.encode(scenes.views.objects, scenes.views.mask), scenes.links, MAX_AGENTS - 1)
        first = (
            torch.arange(16 * 65) % 65 == 0
        )  # sixteen lines of 65 agents; the first of each senses a full set
        line = torch.nonzero(~first)[:, 0]
        sent = codec.encode(x).repeat_interleave(65, 0) * first[:, None]
        far = codec.decode(layer(sent, torch.stack([line - 1, line]), 64)[64::65])[0]
        error = (torch.cdist(x.double(), far.double()).amin(-1).square() / 6).mean()
        print(f"| {name} | {accuracy:.6f} | {knowledge(decoded(z), scenes, 1e-3)[1]:.4f} | {error:.1e} |")


def draw_rounds(rng: np.random.Generator) -> None:
    """One agent at the end of a line of five; an object's numbers are its place, colour and radius."""
    objects = rng.standard_normal((16, 6), np.float32).clip(-2, 2)
    mask = (np.arange(16) % 5 == np.arange(5)[:, None]) | (rng.random((5, 16)) < 0.15)
    links = np.array([(a, b) for a in range(5) for b in (a - 1, a + 1) if 0 <= b < 5]).T
    z = SCHEME.codec.encode(np.tile(objects, (5, 1, 1)), mask)
    panels = {f"round {k}": decoded(SCHEME.fuse(z, links, k)) for k in range(5)}
    sets = {name: known.objects[0, : known.sizes[0]] for name, known in panels.items()}
    figure = Figure(figsize=(12, 2.3), layout="constrained")
    for axes, (name, shown) in zip(
        figure.subplots(1, 6), {**sets, "the scene": objects}.items(), strict=True
    ):
        for x, y, *colour, size in shown[np.argsort(-shown[:, 5])]:
            axes.add_patch(Circle((x, y), 0.3 + 0.08 * size, color=(0.5 + np.array(colour) / 4.2), alpha=0.9))
        axes.set(xlim=(-2.6, 2.6), ylim=(-2.6, 2.6), xticks=[], yticks=[], aspect=1)
        axes.set_title(f"{name}: {len(shown)} objects", fontsize=10)
    save_picture(figure, PAGE, "fusion-rounds")


def curve(scenes: Scenes, steps: int, within: float = 1e-3, **messaging: object) -> list[float]:
    network = Network(SCHEME, Messaging.of(messaging), Sensor(6, drift=0), 1, len(scenes.scene))
    network.seed(SEED)
    sensed = scenes.views.objects, scenes.views.mask, scenes.links, None
    return [knowledge(network.step(*sensed)[0], scenes, within)[0] for _ in range(steps)]


def draw_curves(rng: np.random.Generator) -> None:
    scenes = make_scenes(*SOURCE(rng, 200), rng)
    figure = Figure(figsize=(12, 3.4), layout="constrained")
    by_loss, by_delay, by_bytes = figure.subplots(1, 3, sharey=True)
    remembering, steps = {"rounds": 1, "memory": 100}, np.arange(1, 31)
    for loss, burst in [(0, 1), (0.3, 1), (0.3, 10), (0.6, 1)]:
        shares = curve(scenes, 30, channel={"loss": loss, "burst": burst}, **remembering)
        by_loss.plot(steps, shares, label=f"{loss:.0%} loss" + f", bursts of {burst}" * (burst > 1))
        full = next((step for step, share in zip(steps, shares, strict=True) if share == 1), None)
        print(
            f"loss {loss}, burst {burst}: every agent knows everything at step {full}; share {shares[-1]:.4f}"
        )
    by_loss.plot(
        steps, curve(scenes, 30, rounds=3, channel={"loss": 0.3}), "k:", label="30%, 3 rounds, no memory"
    )
    for delay in (0, 1, 2, 5):
        by_delay.plot(
            steps, curve(scenes, 30, channel={"delay": delay}, **remembering), label=f"delay {delay}"
        )
    budgets = [16, 24, 32, 48, 64, 80, 96, 128, 160, 200]
    for within in (0.01, 0.1, 0.5):
        shares = [curve(scenes, 1, within, rounds=MAX_AGENTS - 1, channel={"budget": b})[0] for b in budgets]
        by_bytes.plot(budgets, shares, "o-", ms=3, label=f"right to {within}")
    by_loss.set(title="Loss (1 round a step, memory)", xlabel="step", ylabel="share of the scene known")
    by_delay.set(title="Delay (1 round a step, memory)", xlabel="step")
    by_bytes.set(title="Budget (15 rounds)", xlabel="bytes a message")
    for axes in figure.axes:
        axes.legend(frameon=False, loc="lower right")
        axes.spines[["top", "right"]].set_visible(False)
    save_picture(figure, PAGE, "knowledge-curves")


if __name__ == "__main__":
    for job, rng in zip(
        (draw_rounds, draw_curves, compare_layers), np.random.default_rng(SEED).spawn(3), strict=True
    ):
        job(rng)
