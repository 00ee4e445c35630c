"""Frozen communication: codecs, the duplicate filter, fusion, and the wrapper that serves them."""

from commzoo.comms.scheme import Scheme, load, shipped

__all__ = ["Scheme", "load", "shipped"]
