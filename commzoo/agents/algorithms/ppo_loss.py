"""PPO's loss and its gradient, sample by sample. Autograd would take some fifty calls for these few lines."""

from typing import NamedTuple

import numpy as np

from commzoo.envs.engine.jit import njit

type Array = np.ndarray
METRICS = ("policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction")
SAMPLE = np.dtype([(name, np.float32) for name in ("chose", "log_prob", "advantage", "target")])
"""What the rollout says of an action: whether it counts, how likely it was, and what came of it."""


class LossSettings(NamedTuple):
    """The loss is policy_loss + `value` * value_loss - `entropy` * entropy."""

    share: float
    """That of one choice in the minibatch's means."""
    clip: float
    value: float
    entropy: float


@njit(cache=True, nogil=True)
def ppo_loss(
    samples: Array, log_probs: Array, entropies: Array, values: Array, loss: LossSettings, metrics: Array
) -> Array:
    """Returns the gradient [3, rows] by `log_probs`, `entropies` and `values`, and adds to the METRICS."""
    gradient = np.zeros((3, len(samples)), np.float32)
    for i in range(len(samples)):
        sample = samples[i]
        if not sample["chose"]:
            continue
        log_ratio = log_probs[i] - sample["log_prob"]
        ratio = np.float64(np.exp(log_ratio))  # as `clipped` is, so that equal gains round alike
        clipped = min(max(ratio, 1 - loss.clip), 1 + loss.clip)
        gain, clipped_gain = ratio * sample["advantage"], clipped * sample["advantage"]
        error = values[i] - sample["target"]

        policy_loss = -min(gain, clipped_gain)
        value_loss = error**2
        gradient[0, i] = 0 if clipped_gain < gain else -loss.share * gain
        gradient[1, i] = -loss.share * loss.entropy
        gradient[2, i] = loss.share * loss.value * 2 * error

        approx_kl = ratio - 1 - log_ratio
        metrics[0] += loss.share * policy_loss
        metrics[1] += loss.share * value_loss
        metrics[2] += loss.share * entropies[i]
        metrics[3] += loss.share * approx_kl
        metrics[4] += loss.share * (ratio != clipped)
    return gradient
