"""Frozen communication: codecs, fusion, the channel, and the wrapper and node that serve them."""

import os

import torch

from commzoo.comms.learning import adapt
from commzoo.comms.network.channel import Channel, Traffic
from commzoo.comms.network.sender import Sender, Turn
from commzoo.comms.node import Node
from commzoo.comms.perception import Perception
from commzoo.comms.scheme import Scheme, load, shipped
from commzoo.comms.wrappers.parallel import wrap

__all__ = [
    "Channel",
    "Node",
    "Perception",
    "Scheme",
    "Sender",
    "Traffic",
    "Turn",
    "adapt",
    "load",
    "shipped",
    "wrap",
]

if hasattr(os, "register_at_fork"):  # torch hangs in a forked worker once its parent has used several threads
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))
