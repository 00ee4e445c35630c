"""Pretraining a perception stage, without reward, labels or true identities."""

from commzoo.pretrain.perception.readings import Readings
from commzoo.pretrain.perception.training import PerceptionOptions, PerceptionTraining, learn

__all__ = ["PerceptionOptions", "PerceptionTraining", "Readings", "learn"]
