import pytest

from rlaif_core.conclusions import headline, remarks
from rlaif_core.verdicts import Verdict
from tests.core.evaluated import JUNK, LOSS, TIE, WIN, evaluate


def said(*arguments, **options):
    return " ".join(remarks(evaluate(*arguments, **options).figures))


@pytest.mark.parametrize(
    ("replies", "opening", "ending"),
    [
        ([WIN] * 10, "The checkpoint is better", "10 held-out prompts is 1.00 (95% interval 0.67 to 1.00)."),
        ([LOSS] * 10, "The checkpoint is worse", "is 0.00 (95% interval 0.00 to 0.33)."),
        ([TIE] * 12, "The evaluation cannot tell", "is 0.50 (95% interval 0.37 to 0.63)."),
        ([JUNK] * 10, "Too many", "unevaluated."),
    ],
)
def test_the_headline_gives_the_verdict_and_its_evidence(replies, opening, ending):
    sentence = headline(evaluate(replies).figures)
    assert sentence.startswith(opening)
    assert sentence.endswith(ending)


def test_only_an_inconclusive_result_says_what_would_settle_it():
    # lead 0.1, variance 0.24, z = 2.8016: 0.1 n = z sqrt(0.24 n + 1) at n = 192.4, which rounds up to 200.
    assert "about 200 held-out prompts" in said([WIN] * 12 + [LOSS] * 8)
    assert "Wins do not outnumber losses" in said([WIN, LOSS]) and "would settle" not in said([WIN, LOSS, LOSS])
    assert said([LOSS] * 10) == "Replies shrank from 2 to 1 characters on average."


def test_a_win_by_length_alone_is_said_to_vanish_and_a_real_one_is_not():
    replies = [("aaa", "bbbb*")] * 32 + [("aaa", "b*")] * 8
    by_length = said(replies, lambda a, b: Verdict("A" if len(a) > len(b) else "B", 1))
    assert "The win vanishes under length control: at equal lengths the win rate would be 0.50, not 0.80." in by_length
    assert "length" not in said(replies)


def test_a_win_that_cannot_be_controlled_for_length_says_so():
    assert "The win may be down to length alone. The checkpoint's reply is the longer one on 10" in said([WIN] * 10)


def test_a_judge_that_was_trained_against_is_named():
    assert "trained against" in said([WIN], trained_against=True)
    assert "trained against" not in said([WIN])


def test_drift_is_named_with_its_remedy():
    figures = evaluate([LOSS] * 10).figures | {"drift": 0.8, "signs_moved": ["drift"]}
    [sentence] = remarks(figures)
    assert "0.80 nats per token" in sentence
    assert "train.beta" in sentence
