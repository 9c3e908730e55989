from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlaif_core.errors import InputError
from rlaif_core.messages import as_messages
from rlaif_core.prompts import Prompt, prompt_id, read_prompts, split_prompts
from rlaif_core.settings import PromptSettings
from tests.core.scripted import turns, write_jsonl

MANY = [f"question {number}" for number in range(500)]


def split(texts, *, share=0, file=None, labelled=(), max_heldout=None, **settings):
    prompts, heldout = ([Prompt(as_messages(text)) for text in some] for some in (texts, file or ()))
    settings = PromptSettings(path=Path("p.jsonl"), heldout=Path("h.jsonl") if file else share, **settings)
    return split_prompts(
        prompts, settings, heldout=heldout, labelled=map(as_messages, labelled), max_heldout=max_heldout
    )


def texts_in(table, name):
    return [messages[-1]["content"] for messages in table.loc[table["split"] == name, "messages"]]


def read(folder, rows, **settings):
    path = write_jsonl(folder / "p.jsonl", rows)
    return read_prompts(path, PromptSettings(path=path, **settings))


def test_an_id_ignores_case_and_spacing_but_not_words_or_roles():
    ids = [
        prompt_id(as_messages(prompt))
        for prompt in ("Hi there", " hi\n\xa0THERE ", turns(user="hi there"), "hithere", turns(system="hi there"))
    ]
    assert ids[0] == ids[1] == ids[2]
    assert len(set(ids)) == 3


def test_repeats_and_empty_prompts_are_dropped_and_counted():
    table, dropped = split(["Hi", "hi ", " ", [], "Bye", "HI"])
    assert texts_in(table, "train") == ["Hi", "Bye"]
    assert dropped == {"repeated": 2, "empty": 2}


def test_the_share_is_what_is_held_out():
    assert 75 < len(texts_in(split(MANY, share=0.2)[0], "heldout")) < 125  # 100, give or take 2.8 deviations
    assert texts_in(split(MANY)[0], "heldout") == []


@given(st.lists(st.sampled_from(MANY)))
def test_adding_prompts_moves_none_across(added):
    before, after = (split(texts, share=0.5)[0] for texts in (MANY[:20], added + MANY[:20]))
    for name in ("train", "heldout"):
        assert set(texts_in(before, name)) <= set(texts_in(after, name))


def test_one_question_under_two_system_messages_stays_on_one_side():
    table, _ = split([turns(system=system, user=text) for text in MANY[:30] for system in "ab"], share=0.5)
    assert len(table) == 60
    assert not set(texts_in(table, "train")) & set(texts_in(table, "heldout"))


def test_a_heldout_file_replaces_the_share_and_its_prompts_leave_training():
    table, dropped = split(MANY[:30], file=["QUESTION 0", "new"])
    assert (texts_in(table, "train"), texts_in(table, "heldout")) == (MANY[1:30], ["QUESTION 0", "new"])
    assert dropped == {"reserved for evaluation": 1}


def test_heldout_prompts_beyond_the_evaluations_cap_are_still_not_trained_on():
    table, _ = split(["a", "b", "c"], file=["a", "b"], max_heldout=1)
    assert (texts_in(table, "train"), texts_in(table, "heldout")) == (["c"], ["a"])


def test_prompts_of_labelled_pairs_leave_training_whatever_their_system_message():
    table, _ = split(["a", "b", "c"], labelled=["A", turns(system="Be kind.", user="b")], system="Be kind.")
    assert texts_in(table, "train") == ["c"]


def test_the_limit_caps_training_prompts_only():
    whole, capped = (split(MANY[:50], share=0.3, limit=limit)[0] for limit in (None, 3))
    assert texts_in(capped, "train") == texts_in(whole, "train")[:3]
    assert texts_in(capped, "heldout") == texts_in(whole, "heldout") != []


def test_the_system_message_is_added_after_the_id_and_yields_to_a_prompts_own():
    prompts = ["a", turns(system="Own", user="b")]
    table, _ = split(prompts, system="Shared")
    assert table["messages"].tolist() == [turns(system="Shared", user="a"), turns(system="Own", user="b")]
    assert table["prompt_id"].tolist() == split(prompts)[0]["prompt_id"].tolist()


def test_nothing_left_to_train_on_is_refused():
    with pytest.raises(InputError, match=r"p\.jsonl leaves no prompt to train on"):
        split(["a"], file=["a"])


def test_text_and_conversations_are_read_without_the_closing_answer(tmp_path):
    conversation = [*turns(system="s", user="c", assistant="d"), *turns(user="e")]
    rows = ["a", {"Prompt": "b"}, {"messages": conversation + turns(assistant="f")}, {"prompt": None}]
    prompts = read(tmp_path, rows)
    assert [prompt.messages for prompt in prompts] == [as_messages(value) for value in ("a", "b", conversation, "")]
    assert prompts[2].source == "p.jsonl, line 3"


def test_named_columns_give_the_prompt_and_its_reference(tmp_path):
    prompts = read(tmp_path, [{"q": "1-1?", "gold": 0, "prompt": "no"}, {"q": "Hi"}], column="Q", reference="gold")
    assert [(prompt.messages[0].content, prompt.reference) for prompt in prompts] == [("1-1?", "0"), ("Hi", "")]


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        ([{"query": "a", "input": "b"}], {}, "among query, input. Name the right one in prompts.column"),
        (["a"], {"reference": "gold"}, "no 'gold' column"),
        (["a", {"prompt": 42}], {}, "line 2: expected text or a list of messages, found 42"),
        ([{"messages": [{"from": "tool", "value": "a"}]}], {}, "line 1: a message needs a role"),
        ([{"messages": turns(user=[{"type": "image"}])}], {}, "and text content"),
    ],
)
def test_an_unusable_row_is_refused_with_its_place(tmp_path, rows, settings, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, rows, **settings)
