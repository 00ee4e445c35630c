"""Learning without reward: sources of sets, and the training of codecs and duplicate filters on them."""

from commzoo.pretrain.recipe import Recipe, fit

__all__ = ["Recipe", "fit"]
