"""Plain, slow reference versions of what fusion does, and comparisons of sets."""

import numpy as np
from scipy.optimize import linear_sum_assignment


def union_over_hops(views, links, hops):
    """`views` is a set of object ids for each agent."""
    known = [set(view) for view in views]
    for _ in range(hops):
        before = [set(each) for each in known]
        for sender, receiver in np.asarray(links).T:
            known[receiver] |= before[sender]
    return known


def same_set(found, expected, tolerance=1e-3):
    """Whether two arrays [n, width] hold the same rows, each as often, in any order."""
    found, expected = np.asarray(found), np.asarray(expected)
    if len(found) != len(expected) or not len(found):
        return len(found) == len(expected)
    gaps = np.abs(found[:, None] - expected[None]).max(-1)
    return gaps[linear_sum_assignment(gaps)].max() <= tolerance


def padded(objects, views, slots=16):
    """Each view's rows of `objects`, as padded sets [agents, slots, width] and their mask."""
    x = np.zeros((len(views), slots, objects.shape[1]), np.float32)
    mask = np.zeros(x.shape[:2], bool)
    for row, view in enumerate(views):
        x[row, : len(view)], mask[row, : len(view)] = objects[sorted(view)], True
    return x, mask


def chain(agents, closed=False):
    """Links both ways along a line, or a ring."""
    here = np.arange(agents if closed else agents - 1)
    there = (here + 1) % agents
    return np.array([np.r_[here, there], np.r_[there, here]])
