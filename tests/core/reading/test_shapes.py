import pytest

from rlaif_core.errors import InputError
from rlaif_core.prompts import split_prompts
from rlaif_core.settings import PromptSettings
from tests.core.reading.saved import conversations, pairs, prompts, save, texts
from tests.core.scripted import turns

Q = turns(user="q")
LONG = [*turns(system="s", user="q", assistant="r"), *turns(user="t")]
SHAREGPT = [{"from": who, "value": text} for who, text in zip(["system", *["human", "gpt"] * 2], "sqrtu", strict=True)]
SPOKEN = "\n\nHuman: q\n\nAssistant: r\n\nHuman: t\n\nAssistant:"


@pytest.fixture
def file(tmp_path):
    return lambda *rows: save(tmp_path / "p.jsonl", list(rows))


@pytest.mark.parametrize(
    ("row", "prompt"),
    [
        *(({column: "q", "id": 1}, Q) for column in ("Prompt", "INSTRUCTION", "question", "text")),
        ({"instruction": "q", "input": " ", "output": "a"}, Q),
        ({"instruction": "q", "input": float("nan")}, Q),
        ({"instruction": "q", "Input": 0}, turns(user="q\n\n0")),
        ({"instruction": "q", "context": "c"}, turns(user="q\n\nc")),
        ({"instruction": "q", "instances": [{"input": "i", "output": "a"}]}, turns(user="q\n\ni")),
        ({"instruction": "q", "input": "i", "text": "### Instruction: q ### Input: i"}, turns(user="q\n\ni")),
        ({"messages": LONG + turns(assistant="u")}, LONG),
        (LONG, LONG),
        ({"conversations": SHAREGPT, "turns": 2}, LONG),
        ({"turns": ["q", "and then?"]}, Q),
        ({"messages": turns(user=[{"type": "text", "text": text} for text in "ab"])}, turns(user="a\nb")),
        ({"prompt": "q", "messages": turns(user="q ", assistant="a")}, Q),
        ({"prompt": "q", "messages": turns(user="q", tool="t")}, Q),
        ({"prompt": "q", "text": ""}, Q),
        ({"chosen": f"{SPOKEN} a", "rejected": f"{SPOKEN} b"}, LONG[1:]),
    ],
)
def test_the_usual_shapes_need_no_column(file, row, prompt):
    assert conversations(file(row, row)) == [prompt] * 2


def test_each_instance_is_a_prompt(file):
    assert texts(file({"instruction": "q", "instances": [{"input": "a"}, {"input": "b"}]})) == ["q\n\na", "q\n\nb"]


def test_two_columns_that_could_be_meant_are_named_and_a_setting_decides(file):
    both = file({"question": "a", "text": "a"}, {"question": "b", "text": "c"})
    with pytest.raises(InputError, match=r"line 2: .* 'question' or 'text'\. Name the right one in prompts\.column"):
        texts(both)
    assert texts(both, column="Text") == ["a", "c"]


def test_rows_without_a_question_are_counted_as_dropped(file):
    source = file({"prompt": "a"}, {"id": 2}, {"messages": turns(assistant="Hi")}, {"prompt": "A"})
    _, dropped = split_prompts(prompts(source), PromptSettings(path=source, heldout=0))
    assert dropped == {"empty": 2, "repeated": 1}


@pytest.mark.parametrize(
    ("row", "prompt"),
    [
        ({"question": "q", "chosen": "a", "rejected": "b"}, Q),
        ({"instruction": "q", "input": "i", "chosen": "a", "rejected": "b"}, turns(user="q\n\ni")),
        ({"prompt": "q", "text": "other", "chosen": "a", "rejected": "b"}, Q),
        ({"chosen": LONG + turns(assistant="a"), "rejected": LONG + turns(assistant="b")}, LONG),
        ({"messages": Q + turns(assistant="a"), "chosen": "a", "rejected": "b"}, Q),
        ({"chosen": f"{SPOKEN} a", "rejected": f"{SPOKEN} b"}, LONG[1:]),
        ({"prompt": "t", "chosen": f"{SPOKEN} a", "rejected": f"{SPOKEN} b"}, LONG[1:]),
        ({"chosen": "The sky is a", "rejected": "The sky is b"}, turns(user="The sky is")),
        (
            {
                "conversations": SHAREGPT[:4],
                "chosen": {"from": "gpt", "value": "a"},
                "rejected": {"from": "gpt", "value": "b"},
            },
            LONG,
        ),
    ],
)
def test_a_pairs_prompt_may_stand_apart_or_open_both_sides(file, row, prompt):
    assert pairs(file(row)) == [[prompt, "a", "b"]]


def test_words_that_open_both_replies_stay_in_them(file):
    row = {"chosen": f"{SPOKEN} Yes, a\n\nAssistant: more", "rejected": f"{SPOKEN} Yes, b"}
    assert pairs(file(row)) == [[LONG[1:], "Yes, a\n\nAssistant: more", "Yes, b"]]


@pytest.mark.parametrize("replies", [{"chosen": "a", "rejected": "b"}, {"chosen": "I am a", "rejected": "I am b"}])
def test_a_pairs_prompt_in_an_unusual_column_is_asked_for(file, replies):
    source = file({"query": "Who is it?"} | replies)
    with pytest.raises(InputError, match=r"no prompt column among query, chosen, rejected.*prompts\.column"):
        pairs(source)
    assert pairs(source, "Query") == [[turns(user="Who is it?"), *replies.values()]]
