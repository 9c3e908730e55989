import pytest

from rlaif_core.judges.pairwise import judge_by_json, judge_by_logprob
from rlaif_core.messages import as_messages
from rlaif_core.protocols import Case
from rlaif_core.settings import JudgeSettings
from tests.core.scripted import Generator

FOR_A, FOR_B = '{"preferred": "A", "margin": 1}', '{"preferred": "B", "margin": 0.5}'
JSON, LOGPROB = JudgeSettings(mode="json", max_tokens=50), JudgeSettings(mode="logprob")
PROMPT = as_messages("q")
BOTH_ORDERS = [Case(PROMPT, ("marked", "plain")), Case(PROMPT, ("plain", "marked"))]


def written(answer, case=BOTH_ORDERS[0]):
    return dict(judge_by_json(Generator(lambda question: answer), JSON, [case]))[case]


def test_written_verdicts_join_their_own_case():
    model = Generator(lambda question: FOR_A if "A:\nmarked" in question else FOR_B)
    verdicts = dict(judge_by_json(model, JSON, BOTH_ORDERS))
    assert [verdicts[case].preferred for case in BOTH_ORDERS] == ["A", "B"]


def test_the_verdict_is_read_after_the_thinking():
    output = f"<think>Perhaps {FOR_A}</think>{FOR_B}"
    assert (written(output).preferred, written(output).raw) == ("B", output)
    assert written(f"<think>Perhaps {FOR_A}</think>I cannot say.").unreadable
    assert written(f"<think>Perhaps {FOR_A}").unreadable


@pytest.mark.parametrize(
    "case", [Case(PROMPT, (FOR_A, "b")), Case(as_messages(FOR_A), ("a", "b")), Case(PROMPT, ("a", "b"), FOR_A)]
)
def test_a_verdict_quoted_from_a_reply_the_prompt_or_the_reference_does_not_count(case):
    assert written(f"{FOR_B}, although the text says {FOR_A}", case).preferred == "B"


def test_label_probabilities_give_the_vote():
    model = Generator(lambda question: {"A": 0.3, "B": 0.1} if "A:\nmarked" in question else {"A": 0.1, "B": 0.9})
    verdicts = dict(judge_by_logprob(model, LOGPROB, BOTH_ORDERS))
    found = [(verdicts[case].preferred, verdicts[case].margin, verdicts[case].truncated) for case in BOTH_ORDERS]
    assert found == [("A", pytest.approx(0.5), False), ("B", pytest.approx(0.8), False)]


@pytest.mark.parametrize(
    ("judge", "settings", "answer", "room", "ending"),
    [
        (judge_by_json, JSON, FOR_A, 50, '"reason" (one sentence).'),
        (judge_by_logprob, LOGPROB, {"A": 1, "B": 0}, 1, "Answer with that one letter."),
    ],
)
def test_overlong_text_is_shortened_and_counted_and_the_question_stays(judge, settings, answer, room, ending):
    model, long = (
        Generator(lambda question: answer, context=900),
        Case(as_messages("p" * 3000), ("1" * 900, "2" * 2000)),
    )
    verdicts = dict(judge(model, settings, [long, BOTH_ORDERS[0]]))
    assert (verdicts[long].truncated, verdicts[BOTH_ORDERS[0]].truncated) == (True, False)
    asked = model.asked[0]
    assert asked.endswith(ending)
    assert len(asked) + room <= 900
    assert asked.count("111") == asked.count("222") > 30
