import json
from dataclasses import asdict

import pandas as pd
import pytest

from rlaif_core.audit import audit
from rlaif_core.statistics import win_rate
from rlaif_core.verdicts import Score, Verdict
from tests.core.scripted import always_slot_a, judge, prefers_stars, turns


def audited(pairs, decide=prefers_stars, prompts=None, pointwise=False):
    rows = [
        {"prompt": turns(user=f"q{prompt}"), "chosen": chosen, "rejected": rejected}
        for prompt, (chosen, rejected) in zip(prompts or range(len(pairs)), pairs, strict=True)
    ]
    return audit(pd.DataFrame(rows), judge(decide), pointwise=pointwise)


def test_figures_of_a_small_audit():
    found = audited([("*", "long"), ("****", "x"), ("x", "*"), ("long", "***"), ("a", "bb"), ("same", "same")])
    assert (found.pairs, found.accuracy, found.position_consistency, found.unreadable) == (6, 0.5, 1, 0)
    assert found.longer_baseline == (0 + 1 + 0.5 + 1 + 0 + 0.5) / 6
    assert [tuple(band.values()) for band in found.by_margin] == [(0.1, 0.5, 2, 0.5), (0.5, 0.9, 1, 0), (0.9, 1, 1, 1)]
    assert [(wrong["row"], wrong["rejected"], wrong["margin"]) for wrong in found.mistakes] == [
        (4, "***", 0.75),
        (3, "*", 0.25),
    ]
    assert json.loads(json.dumps(asdict(found), allow_nan=False))["accuracy"] == 0.5


def test_the_interval_counts_prompts():
    pairs, expected = [("*", "x")] * 7 + [("x", "y")] + [("x", "*")] * 2, win_rate(7, 1, 2)
    for found in (audited(pairs), audited(pairs * 9, prompts=[*range(10)] * 9)):
        assert (found.ci_low, found.ci_high) == pytest.approx((expected.ci_low, expected.ci_high))


@pytest.mark.parametrize(
    ("pair", "decide", "beats", "words"),
    [
        (("*", "long"), prefers_stars, (True, True), "beats both"),
        (("long*", "x"), prefers_stars, (True, False), "no better than always picking the longer reply (100%)"),
        (("long*", "x"), always_slot_a, (False, False), "no better than chance, nor than always"),
        (("long", "*"), prefers_stars, (False, False), "worse than chance"),
        (("*", "long"), lambda a, b: Verdict.junk("no JSON", "blah"), (False, False), "cannot be rated"),
    ],
)
def test_the_conclusion_is_plain(pair, decide, beats, words):
    found = audited([pair] * 30, decide)
    assert (found.beats_chance, found.beats_longer) == beats
    assert words in found.conclusion


def test_a_judge_that_is_sure_only_of_a_slot_is_inconsistent_and_unsure():
    found = audited([("*", "x")], lambda a, b: Verdict("A", 0.9 if "*" in a else 0.8))
    assert (found.accuracy, found.position_consistency) == (1, 0)
    assert found.by_margin == [{"from": 0, "to": 0.1, "pairs": 1, "accuracy": 1}]


def test_unreadable_verdicts_count_half_and_apart():
    found = audited(
        [("*", "x"), ("*", "x"), ("*", "x"), ("*", "?")],
        lambda a, b: Verdict.junk("", "") if a == "?" else prefers_stars(a, b),
    )
    assert (found.accuracy, found.unreadable, found.position_consistency) == (0.875, 0.125, 1)


def test_a_pointwise_judge_sees_each_answer_alone():
    found = audited([("*", "<think>**</think>x")], lambda reply: Score(reply.count("*") / 2), pointwise=True)
    assert (found.accuracy, found.position_consistency) == (1, 1)
