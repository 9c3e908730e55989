from rlaif_core.report.text_plots import curve, win_rates


def test_a_win_rate_stands_at_its_place_on_the_axis():
    first, second, axis = win_rates([{"win_rate": 0.75, "ci_low": 0.7, "ci_high": 0.8}, {"win_rate": None}]).split("\n")
    assert first == "round 1  " + "." * 20 + "|" + "." * 7 + "==O==" + "." * 8 + "  0.75 (0.70 to 0.80)"
    assert second.endswith("no win rate") and axis.index("0.5") + 1 == first.index("|")


def test_a_curve_spans_its_own_range():
    assert curve([7, 3, 0]) == "7.000 █▄▁ 0.000"
    assert curve([1.0] * 1000) == f"1.000 {'▁' * 40} 1.000"
