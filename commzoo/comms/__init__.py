"""Frozen communication: codecs, fusion, the channel, and the wrapper and node that serve them."""

from commzoo.comms.channel import Channel
from commzoo.comms.node import Node
from commzoo.comms.scheme import Scheme, load, shipped
from commzoo.comms.wrapper import wrap

__all__ = ["Channel", "Node", "Scheme", "load", "shipped", "wrap"]
