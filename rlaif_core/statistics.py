"""The win rate, its interval, and what may be concluded from it."""

from dataclasses import dataclass
from statistics import NormalDist, fmean, stdev
from typing import Literal

Conclusion = Literal["improved", "regressed", "inconclusive"]


@dataclass(frozen=True)
class WinRate:
    win_rate: float
    ci_low: float
    ci_high: float
    verdict: Conclusion


def win_rate(wins: int, ties: int, losses: int) -> WinRate:
    """Counts are of prompts. The 95% interval adds two wins and two losses, so a clean sweep still has width."""
    scores = [1.0] * wins + [0.5] * ties + [0.0] * losses
    padded = [*scores, 1.0, 1.0, 0.0, 0.0]
    centre, half_width = fmean(padded), NormalDist().inv_cdf(0.975) * stdev(padded) / len(padded) ** 0.5
    low, high = max(centre - half_width, 0.0), min(centre + half_width, 1.0)
    return WinRate(fmean(scores), low, high, "improved" if low > 0.5 else "regressed" if high < 0.5 else "inconclusive")
