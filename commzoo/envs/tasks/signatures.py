"""A column that tells objects apart, because fusion takes objects of equal value to be one."""

from commzoo.envs.engine.jit import njit

MAX_SIGNED = 10_000
_GAP = 0.02  # well above fusion's tolerance; the most objects then span the codecs' range of +-100


@njit
def signature(index: int, count: int) -> float:
    """The mark of one of `count` objects."""
    return _GAP * (index - count // 2)


@njit
def same_signature(a: float, b: float) -> bool:
    """True also of two copies that a codec has changed a little."""
    return abs(a - b) < _GAP / 2


def signature_bound(count: int) -> float:
    return _GAP * (count // 2)
