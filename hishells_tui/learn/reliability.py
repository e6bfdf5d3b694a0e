"""How many of a run's candidates are false."""

import numpy as np

from hishells_tui.detect.arrays import Array

SURE = 0.9  # next to no false candidate scores this
CHANCE = 1.5  # in σ: at 1, the noise of many runs adds up to a surplus where simulations have none


def expected_false(scores: Array, injected_scores: Array, thresholds: Array) -> Array:
    """At or above each threshold.

    Each score is taken as the chance of a shell, which is steady but blind to mimics that the model never met. The
    injections check it: the sure candidates say how many shells there are, the injections say how many fainter ones
    must come with them on this sky, and a surplus of faint candidates beyond what chance gives is false too.
    """
    above = scores >= thresholds[:, None]
    by_scores = above @ (1 - scores)
    fainter = ((injected_scores >= thresholds[:, None]) & (injected_scores < SURE)).sum(1)
    each = (scores >= SURE).sum() / ((injected_scores >= SURE).sum() + 1)  # real shells for each injection
    surplus = (above & (scores < SURE)).sum(1) - each * fainter - by_scores
    error = np.sqrt(each * (1 + each) * (fainter + 1))
    return np.minimum.accumulate(by_scores + (surplus - CHANCE * error).clip(0))
