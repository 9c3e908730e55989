import pytest

from rlaif_core import checks
from rlaif_core.candidates import sample_candidates
from rlaif_core.errors import InputError
from rlaif_core.evaluation import compare, heldout_prompts, measure
from rlaif_core.figures import FIGURES
from rlaif_core.verdicts import Score
from tests.core.evaluated import JUNK, LOSS, SAME, SWAYED, TIE, WIN, evaluate
from tests.core.scripted import Judged, always_slot_a, judge, prefers_stars, prompts_table, sampler


def pick(evaluation, *names):
    return tuple(evaluation.figures[name] for name in names)


def scorer(scores):
    return lambda replies: [(reply, scores.get(reply.text)) for reply in reversed(replies)]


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
    assert pick(found, "length_controlled_win_rate", "prompts_to_settle") == (None, None)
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


def measured(judged, before, after, drift=True):
    """The starting model always says "old" and the checkpoint "new". `before` and `after` hold their scores."""
    prompts, pairs = heldout_prompts(judged.prompts), judged.preferences
    tuned = measure(prompts, pairs, sampler(lambda draw: "new"), scorer(after), seed=1)
    base = measure(prompts, pairs, sampler(lambda draw: "old"), scorer(before), seed=1, tuned=tuned if drift else None)
    return compare(prompts, base, tuned, judge(prefers_stars), pointwise=False)


ACCURACY = [f"preference_accuracy_{part}" for part in ("base", "tuned", "delta", "delta_low", "delta_high")]


def test_preference_accuracy_is_the_share_of_scorable_pairs_that_are_ranked_right():
    judged = Judged({name: [f"{name}*", name] for name in "abcd"}, heldout={"h": "xy"})
    before = {"a*": -1, "a": -2, "b*": -3, "b": -2, "c*": -1, "c": -1, "d*": None, "d": -1}
    found = measured(judged, before, before | {"b*": -1, "d*": 0})
    assert pick(found, *ACCURACY[:3]) == pytest.approx((1 / 3, 2 / 3, 1 / 3))
    assert pick(measured(judged, {}, {}), *ACCURACY) == (None,) * 5


def test_more_pairs_of_the_same_prompts_do_not_narrow_the_accuracy_interval():
    def interval(candidates):
        judged = Judged({f"q{n}": ["*" * stars for stars in range(candidates)] for n in range(8)}, heldout={"h": "xy"})
        before, after = ({"*" * stars: sign * stars for stars in range(candidates)} for sign in (-1, 1))
        return pick(measured(judged, before, after), *ACCURACY[3:])

    # Nine 1s and a -1: mean 0.8, standard error 0.2, and t = 2.262157 at 9 degrees of freedom.
    assert interval(2) == interval(4) == pytest.approx((0.347569, 1), abs=1e-6)


def test_drift_is_on_the_checkpoints_replies_and_null_unless_both_models_scored_them():
    judged = Judged({"q": "ab"}, heldout={"h": "xy"})
    before, after = {"old": -1, "new": -3}, {"old": -9, "new": -0.5}
    assert pick(measured(judged, before, after), "drift", "signs_moved") == (2.5, ["drift"])
    assert pick(measured(judged, before, before), "drift", "signs_moved") == (0, [])
    assert measured(judged, before, after, drift=False).figures["drift"] is None
    assert measured(judged, {}, after).figures["drift"] is None


def test_every_figure_that_can_be_required_is_a_plain_number_or_null():
    figures = evaluate([WIN, LOSS, TIE]).figures
    numbers = {name for name, value in figures.items() if value is None or type(value) in (int, float)}
    assert set(FIGURES) == numbers - {"caveat", "prompts_to_settle"}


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
