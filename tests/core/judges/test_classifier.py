import math
from types import SimpleNamespace

import pytest

from rlaif_core.errors import InputError
from rlaif_core.judges.classifier import judge_by_classifier
from rlaif_core.messages import as_messages
from rlaif_core.protocols import Case
from rlaif_core.settings import JudgeSettings
from tests.core.scripted import turns

NLI = ["contradiction", "ENTAILMENT", "neutral"]


def scores(labels, logits, principles=(), *, replies=("reply",), multi_label=False):
    model = SimpleNamespace(
        labels=labels,
        multi_label=multi_label,
        fits=lambda item: len(item[0]) <= 500,
        logits=lambda items: [logits(item) for item in items],
    )
    settings = JudgeSettings(model="m", mode="classifier", principles=list(principles))
    cases = [Case(as_messages("q"), (reply,)) for reply in replies]
    found = dict(judge_by_classifier(model, settings, cases))
    return [found[case] for case in cases]


def test_entailment_of_each_principle_is_scored_as_a_rubric():
    odds = {("good", "Kind."): 18, ("good", "Rude."): 2 / 9, ("bad", "Kind."): 2 / 9, ("bad", "Rude."): 3}
    principles = ["Kind.", {"text": "Rude.", "want": False}]
    found = scores(NLI, lambda item: [0, math.log(odds[item]), 0], principles, replies=["good", "bad"])
    assert [score.value for score in found] == pytest.approx([0.9, 0.2])  # sqrt(0.9 * 0.9) and sqrt(0.1 * 0.4)


@pytest.mark.parametrize(
    ("labels", "logits", "multi_label", "value"),
    [
        (["other", "Polite"], [math.log(2), math.log(3)], False, 0.6),
        (["other", "Polite"], [math.log(2), math.log(3)], True, 0.75),
        (["Polite"], [math.log(3)], False, 0.75),
    ],
)
def test_a_principle_may_name_a_label(labels, logits, multi_label, value):
    [score] = scores(labels, lambda item: logits, ["polite"], multi_label=multi_label)
    assert (score.value, score.scale) == (pytest.approx(value), "probability")


def test_a_reward_model_scores_the_conversation():
    rewards = {as_messages(turns(user="q", assistant=reply)): [r] for reply, r in (("good", 3.5), ("odd", math.nan))}
    good, odd = scores(["LABEL_0"], rewards.get, replies=["good", "odd"])
    assert (good.value, good.scale, odd.value) == (3.5, "reward", None)


def test_an_overlong_reply_is_counted():
    found = scores(NLI, lambda item: [0, 0, 0], ["Kind."], replies=["x" * 2000, "x"])
    assert [score.truncated for score in found] == [True, False]


@pytest.mark.parametrize(
    ("labels", "principles", "message"),
    [
        (["LABEL_0"], ["Kind."], "is a reward model"),
        (NLI, [], "needs principles: statements"),
        (["joy", "anger"], ["Kind."], "name one of its labels: joy, anger"),
    ],
)
def test_principles_that_the_classifier_cannot_use_are_refused(labels, principles, message):
    with pytest.raises(InputError, match=message):
        scores(labels, lambda item: [0] * len(labels), principles)
