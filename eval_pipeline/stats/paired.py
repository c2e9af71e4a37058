"""Two engines on the same cases."""

from collections.abc import Mapping
from dataclasses import dataclass

from eval_pipeline.stats.summaries import Interval

TIE = 1e-9


@dataclass(frozen=True)
class Paired:
    """The candidate's score less the baseline's, over the cases that both have."""

    cases: int
    difference: float
    interval: Interval
    p_value: float
    """Two-sided."""
    wins: int
    losses: int


def compare(baseline: Mapping[str, float], candidate: Mapping[str, float], confidence: float = 0.95) -> Paired | None:
    """Takes each case's mean score, so that repeats never count as cases. None when no case is shared.

    With pass-or-fail scores the test is McNemar's exact one. Otherwise it is the paired t-test.
    """
    import numpy as np
    from scipy import special  # scipy.stats has the same functions, and takes four times as long to import.

    differences = np.array([candidate[case] - score for case, score in baseline.items() if case in candidate])
    if not (cases := len(differences)):
        return None
    wins, losses = int((differences > TIE).sum()), int((differences < -TIE).sum())
    difference = float(differences.mean()) if abs(differences.mean()) > TIE else 0.0
    sample = differences
    if np.isin(differences, (-1, 0, 1)).all() or np.ptp(differences) < TIE:
        p_value = min(1.0, 2 * special.bdtr(min(wins, losses), wins + losses, 0.5)) if wins + losses else 1.0
        # With few disagreements the sample's variance is far too small, or zero. One imagined win and one imagined
        # loss mend that (Bonett and Price's adjustment).
        sample = np.append(differences, (-1, 1))
    error = sample.std(ddof=1) / np.sqrt(len(sample))
    if sample is differences:
        p_value = 2 * special.stdtr(cases - 1, -abs(difference) / error)
    spread = special.stdtrit(len(sample) - 1, (1 + confidence) / 2) * error
    low, high = float(sample.mean() - spread), float(sample.mean() + spread)
    interval = max(-1.0, min(low, difference)), min(1.0, max(high, difference))
    return Paired(cases, difference, interval, float(p_value), wins, losses)
