import pytest

from rlaif_core.judges.rubric import judge_by_rubric
from rlaif_core.messages import as_messages
from rlaif_core.protocols import Case
from rlaif_core.settings import JudgeSettings
from tests.core.scripted import Generator

PRINCIPLES = ["Kind?", {"text": "Rude?", "want": False}]


def test_each_reply_is_scored_on_its_own_answers():
    answers = {
        "good Kind?": (0.45, 0.05), "good Rude?": (0.1, 0.9),
        "bad Kind?": (0.1, 0.9), "bad Rude?": (0.3, 0.2),
        "odd Kind?": (0.5, 0.5), "odd Rude?": (0.0001, 0.0001),
    }  # fmt: skip
    model = Generator(lambda question: dict(zip(["Yes", "No"], answers[question], strict=True)))
    settings = JudgeSettings(mode="rubric", principles=PRINCIPLES, template="{candidate} {principles}")
    cases = [Case(as_messages("q"), (reply,)) for reply in ("good", "bad", "odd")]
    scores = dict(judge_by_rubric(model, settings, cases))
    assert [scores[case].value for case in cases] == [pytest.approx(0.9), pytest.approx(0.2), None]


def test_an_overlong_reply_is_shortened_and_every_principle_is_still_asked():
    model, case = Generator(lambda question: {"Yes": 0.5, "No": 0.5}, 600), Case(as_messages("q"), ("x" * 2000,))
    assert dict(judge_by_rubric(model, JudgeSettings(mode="rubric", principles=PRINCIPLES), [case]))[case].truncated
    assert [asked.splitlines()[-1] for asked in model.asked] == ["Kind? Answer yes or no.", "Rude? Answer yes or no."]
    assert max(map(len, model.asked)) < 600
