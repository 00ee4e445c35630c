"""What `--reader` chooses from, and which reader suits an env."""

from commzoo.agents.models.images import SMALL_SIDE, ImageReader
from commzoo.agents.models.readers import READERS, Reader
from commzoo.envs.sensor import Sensor

ALL_READERS: dict[str, type[Reader]] = READERS | {"image": ImageReader}
"""Those of `READERS` serve any env."""


def suited_to(sensor: Sensor) -> str:
    """The cells of a small grid are few enough for dense layers."""
    return "image" if sensor.image is not None and max(sensor.image.shape[:2]) > SMALL_SIDE else "set"
