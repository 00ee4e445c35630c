"""What an agent with a camera saw, sent and rebuilt in one step, for its picture."""

import numpy as np

from commzoo.comms.node import Node
from commzoo.comms.scheme import Scheme
from commzoo.comms.wrappers.knowledge import KnowledgeWorlds
from commzoo.comms.wrappers.perceived import PerceivedWorlds
from commzoo.envs.render.panel import Sights
from commzoo.jobs.setup.setting import Setting

type Array = np.ndarray


class Witness:
    """Follows one `agent` in a batch of one world. Its message is made again by a node with its options."""

    def __init__(self, worlds: KnowledgeWorlds, setting: Setting, scheme: Scheme, agent: int) -> None:
        assert isinstance(worlds.inner, PerceivedWorlds)
        self.worlds, self.stage, self.agent = worlds.inner, worlds.inner.perceiver.perception, agent
        sensor, channel, self.node = worlds.sensor, setting.channel, None
        speaks = setting.strategy.sends_sets and setting.n_rounds
        if speaks and setting.steps_remembered == 0:  # else its first message depends on what it heard
            self.node = Node(
                scheme,
                agent,
                budget=channel.budget,
                precision=channel.precision,
                noise=sensor.noise,
                drift=sensor.drift,
                bounds=None if sensor.bounds is None else sensor.bounds.tolist(),
                send=setting.send,
                send_options=setting.send_options,
                coder=setting.coder,
                radio=channel.radio,
                checksum=channel.checksum,
            )

    def sights(self, own: Array, heard: Array) -> Sights:
        """From its `self` after perception, and the objects [n, width] that it knows only by message."""
        raw, stage, message = self.worlds.raw, self.stage, None
        shape, size = stage.reading.shape, stage.reading.size
        seen, codes = raw["objects"][0, self.agent][raw["mask"][0, self.agent]], heard[:, -stage.size :]
        if self.node:
            self.node.observe(seen, own[:2].tolist())
            message = self.node.message()
        photographs = nothing = np.zeros((0, *shape))
        rebuilt = stage.rebuild if stage.decoder else lambda codes: nothing
        if stage.reading.in_self:
            held, wanted = raw["self"][0, self.agent, -size:], own[None, -stage.size :]
            photographs = np.concatenate([held.reshape(1, *shape), rebuilt(wanted)])
            codes = codes[np.square(codes - wanted).sum(1).argsort()]
        return Sights(photographs, seen[:, -size:].reshape(-1, *shape), message, rebuilt(codes))


def witness_of(worlds: KnowledgeWorlds, setting: Setting, scheme: Scheme, agent: int) -> Witness | None:
    """One, if these worlds have a camera whose patches pass through the scheme's perception."""
    return Witness(worlds, setting, scheme, agent) if worlds.task.has_camera and scheme.perception else None
