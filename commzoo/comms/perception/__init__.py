"""A scheme's first stage, which turns raw readings into the short codes that objects carry."""

from commzoo.comms.perception.encoders import ENCODERS
from commzoo.comms.perception.stage import Perception

__all__ = ["ENCODERS", "Perception"]
