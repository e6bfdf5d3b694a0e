"""How many of a run's candidates are false."""

import numpy as np

from hishells_tui.detect.arrays import Array

SURE = 0.9  # next to no false candidate scores this


def expected_false(scores: Array, injected_scores: Array, thresholds: Array) -> Array:
    """At or above each threshold: the mean of two estimates, which fail in different ways.

    One takes each score as the chance of a shell. It is steady, but blind to mimics that the model never met.
    The other needs no such faith: the sure candidates say how many shells there are, the injections say how many
    fainter ones must come with them on this sky, and whatever else was found is false.
    """
    above, doubtful = scores >= thresholds[:, None], scores < SURE
    by_scores = above @ (1 - scores)
    fainter = ((injected_scores >= thresholds[:, None]) & (injected_scores < SURE)).sum(1)
    real = (~doubtful).sum() * fainter / ((injected_scores >= SURE).sum() + 1)
    by_injections = ((above & doubtful).sum(1) - real).clip(0)
    return np.minimum.accumulate((by_scores + by_injections) / 2)
