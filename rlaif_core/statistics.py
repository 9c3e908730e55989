"""The evaluation's estimates, and what may be concluded from them. The unit of evidence is always the prompt."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import ndtri, stdtrit

Conclusion = Literal["improved", "regressed", "inconclusive"]

MIN_OVERLAP, MIN_OVERLAP_SHARE = 5, 0.1  # the prompts on which each model must be the longer one
_LENGTH_SCALES = (1e-6, 0.03, 0.1, 0.3, 1.0)  # from a judge that any extra character sways to a linear one


@dataclass(frozen=True)
class WinRate:
    win_rate: float
    ci_low: float
    ci_high: float
    verdict: Conclusion


def _scores(wins: int, ties: int, losses: int) -> np.ndarray:
    return np.repeat([1.0, 0.5, 0.0], [wins, ties, losses])


def win_rate(wins: int, ties: int, losses: int) -> WinRate:
    """Counts are of prompts. The 95% interval adds two wins and two losses, so a clean sweep still has width."""
    padded = _scores(wins + 2, ties, losses + 2)
    centre, half_width = float(padded.mean()), float(ndtri(0.975) * padded.std(ddof=1) / len(padded) ** 0.5)
    low, high = max(centre - half_width, 0.0), min(centre + half_width, 1.0)
    verdict: Conclusion = "improved" if low > 0.5 else "regressed" if high < 0.5 else "inconclusive"
    return WinRate(float(_scores(wins, ties, losses).mean()), low, high, verdict)


def prompts_to_settle(wins: int, ties: int, losses: int) -> int | None:
    """How many prompts in all would, four times in five, give a verdict if these shares are the true ones.

    Solves n * lead = z * sqrt(n * variance + 1), where the 1 comes from the interval's four added prompts.
    """
    if wins == losses:
        return None
    scores, z = _scores(wins, ties, losses), ndtri(0.975) + ndtri(0.8)
    ratio = (z / (scores.mean() - 0.5)) ** 2
    half = ratio * scores.var() / 2
    needed: int = math.ceil(half + math.sqrt(half**2 + ratio))
    step: int = 10 ** max(len(str(needed)) - 2, 0)  # two digits, as it is only a guide
    return math.ceil(needed / step) * step


def mean_interval(scores: Sequence[Sequence[float]]) -> tuple[float, float]:
    """The 95% interval of the mean of scores from 0 to 1, given as one list for each prompt.

    Two prompts of average size that are all right and two that are all wrong are added. With one score for each
    prompt, this is the win rate's interval.
    """
    centre, error, _ = _padded_mean(scores, added=(1, 0, 1, 0))
    half_width = float(ndtri(0.975)) * error
    return max(centre - half_width, 0.0), min(centre + half_width, 1.0)


def paired_interval(changes: Sequence[Sequence[float]]) -> tuple[float, float]:
    """The 95% interval of the mean of changes from -1 to 1, given as one list for each prompt.

    A prompt's changes are not independent, so the variance is between prompts. One prompt of average size is added
    at each extreme, so that no change at all still has width.
    """
    centre, error, prompts = _padded_mean(changes, added=(1, -1))
    half_width = float(stdtrit(prompts - 1, 0.975)) * error
    return max(centre - half_width, -1.0), min(centre + half_width, 1.0)


def _padded_mean(values: Sequence[Sequence[float]], added: Sequence[float]) -> tuple[float, float, int]:
    """The mean, its standard error by prompt, and the prompts' number, with one of average size at each added value."""
    size = np.mean([len(prompt) for prompt in values])
    sums = np.array([*map(sum, values), *(size * value for value in added)])
    sizes = np.array([*map(len, values), *[size] * len(added)])
    centre = sums.sum() / sizes.sum()
    return float(centre), float((sums - centre * sizes).std(ddof=1) / size / len(sums) ** 0.5), len(sums)


def beyond_chance(changes: Sequence[float]) -> bool:
    """Whether a paired t-test at 5% tells the mean of one change for each prompt from 0."""
    n = len(changes)
    return n > 1 and bool(abs(np.mean(changes)) > stdtrit(n - 1, 0.975) * np.std(changes, ddof=1) / n**0.5)


@dataclass(frozen=True)
class LengthControl:
    win_rate: float | None
    reason: str | None = None  # why there is none


def length_controlled(scores: Sequence[float], base: Sequence[int], tuned: Sequence[int]) -> LengthControl:
    """The win rate had each prompt's two replies been equally long. `base` and `tuned` are their lengths.

    Fits score = quality + slope * tanh(relative difference in length / scale), and takes the second term away. Unlike
    AlpacaEval's logistic fit, least squares has an answer when length decides every prompt. Prompts with equal
    lengths, which are mostly equal replies, say nothing about the slope and keep their score.
    """
    score, difference, total = np.array(scores), np.subtract(tuned, base), np.add(tuned, base)
    unequal, longer, shorter = difference != 0, int((difference > 0).sum()), int((difference < 0).sum())
    if not unequal.any():
        return LengthControl(float(score.mean()))
    needed = max(MIN_OVERLAP, math.ceil(MIN_OVERLAP_SHARE * (longer + shorter)))
    if min(longer, shorter) < needed:
        return LengthControl(
            None,
            f"The checkpoint's reply is the longer one on {longer} prompts and the shorter one on {shorter}, "
            f"and telling length from quality takes at least {needed} of each.",
        )
    relative = difference[unequal] / total[unequal]
    _, effect = min(_length_effect(np.tanh(relative / scale), score[unequal]) for scale in _LENGTH_SCALES)
    return LengthControl(float(np.clip(score.mean() - effect * unequal.mean(), 0, 1)))


def _length_effect(length: np.ndarray, score: np.ndarray) -> tuple[float, float]:
    """A line's squared error, and how much of the mean score it puts down to length.

    The slope is shrunk by 1 - 1/t^2, so that one that chance explains moves nothing and a clear one counts in full.
    """
    x, y = length - length.mean(), score - score.mean()
    slope = x @ y / (x @ x)
    error, explained = ((y - slope * x) ** 2).sum(), slope * (x @ y)
    noise = error / (len(x) - 2)
    shrunk = slope * (1 - noise / explained) if explained > noise else 0.0
    return float(error), float(shrunk * length.mean())
