"""What `--reader` chooses from, and which reader suits an env."""

from commzoo.agents.models.images import ImageReader
from commzoo.agents.models.readers import READERS, Reader
from commzoo.envs.sensor import Sensor

ALL_READERS: dict[str, type[Reader]] = READERS | {"image": ImageReader}
"""Those of `READERS` serve any env."""


def suited_to(sensor: Sensor) -> str:
    return "set" if sensor.image is None else "image"
