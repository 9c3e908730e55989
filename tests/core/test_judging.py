from itertools import permutations

import pytest

from rlaif_core.verdicts import Score
from tests.core.scripted import Judged, prefers_stars


def shown_to_the_judge(replies):
    shown = []
    judged = Judged({"q": replies}, lambda a, b: shown.append((a, b)) or prefers_stars(a, b))
    return sorted(shown), judged.verdicts


def test_every_pair_is_judged_in_both_orders():
    shown, verdicts = shown_to_the_judge("wxyz")
    assert shown == list(permutations("wxyz", 2))
    assert verdicts["pair_id"].value_counts().tolist() == [2] * 6


def test_equal_text_costs_no_call_and_is_counted():
    shown, verdicts = shown_to_the_judge("xxy")
    assert shown == [("x", "y"), ("y", "x")]
    assert (len(verdicts), verdicts["identical"].sum(), verdicts["unreadable"].sum()) == (6, 2, 0)


def test_the_judge_sees_only_the_answer():
    assert shown_to_the_judge(["<think>plan</think> x", "y"])[0] == [("x", "y"), ("y", "x")]


def test_a_pair_id_follows_the_text():
    one, same, other = (Judged({"q": replies}).pairs["pair_id"].item() for replies in ("xy", "xy", "xz"))
    assert one == same != other


def test_a_pointwise_judge_scores_each_reply_once_and_its_orders_agree():
    scores, asked = {"x": 0.9, "y": 0.5, "z": 0.45}, []
    judged = Judged({"q": "xyz"}, lambda reply: asked.append(reply) or Score(scores[reply]), pointwise=True)
    assert sorted(asked) == ["x", "y", "z"]
    assert judged.emitted == [("x", "y", 1), ("x", "z", 1), ("y", "z", pytest.approx(0.05))]


def test_one_shortened_reply_marks_both_orders():
    judged = Judged({"q": "xyz"}, lambda reply: Score(0.5, truncated=reply == "x"), pointwise=True)
    assert judged.verdicts["truncated"].sum() == 4
