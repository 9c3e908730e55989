from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import multinomial

from rlaif_core.statistics import length_controlled, paired_interval, prompts_to_settle, win_rate


# With two wins and two losses added, half the width is 1.959964 * sqrt(squared deviations / (n - 1) / n).
@pytest.mark.parametrize(
    ("counts", "rate", "low", "high", "verdict"),
    [
        ((10, 0, 0), 1, 0.66692, 1, "improved"),  # n = 14, mean 6/7, squared deviations 12/7
        ((0, 0, 10), 0, 0, 0.33308, "regressed"),
        ((0, 12, 0), 0.5, 0.37348, 0.62652, "inconclusive"),  # n = 16, mean 1/2, squared deviations 1
        ((8, 4, 4), 0.625, 0.40400, 0.79600, "inconclusive"),  # n = 20, mean 3/5, squared deviations 3.8
        ((3, 0, 0), 1, 0.35281, 1, "inconclusive"),  # n = 7, mean 5/7, squared deviations 10/7
    ],
)
def test_the_interval_matches_values_derived_by_hand(counts, rate, low, high, verdict):
    found = win_rate(*counts)
    assert (found.win_rate, found.ci_low, found.ci_high) == pytest.approx((rate, low, high), abs=1e-5)
    assert found.verdict == verdict


@given(st.tuples(*[st.integers(0, 200)] * 3).filter(any))
def test_the_interval_has_width_holds_the_rate_and_mirrors_when_the_models_swap(counts):
    found, mirrored = win_rate(*counts), win_rate(*reversed(counts))
    assert 0 <= found.ci_low <= found.win_rate <= found.ci_high <= 1
    assert found.ci_low < found.ci_high
    assert found.ci_low == pytest.approx(1 - mirrored.ci_high)
    assert (found.verdict == "improved") == (mirrored.verdict == "regressed")


cached_win_rate = cache(win_rate)


def chances(n, rate, ties):
    """Every result of n prompts that is not vanishingly rare, with its exact probability."""
    counts = np.array([(wins, n - wins - losses, losses) for wins in range(n + 1) for losses in range(n + 1 - wins)])
    found = multinomial.pmf(counts, n, np.array([rate - ties / 2, ties, 1 - rate - ties / 2]).clip(0))
    return [
        (cached_win_rate(*row), p) for row, p in zip(counts[found > 1e-6].tolist(), found[found > 1e-6], strict=True)
    ]


@pytest.mark.parametrize("n", [20, 22, 36, 64, 150, 500])
def test_the_interval_covers_the_true_rate_and_equal_models_are_rarely_called_improved(n):
    for ties in (0, 0.125, 0.25, 0.5, 0.75, 0.9375, 1):
        assert sum(p for found, p in chances(n, 0.5, ties) if found.verdict == "improved") <= 0.04
        for rate in 0.5 + np.linspace(0, 1 - ties, 9 if n < 100 else 3) / 2:
            assert sum(p for found, p in chances(n, rate, ties) if found.ci_low <= rate <= found.ci_high) >= 0.92


@pytest.mark.parametrize("counts", [(12, 0, 8), (8, 4, 4), (1, 7, 0), (2, 30, 6)])
def test_the_prompts_that_would_settle_a_result_do_so_about_four_times_in_five(counts):
    results = chances(prompts_to_settle(*counts), win_rate(*counts).win_rate, counts[1] / sum(counts))
    assert 0.75 < sum(p for found, p in results if found.verdict != "inconclusive") < 0.9


@given(st.tuples(*[st.integers(0, 40)] * 3).filter(any))
def test_settling_takes_more_prompts_than_there_were_and_a_level_result_has_no_number(counts):
    if counts[0] == counts[2]:
        assert prompts_to_settle(*counts) is None
    elif win_rate(*counts).verdict == "inconclusive":
        assert prompts_to_settle(*counts) > sum(counts)


def test_no_change_in_accuracy_still_has_an_interval():
    # Eight 0s, a 1 and a -1: 2.262157 * sqrt(2 / 9 / 10).
    assert paired_interval([[0]] * 8) == pytest.approx((-0.337222, 0.337222), abs=1e-6)


@given(st.lists(st.lists(st.integers(-1, 1), min_size=1, max_size=6), min_size=1, max_size=30))
def test_the_paired_interval_holds_the_mean_over_pairs(changes):
    low, high = paired_interval(changes)
    assert -1 <= low <= np.concatenate(changes).mean() <= high <= 1


@pytest.mark.parametrize("n", [20, 200])
@pytest.mark.parametrize(("gain", "loss"), [(0.05, 0), (0.2, 0.1), (0.3, 0.3)])
def test_the_paired_interval_covers_the_true_change_when_a_prompts_pairs_move_together(n, gain, loss):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(500):
        moves = rng.choice([1, -1, 0], n, p=[gain, loss, 1 - gain - loss]).tolist()
        low, high = paired_interval([[move] * size for move, size in zip(moves, rng.integers(1, 7, n), strict=True)])
        covered += low <= gain - loss <= high
    assert covered / 500 >= 0.92


def simulate(chance_of_win, n, growth):
    """The raw and the length-controlled rates of 100 evaluations, leaving out nulls."""
    rng, rates = np.random.default_rng(0), []
    for _ in range(100):
        base, tuned = (rng.lognormal(np.log(200 * factor), 0.4, n).round() for factor in (1, growth))
        scores = (rng.random(n) < chance_of_win(base, tuned)).astype(float)
        if (controlled := length_controlled(scores, base, tuned).win_rate) is not None:
            rates.append((scores.mean(), controlled))
    return np.array(rates).T


@pytest.mark.parametrize("n", [20, 64, 500])
def test_a_judge_that_always_picks_the_longer_reply_gives_a_half(n):
    raw, controlled = simulate(lambda base, tuned: tuned > base, n, growth=1.6)
    assert raw.mean() > 0.68
    assert controlled == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    "chance", [lambda base, tuned: expit((tuned - base) / 40), lambda base, tuned: expit(3 * np.log(tuned / base))]
)
def test_a_judge_that_leans_to_length_and_nothing_else_gives_about_a_half(chance):
    raw, controlled = simulate(chance, 500, growth=1.6)
    assert raw.min() > 0.65
    assert controlled.mean() == pytest.approx(0.5, abs=0.015)
    assert controlled == pytest.approx(0.5, abs=0.09)


@pytest.mark.parametrize(("n", "growth"), [(20, 1), (64, 1.2), (200, 1.2), (500, 1.6)])
def test_a_judge_that_is_blind_to_length_keeps_its_rate(n, growth):
    raw, controlled = simulate(lambda base, tuned: 0.7, n, growth)
    assert len(raw) >= 95
    assert np.mean(abs(raw - controlled) <= 0.05) >= 0.95


def test_equal_lengths_need_no_control_and_equal_replies_do_not_pass_for_an_effect_of_length():
    assert length_controlled([1, 1, 0, 0.5], [7] * 4, [7] * 4).win_rate == 0.625
    assert length_controlled([1] * 20 + [0.5] * 20, [7] * 40, [9] * 15 + [5] * 5 + [7] * 20).win_rate == 0.75


@pytest.mark.parametrize(("longer", "shorter", "needed"), [(30, 0, 5), (4, 30, 5), (191, 9, 20)])
def test_lengths_that_barely_overlap_give_null_with_the_reason(longer, shorter, needed):
    found = length_controlled([1] * (longer + shorter), [7] * (longer + shorter), [9] * longer + [5] * shorter)
    assert found.win_rate is None
    assert f"longer one on {longer} prompts" in found.reason
    assert f"at least {needed} of each" in found.reason
