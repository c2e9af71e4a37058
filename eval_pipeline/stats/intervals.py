"""Intervals for the mean of per-case differences, which lie between -1 and 1.

The cases are the last axis, so a simulation can pass many samples at once.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import special  # scipy.stats has the same functions, and takes four times as long to import.

from eval_pipeline.stats.summaries import TIE

Array = NDArray[np.float64]

_ENOUGH_DISAGREEMENTS = 5
_FEW_CASES = 10
_HALVINGS = 24


def pass_or_fail(differences: Array) -> NDArray[np.bool_]:
    return np.asarray(((differences == 0) | (np.abs(differences) == 1)).all(axis=-1))


def difference_interval(differences: Array, confidence: float = 0.95, *, deciding: bool = False) -> tuple[Array, Array]:
    """Student's interval, widened to the score interval where the sample's variance cannot be trusted.

    A sample that happens to miss a rare, large loss has both too high a mean and too small a variance. Under ten
    graded cases, allowing for that leaves an interval that says nothing, so it is done only when `deciding`.
    """
    cases, mean = differences.shape[-1], differences.mean(axis=-1)
    binary, constant = pass_or_fail(differences), np.ptp(differences, axis=-1) < TIE
    # One imagined win and one imagined loss: Bonett and Price's adjustment.
    size = cases + 2 * (binary | constant)
    centre = mean * cases / size
    squares = (differences**2).sum(axis=-1) + size - cases - size * centre**2
    spread = special.stdtrit(size - 1, (1 + confidence) / 2) * np.sqrt(np.maximum(squares, 0) / (size - 1) / size)
    low, high = np.array(centre - spread), np.array(centre + spread)

    rarer = np.minimum((differences > 0).sum(axis=-1), (differences < 0).sum(axis=-1))
    doubtful = np.where(binary, rarer < _ENOUGH_DISAGREEMENTS, constant | deciding | (cases >= _FEW_CASES))
    if doubtful.any():
        z = special.ndtri((1 + confidence) / 2)
        low[doubtful] = np.minimum(low[doubtful], _score_bound(differences[doubtful], z))
        high[doubtful] = np.maximum(high[doubtful], -_score_bound(-differences[doubtful], z))
    return np.clip(low, -1, mean), np.clip(high, mean, 1)


def _score_bound(samples: Array, z: float) -> Array:
    """The lowest mean that is within z standard errors of the sample's, by the variance that it would imply.

    That variance belongs to the likeliest distribution on [-1, 1] with the mean in question, which weighs a case by
    1 / (1 + tilt * (difference - mean)) and puts any weight that is left on -1. The squared score statistic is then
    cases * tilt * (sample mean - mean). With pass-or-fail scores this is Tango's interval.
    """
    cases, observed = samples.shape[-1], samples.mean(axis=-1, keepdims=True)
    # At any higher mean, a tilt large enough to reject it would give -1 a negative weight.
    low, high = np.full_like(observed, -1), observed - (observed + 1) * z**2 / (cases + z**2)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        tilt, gaps = z**2 / (cases * np.maximum(observed - middle, TIE)), samples - middle
        rejected = (gaps / np.maximum(1 + tilt * gaps, TIE)).sum(axis=-1, keepdims=True) > 0
        low, high = np.where(rejected, middle, low), np.where(rejected, high, middle)
    return np.asarray(low[:, 0])
