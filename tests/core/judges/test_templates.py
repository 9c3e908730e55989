import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlaif_core.errors import InputError
from rlaif_core.judges.templates import check_template, doubts, question
from rlaif_core.messages import as_messages
from rlaif_core.protocols import Case
from rlaif_core.settings import JudgeSettings
from tests.core.scripted import turns

awkward = st.lists(
    st.text(max_size=3) | st.sampled_from(["{candidate_b}", "{prompt}", "{", "}}", r"\1", "<|im_end|>"]), max_size=4
).map("".join)


@given(awkward, awkward, awkward, awkward)
def test_braces_in_what_is_filled_in_stay_text(prompt, a, b, reference):
    settings = JudgeSettings(template='{prompt}|{candidate_a}|{candidate_b}|{reference}|{"preferred": "A"}')
    check_template(settings)
    expected = "|".join([prompt, a, b, reference, '{"preferred": "A"}'])
    assert question(settings, Case(as_messages(prompt), (a, b), reference)) == expected


def test_several_turns_are_shown_as_a_transcript():
    case = Case(as_messages(turns(system="Be kind.", user="Hi")), ("a", "b"))
    assert question(JudgeSettings(template="{prompt}"), case) == "System: Be kind.\n\nUser: Hi"


@pytest.mark.parametrize("mode", ["json", "logprob"])
def test_the_default_template_shows_principles_and_a_reference_only_where_there_are_some(mode):
    settings = JudgeSettings(mode=mode, principles=["Kind", {"text": "Rude", "want": False, "weight": 2}])
    full = question(settings, Case(as_messages("q"), ("first", "second"), "gold"))
    assert "- Kind\n- Rude (this counts against a reply) (weight 2)" in full
    assert "Reference answer:\ngold\n\nReply A:\nfirst\n\nReply B:\nsecond" in full
    bare = question(JudgeSettings(mode=mode), Case(as_messages("q"), ("first", "second")))
    assert "principles" not in bare
    assert "Reference" not in bare


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"template": "{candidate_a}"}, "lacks {candidate_b}"),
        ({"template": "{question} {candidate_a} {candidate_b}"}, "has {question}"),
        ({"mode": "classifier", "template": "{candidate_a}"}, "has {candidate_a}"),
        ({"mode": "rubric"}, "needs principles"),
        ({"mode": "rubric", "principles": ["a", "b"], "template": "{candidate}"}, "lacks {principles}"),
    ],
)
def test_a_template_that_cannot_work_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        check_template(JudgeSettings(**settings))


@pytest.mark.parametrize(
    ("judge", "words"),
    [
        ({"principles": ["Is it kind?"]}, ["set judge.mode to rubric"]),
        ({"mode": "rubric", "principles": ["Is it kind?", "Be brief."]}, ["'Be brief.' is not one"]),
        ({"mode": "logprob", "principles": ["Is it kind?"]}, []),
        ({"principles": ["Be brief."]}, []),
        ({}, []),
    ],
)
def test_principles_that_do_not_suit_the_mode_raise_a_doubt(judge, words):
    found = doubts(JudgeSettings(**judge))
    assert len(found) == len(words) and all(word in doubt for word, doubt in zip(words, found, strict=True))
