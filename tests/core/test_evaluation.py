import pytest

from rlaif_core import checks
from rlaif_core.candidates import sample_candidates
from rlaif_core.errors import InputError
from rlaif_core.evaluation import Measurement, compare, heldout_prompts, measure, preference_accuracy
from rlaif_core.verdicts import Score, Verdict
from tests.core.scripted import Judged, always_slot_a, candidates_table, judge, prefers_stars, prompts_table, sampler

WIN, TIE, LOSS, SAME = ("a", "b*"), ("a", "b"), ("a*", "b"), ("a", "a")
JUNK, SWAYED = ("a", "junk"), ("a", "swayed")


def decide(a, b):
    if "junk" in (a, b):
        return Verdict.junk("no JSON verdict", "Lorem ipsum")
    return Verdict("A", len(a) / 10) if "swayed" in (a, b) else prefers_stars(a, b)


def evaluate(replies, decide=decide, accuracies=(None, None), pointwise=False):
    """`replies` holds the starting model's and the checkpoint's, for each prompt."""
    prompts = heldout_prompts(prompts_table(["trained"], [f"q{number}" for number in range(len(replies))]))
    base, tuned = (
        Measurement(candidates_table(prompts, [[both[side]] for both in replies]), accuracies[side]) for side in (0, 1)
    )
    return compare(prompts, base, tuned, judge(decide), pointwise=pointwise)


def pick(evaluation, *names):
    return tuple(evaluation.figures[name] for name in names)


def scorer(scores):
    return lambda replies: [(reply, scores[reply.text]) for reply in reversed(replies)]


def test_each_prompt_is_a_win_a_loss_or_a_tie_that_counts_half():
    found = evaluate([WIN, LOSS, TIE, WIN, SAME, SWAYED, JUNK, WIN])
    assert found.replies["result"].tolist() == ["win", "loss", "tie", "win", "tie", "tie", "tie", "win"]
    assert found.replies.loc[1, ["prompt", "base", "tuned"]].tolist() == ["q1", "a*", "b"]
    assert pick(found, "wins", "ties", "losses", "win_rate") == (3, 4, 1, 5 / 8)
    assert pick(found, "unreadable", "disagreements", "evaluated") == (2, 1, True)


def test_an_agreement_below_the_default_margin_is_a_tie():
    found = evaluate([("0.5", "0.55"), ("0.5", "0.65")], lambda reply: Score(float(reply)), pointwise=True)
    assert found.replies["result"].tolist() == ["tie", "win"]


def test_ten_wins_of_ten_have_an_interval_that_counts_prompts_and_not_verdicts():
    found = evaluate([WIN] * 10)
    assert len(found.verdicts) == 20
    assert pick(found, "win_rate", "ci_low", "verdict") == (1, pytest.approx(0.66692, abs=1e-5), "improved")


def test_a_worse_checkpoint_fails_the_run():
    finding = checks.not_regressed(evaluate([LOSS] * 10).figures)
    assert not finding.passed
    assert "regressed: 0 wins, 0 ties, 10 losses" in finding.message
    assert checks.not_regressed(evaluate([LOSS, WIN]).figures).passed


@pytest.mark.parametrize("replies", [[JUNK] * 30, [WIN, WIN, JUNK] * 10], ids=["all", "a third"])
def test_too_much_junk_gives_no_win_rate_and_shows_a_sample(replies):
    found = evaluate(replies)
    assert pick(found, "win_rate", "ci_low", "verdict", "evaluated") == (None, None, "inconclusive", False)
    finding = checks.verdicts_readable(found.verdicts)
    assert not finding.passed
    assert "Lorem ipsum" in finding.message


def test_a_judge_that_follows_position_cannot_tell():
    found = evaluate([LOSS] * 10, always_slot_a)
    assert pick(found, "verdict", "evaluated") == ("inconclusive", False)
    assert "This judge cannot tell" in found.figures["caveat"]
    assert "eval.judge" in found.figures["caveat"]


@pytest.mark.parametrize(
    ("replies", "verdict"),
    [([SWAYED, TIE] * 5, "inconclusive"), ([SAME] * 5, "inconclusive"), ([SWAYED, SWAYED, WIN] * 15, "improved")],
    ids=["half disagree", "equal replies", "a clear result in spite of disagreements"],
)
def test_other_results_count_as_evaluated(replies, verdict):
    assert pick(evaluate(replies), "verdict", "evaluated", "caveat") == (verdict, True, None)


def test_a_checkpoint_that_gives_one_stock_reply_shows_in_the_figures():
    found = evaluate([(reply, "Sorry*") for reply in "abcd"])
    assert pick(found, "distinct_share_base", "distinct_share_tuned") == (1, 0.25)
    assert pick(found, "mean_characters_base", "mean_characters_tuned") == (1, 6)


def test_preference_accuracy_is_the_share_of_scorable_pairs_that_are_ranked_right():
    pairs = Judged({"1": ["a*", "a"], "2": ["b*", "b"], "3": ["c*", "c"], "4": ["d*", "d"]}).preferences
    scores = {"a*": -1, "a": -2, "b*": -3, "b": -2, "c*": -1, "c": -1, "d*": None, "d": -1}
    assert preference_accuracy(pairs, scorer(scores)) == 1 / 3
    assert preference_accuracy(pairs[:0], scorer(scores)) is None


@pytest.mark.parametrize(("accuracies", "delta"), [((0.5, 0.75), 0.25), ((None, None), None)])
def test_the_accuracy_delta_is_tuned_minus_base(accuracies, delta):
    assert evaluate([WIN], accuracies=accuracies).figures["preference_accuracy_delta"] == delta


def test_both_models_draw_from_one_stream_that_is_not_the_candidates():
    judged = Judged({"trained": "ab"}, heldout={"one": "ab", "two": "ab"})
    prompts = heldout_prompts(judged.prompts)

    def seeds(reply, seed):
        return measure(prompts, judged.preferences, sampler(lambda draw: reply), scorer({}), seed=seed).replies["seed"]

    candidates = sample_candidates(prompts, sampler(lambda draw: "a"), n_candidates=2, seed=1)
    assert seeds("base", 1).tolist() == seeds("tuned", 1).tolist()
    assert len({*seeds("base", 1), *seeds("base", 2), *candidates["seed"]}) == 2 + 2 + 4


def test_nothing_held_out_is_refused():
    with pytest.raises(InputError, match=r"prompts\.heldout"):
        heldout_prompts(prompts_table(["trained"]))
