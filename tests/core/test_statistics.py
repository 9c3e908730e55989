import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlaif_core.statistics import win_rate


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
