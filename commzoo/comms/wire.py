"""Messages as bytes."""

import numpy as np

from commzoo.comms.message import Messages
from commzoo.comms.scheme import Scheme


class Wire:
    def __init__(self, scheme: Scheme, budget: int | None, ages: bool, sensors: bool) -> None:
        self.codec, self.budget, self.ages, self.sensors = scheme.codec, budget, ages, sensors

    def error(self, noise: float) -> np.ndarray:
        return np.zeros(self.codec.width)

    def lengths(self, sizes: np.ndarray) -> np.ndarray:
        return 7 + 4 * self.codec.latent + 2 * (self.ages + self.sensors) * sizes

    def carried(self, messages: Messages, hop: int) -> Messages:
        return messages
