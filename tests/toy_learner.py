"""A learner with a known answer, and a job around it, to test runs without any world."""

import numpy as np
import torch

from commzoo.runs.driver import Driver
from commzoo.runs.job import Checkpointing, Job


class Walk:
    """A random walk. `before(walk)` is called ahead of each update, and may return its loss."""

    def __init__(self, steps=6, before=lambda walk: None):
        self.steps, self.before = steps, before
        self.done, self.place, self.rng = 0, torch.zeros(2), np.random.default_rng(0)

    @property
    def finished(self):
        return self.done == self.steps

    def update(self):
        loss = self.before(self) or 0.0
        self.place += self.rng.normal()
        self.done += 1
        return {"steps": 10 * self.done, "return": self.place[0].item(), "value_loss": loss}

    def state_dict(self):
        return {"done": self.done, "place": self.place, "rng": self.rng.bit_generator.state}

    def load_state_dict(self, state):
        self.done, self.place, self.rng.bit_generator.state = state["done"], state["place"], state["rng"]


def walk(before=lambda walk: None, **options):
    job = Job("walk", Checkpointing, options)
    if job.result:
        return job.repeat()
    with job.writing() as run:
        learner = Walk(before=before)
        Driver(learner, run).finish(job.config.checkpoint_seconds)
        return run.finish({"place": learner.place[0].item()})


def at(step, act):
    """A `before` that calls `act(walk)` when `step` updates are done."""
    return lambda walk: act(walk) if walk.done == step else None


def crash(walk):
    raise RuntimeError("the machine is gone")
