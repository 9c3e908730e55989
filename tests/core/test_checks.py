import pandas as pd
import pytest

from rlaif_core import checks
from rlaif_core.verdicts import Verdict
from tests.core.scripted import Judged, always_slot_a, completion, prefers_stars, turns


def numbered(replies):
    return {f"q{number}": texts for number, texts in enumerate(replies)}


def assert_fails(finding, seen, remedy):
    assert not finding.passed
    assert seen in finding.message
    assert remedy in finding.message


def test_a_heldout_prompt_in_training_is_found_by_its_text():
    preferences = Judged({"Where is it?": ["*", "a"]}, system="Be kind.").preferences
    assert checks.heldout_not_trained_on(preferences, pd.Series([turns(user="Who is it?")])).passed
    leak = checks.heldout_not_trained_on(preferences, pd.Series([turns(user="where  is it?")]))
    assert_fails(leak, "1 held-out prompts", "Remove them")


def test_a_training_pair_must_be_emitted():
    assert checks.pairs_emitted(Judged({"q": ["*", "a"]}).pairs).passed
    none = Judged({"q": ["a", "a", "b"]}, heldout={"h": ["*", "a"]})
    assert_fails(
        checks.pairs_emitted(none.pairs),
        "0 of 3 pairs were emitted (discarded as tie: 2, identical: 1)",
        "sampling.temperature",
    )


def test_over_a_fifth_of_the_verdicts_asked_for_may_not_be_unreadable():
    def finding(readable):
        replies = numbered(["ab"] * readable + ["a?"] + ["aa"] * 5)
        judged = Judged(replies, lambda a, b: Verdict.junk("why", "Lorem") if "?" in a + b else prefers_stars(a, b))
        return checks.verdicts_readable(judged.verdicts)

    assert finding(4).passed
    assert_fails(finding(3), "2 of 8 verdicts are unreadable. One of them (why): 'Lorem'", "judge.mode")


def test_a_judge_that_favours_a_slot_is_flagged_given_enough_verdicts():
    replies = numbered([["*", "a"]] * 5)
    assert checks.position_bias(Judged(replies).verdicts).passed
    assert checks.position_bias(Judged({"q": "ab"}, always_slot_a).verdicts).passed
    assert_fails(checks.position_bias(Judged(replies, always_slot_a).verdicts), "slot A in 10 of 10", "rubric")
    assert_fails(checks.position_bias(Judged(replies, lambda a, b: Verdict("B", 1)).verdicts), "slot B", "rubric")


def test_a_pull_to_the_longer_reply_is_flagged_given_enough_pairs():
    def finding(longer, shorter):
        replies = [["long*", "a"]] * longer + [["*", "long"]] * shorter + [["a*", "ab"]]
        return checks.length_bias(Judged(numbered(replies)).preferences)

    assert finding(9, 3).passed
    assert finding(9, 0).passed
    assert_fails(finding(10, 2), "won 10 of 12", "brevity")


def test_few_distinct_candidates_are_flagged_within_each_prompt():
    assert checks.distinct_candidates(Judged(numbered(["abcc"] * 2)).candidates).passed
    assert_fails(checks.distinct_candidates(Judged({"q": "aabb"}).candidates), "2 of 4", "sampling.temperature")


def test_many_cut_off_replies_or_any_overlong_prompt_are_flagged():
    def finding(*reasons):
        return checks.replies_finished(Judged({"q": [completion("a", reason) for reason in reasons]}).candidates)

    assert finding("stop", "length").passed
    assert_fails(finding("stop", "length", "length"), "2 of 3", "sampling.max_new_tokens")
    assert_fails(finding("stop", "stop", "prompt_too_long"), "1 are empty", "Shorten those prompts")


FIGURES = {"evaluated": True, "win_rate": 0.6, "length_growth": 110 / 100 - 1, "losses": 3, "drift": None}


def test_requirements_are_met_on_their_bounds():
    require = {"win_rate": {"min": 0.6, "max": None}, "length_growth": {"min": 0, "max": 0.1}}
    assert checks.requirements_met(FIGURES, require) == checks.Finding(True, "2 of 2 requirements are met.")
    assert checks.requirements_met(FIGURES, {}).passed


@pytest.mark.parametrize(
    ("require", "words"),
    [
        ({"win_rate": {"min": 0.65}}, "win_rate is 0.6, below the minimum of 0.65"),
        ({"losses": {"max": 0}}, "losses is 3, above the maximum of 0"),
        ({"drift": {"max": 1}}, "drift could not be measured"),
    ],
)
def test_a_figure_that_is_out_of_bounds_or_null_fails_its_requirement(require, words):
    assert_fails(checks.requirements_met(FIGURES, require | {"length_growth": {"max": 1}}), "1 of 2", words)


def test_an_unevaluated_checkpoint_meets_no_requirement():
    figures = {"win_rate": 0.5, "evaluated": False, "caveat": "This judge cannot tell."}
    assert_fails(checks.requirements_met(figures, {"win_rate": {"min": 0.5}}), "unevaluated", "cannot tell")
    assert checks.requirements_met(figures, {}).passed
