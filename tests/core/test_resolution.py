import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlaif_core.resolution import summarize
from rlaif_core.verdicts import Verdict
from tests.core.scripted import Judged, always_slot_a, prefers_stars

JUNK = Verdict.junk("no JSON verdict", "Hmm")


def two_orders(x_first, y_first, replies=("x", "y"), **settings):
    return Judged({"q": replies}, lambda a, b: x_first if a == "x" else y_first, **settings)


@pytest.mark.parametrize(
    ("x_first", "y_first", "settings", "emitted"),
    [
        (("A", 0.8), ("B", 0.3), {}, ("x", "y", 1)),
        (("B", 0.8), ("A", 0.3), {}, ("y", "x", 1)),
        (("A", 0.8), ("B", 0.1), {}, ("x", "y", 1)),
        (("A", 0.8), ("B", 0.07), {}, ("x", "y", 0.07)),
        (("A", 0.4), ("B", 0.8), {"agreement_margin": 0.5}, ("x", "y", 0.4)),
        (("A", 0.8), ("B", 0.3), {"discard_disagreements": True}, ("x", "y", 1)),
        (("A", 0.8), ("A", 0.3), {}, ("x", "y", 0.25)),
        (("A", 0.3), ("A", 0.8), {}, ("y", "x", 0.25)),
        (("B", 0.02), ("B", 0.01), {}, ("y", "x", 0.25)),
    ],
)
def test_two_orders_give_a_winner_and_a_weight(x_first, y_first, settings, emitted):
    judged = two_orders(Verdict(*x_first), Verdict(*y_first), **settings)
    assert judged.emitted == [emitted]
    assert judged.pairs["provenance"].tolist() == ["rlaif_judge"]
    assert judged.pairs["discard_reason"].isna().all()


@pytest.mark.parametrize(
    ("x_first", "y_first", "settings", "outcome", "reason"),
    [
        (Verdict("A", 0.8), Verdict("B", 0), {}, "agreement", "zero margin"),
        (Verdict("A", 0.8), Verdict("tie", 0), {}, "tie", "tie"),
        (Verdict("tie", 0.9), Verdict("B", 0.8), {}, "tie", "tie"),
        (Verdict("tie", 0), Verdict("tie", 0), {}, "tie", "tie"),
        (Verdict("A", 0.8), JUNK, {}, "unreadable", "unreadable"),
        (JUNK, Verdict("tie", 0), {}, "unreadable", "unreadable"),
        (Verdict("A", 0.8), Verdict("A", 0.8), {}, "disagreement", "disagreement with equal margins"),
        (Verdict("A", 0.1 + 0.2), Verdict("A", 0.3), {}, "disagreement", "disagreement with equal margins"),
        (Verdict("A", 0.8), Verdict("A", 0.3), {"discard_disagreements": True}, "disagreement", "disagreement"),
    ],
)
def test_a_discarded_pair_stays_in_the_table_with_its_reason(x_first, y_first, settings, outcome, reason):
    judged = two_orders(x_first, y_first, **settings)
    assert judged.emitted == []
    assert judged.pairs[["outcome", "discard_reason", "weight"]].to_numpy().tolist() == [[outcome, reason, 0]]
    assert judged.pairs["provenance"].isna().all()


def test_position_swap_disagreement_is_downweighted_not_silently_trusted():
    trusted = two_orders(Verdict("A", 0.9), Verdict("B", 0.6))
    swayed = two_orders(Verdict("A", 0.9), Verdict("A", 0.6))
    assert trusted.emitted == [("x", "y", 1)]
    assert swayed.emitted == [("x", "y", 0.25)]
    summary = summarize(swayed.candidates, swayed.pairs)
    assert (summary["agreements"], summary["disagreements"]) == (0, 1)


verdicts = st.just(JUNK) | st.builds(
    Verdict, st.sampled_from(["A", "B", "tie"]), st.sampled_from([0, 0.1, 0.5]) | st.floats(0, 1)
)


@given(verdicts, verdicts, st.floats(0, 1), st.booleans())
def test_exchanging_the_two_candidates_never_changes_the_winner(x_first, y_first, threshold, discard):
    settings = {"agreement_margin": threshold, "discard_disagreements": discard}
    one, other = (two_orders(x_first, y_first, replies, **settings) for replies in (("x", "y"), ("y", "x")))
    assert one.emitted == other.emitted


def test_a_judge_that_always_picks_slot_a_gives_no_full_weight_pair():
    replies = {"q": ["a", "bb", "ccc", "dddd"]}
    assert Judged(replies, always_slot_a).emitted == []
    wavering = Judged(replies, lambda a, b: Verdict("A", len(a) / 4))
    assert wavering.preferences["weight"].tolist() == [0.25] * 6


def test_a_marked_reply_wins_from_either_slot():
    judged = Judged({"first": ["good*", "bad"], "second": ["bad", "good*"]})
    assert judged.emitted == [("good*", "bad", 1)] * 2


def test_max_per_prompt_keeps_agreed_pairs_first_and_then_larger_margins():
    script = {
        "xy": ("A", 0.9), "yx": ("A", 0.1),  # a disagreement, with the largest margin
        "xz": ("A", 0.3), "zx": ("B", 0.3),
        "yz": ("A", 0.6), "zy": ("B", 0.6),
    }  # fmt: skip

    def kept(limit):
        return Judged({"one": "xyz", "two": "zyx"}, lambda a, b: Verdict(*script[a + b]), max_per_prompt=limit)

    assert kept(1).emitted == [("y", "z", 1)] * 2
    assert kept(2).emitted == [("x", "z", 1)] * 2 + [("y", "z", 1)] * 2
    assert kept(2).pairs["discard_reason"].dropna().tolist() == ["max_per_prompt"] * 2
    assert len(kept(3).emitted) == 6


def test_max_pairs_keeps_the_best_training_pairs_and_leaves_heldout_ones():
    train = {"one": ["*", "a"], "two": ["***", "b"], "three": ["**", "c"]}
    judged = Judged(train, heldout={"four": ["****", "d"]}, max_pairs=2)
    assert judged.emitted == [("**", "c", 1), ("***", "b", 1)]
    assert judged.pairs["weight"].tolist() == [0, 1, 1, 1]
    assert judged.pairs["discard_reason"].dropna().tolist() == ["max_pairs"]


def test_the_summary_counts_each_outcome_of_the_training_split():
    def decide(a, b):
        if "junk" in (a, b):
            return JUNK
        return Verdict("A", len(a) / 10) if "swayed" in (a, b) else prefers_stars(a, b)

    train = {"1": ["****", "**", "a"], "2": ["a", "b"], "3": ["junk", "a"], "4": ["swayed", "a"], "5": ["a", "a"]}
    judged = Judged(train, decide, heldout={"6": ["*", "a"]})
    assert summarize(judged.candidates, judged.pairs) == {
        "prompts_processed": 5,
        "candidates_sampled": 11,
        "pairs_judged": 7,
        "pairs_emitted": 4,
        "pairs_discarded": 3,
        "agreements": 3,
        "disagreements": 1,
        "ties": 1,
        "unreadable": 1,
        "identical": 1,
        "mean_margin": pytest.approx((0.5 + 1 + 0.5 + 0.6) / 4),
    }


def test_no_emitted_pair_means_no_mean_margin():
    judged = Judged({"q": ["a", "b"]}, max_pairs=1, max_per_prompt=1)
    assert summarize(judged.candidates, judged.pairs)["mean_margin"] is None
