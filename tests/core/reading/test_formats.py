import datetime
import gzip
import json

import pandas as pd
import pytest

from rlaif_core.errors import InputError
from tests.core.reading.saved import conversations, prompts, save, texts, workbook
from tests.core.scripted import turns

FORMATS = ["jsonl", "json", "csv", "tsv", "parquet", "xlsx"]
TRICKY = ["NA", "None", "007", "1.10", "TRUE", 'Say "hi", then; go\tnow', "two\nlines", "Café\u2028日本", "text"]
CLEAN = ["Hello, you", "Bye"]


@pytest.mark.parametrize("suffix", [*FORMATS, *(f"{suffix}.gz" for suffix in FORMATS)])
def test_text_stays_text_in_every_format(tmp_path, suffix):
    rows = [{"id": number, "prompt": text} for number, text in enumerate(TRICKY)]
    assert texts(save(tmp_path / f"p.{suffix}", rows)) == TRICKY


@pytest.mark.parametrize("suffix", FORMATS)
def test_messages_are_read_in_every_format(tmp_path, suffix):
    rows = [{"id": 1, "messages": turns(system="s", user="q", assistant="a")}]
    assert conversations(save(tmp_path / f"p.{suffix}", rows)) == [turns(system="s", user="q")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.csv", "id;prompt\n1;Hello, you\n2;Bye"),
        ("p.csv", "sep=;\r\nid;prompt\r\n1;Hello, you\r\n2;Bye\r\n"),
        ("p.CSV", '\ufeff" Prompt ",ID\r"Hello, you",1\rBye,2\r'),
        ("p.csv", 'id, prompt\n1, "Hello, you"\n2, Bye'),
        ("p.csv", ',,,\n,id,prompt,\n,1,"Hello, you",\n,,,\n\n,2,Bye,\n'),
        ("p.csv", 'Prompts\nExported,today\n\nid,prompt\n1,"Hello, you"\n2,Bye'),
        ("p.csv", 'Prompts,\nid,prompt\n1,"Hello, you"\n2,Bye'),
        ("p.csv", "prompt\nHello, you\nBye\n"),
        ("p.csv", 'My list\nQuestions\n"Hello, you"\n\nBye\n'),
        ("p.csv", 'prompt,note\n"Hello, you"\nBye,text'),
        ("p.csv", 'id,prompt\n1,"Hello, you",\n2,Bye,'),
        ("p.csv", 'id,prompt\n1,"Hello, you"\n\ufeffid,prompt\n2,Bye'),
        ("p.csv", "```csv\nprompt\nHello, you\nBye\n```\n"),
        ("p.csv", "# From: us\n# To: you\nprompt\nHello, you\nBye"),
        ("p.csv", "id|prompt\n1|Hello, you\n2|Bye"),
        ("p.tsv", 'note\tprompt\n"a" b\tHello, you\nc\tBye'),
        ("p.txt", "\ufeffHello, you \r\n\r\nBye"),
        ("p.txt", "ID\tPrompt\n1\tHello, you\n2\tBye"),
        ("p.txt", '{"prompt": "Hello, you"}\n{"prompt": "Bye"}'),
        ("p.JSONL", '\ufeff{" Prompt": "Hello, you"}\r\n\r\n\ufeff"Bye"\r\n'),
        ("p.jsonl", json.dumps(CLEAN, indent=2)),
        ("p.json", '{"prompt": "Hello, you"}\n{\n"prompt": "Bye"\n}'),
        ("p.json", json.dumps({"tags": ["x"], "data": [{"prompt": text} for text in CLEAN]})),
        ("p.json", json.dumps({"version": 1, "items": CLEAN})),
        ("p.json", json.dumps({"prompts": CLEAN})),
        ("p.json", json.dumps({"conversations": [{"messages": turns(user=text)} for text in CLEAN]})),
        *(("p.json", pd.DataFrame({"id": [1, 2], "prompt": CLEAN}).to_json(orient=o)) for o in ("columns", "split")),
        (
            "p.xlsx",
            lambda: workbook(Notes=[["Read me"]], Data=[["Title"], [], [None, "PROMPT "], *([1, t] for t in CLEAN)]),
        ),
        ("p.xlsx", lambda: workbook(["Old"], New=[["prompt"], *zip(CLEAN)], Old=[["prompt"], ["x"]])),
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_files_prompts(tmp_path, name, content):
    assert texts(save(tmp_path / name, content() if callable(content) else content)) == CLEAN


def test_a_line_of_one_column_may_open_with_a_quoted_word(tmp_path):
    file = save(tmp_path / "p.csv", 'prompt\n"Hello" in French, please\n"a ""b""\nc"\nd')
    assert texts(file) == ['"Hello" in French, please', 'a "b"\nc', "d"]
    assert [prompt.source for prompt in prompts(file)] == [f"p.csv, line {number}" for number in (2, 3, 5)]


@pytest.mark.parametrize("row", [{"messages": turns(user="a")}, {"turns": ["a", "b"]}, {"prompt": "a", "tags": ["b"]}])
def test_a_single_row_is_not_taken_for_a_wrapped_list(tmp_path, row):
    assert texts(save(tmp_path / "p.json", json.dumps(row))) == ["a"]


def test_a_text_file_may_open_with_the_word_question(tmp_path):
    lines = ["Question, why is the sky blue?", "Hello, who are you?"]
    assert texts(save(tmp_path / "p.txt", "\n".join(lines))) == lines


def test_a_named_column_marks_the_header(tmp_path):
    file = save(tmp_path / "p.csv", "Tickets\nid;Customer  message\n1;Hi, there")
    assert texts(file, column="customer message") == ["Hi, there"]


def test_numbers_and_dates_in_cells_become_text(tmp_path):
    cells = [42, 0.1 + 0.2, True, datetime.date(2024, 3, 1), datetime.datetime(2024, 3, 1, 9, 30)]
    file = save(tmp_path / "p.xlsx", workbook(Data=[["prompt"], *zip(cells)]))
    assert texts(file) == ["42", "0.3", "TRUE", "2024-03-01", "2024-03-01 09:30:00"]
    assert prompts(file)[0].source == "p.xlsx, sheet Data, row 2"


def test_messages_that_pandas_wrote_into_a_cell_are_messages(tmp_path):
    pd.DataFrame({"prompt": [turns(system="s", user="it's")]}).to_csv(tmp_path / "p.csv")
    assert conversations(tmp_path / "p.csv") == [turns(system="s", user="it's")]


def test_a_json_string_that_spells_messages_stays_text(tmp_path):
    text = json.dumps(turns(user="a"))
    assert texts(save(tmp_path / "p.jsonl", [{"prompt": text}])) == [text]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.docx", b"a", r"does not end in \.jsonl"),
        *((f"p.{suffix}", b"\n", "holds no rows") for suffix in ("jsonl", "csv", "txt")),
        ("p.csv", b"prompt\n", "holds no rows"),
        ("p.jsonl", b'"a"\n\n{"prompt": "b",}', "line 3: not valid JSON"),
        ("p.jsonl", b'{"prompt": "a"\n{"prompt": "b"}', "opens on line 1"),
        ("p.json", b'{"train": ["a"], "test": ["b"]}', "several lists: train, test"),
        ("p.json", b'{"chosen": ["a"], "rejected": ["b", "c"]}', "do not have the same rows"),
        ("p.json", b'{"text": "About", "data": [{"text": "a"}]}', "one row, by 'text', or the rows in 'data'"),
        ("p.jsonl", b'"a"\n7', "line 2: expected an object"),
        ("p.jsonl", b'{"prompt": "a", "prompt": "b"}', "a key is repeated among prompt, prompt"),
        ("p.jsonl", b'{"prompt": "a", "Prompt": "b"}', "differ only in case"),
        ("p.jsonl", b'"\\ud83d"', "line 1: not valid JSON"),
        *(("p.csv", "prompt\nCafé".encode(code), "Save it as UTF-8") for code in ("cp1252", "utf-16")),
        ("p.txt", "a".encode("utf-16-le"), "Save it as UTF-8"),
        ("p.txt", b"version https://git-lfs.example/spec", "git lfs pull"),
        ("p.csv", b"What is love?\nWhy?", "no header .* first row is: What is love"),
        ("p.csv", b",ask,kind\n0,Where?,question\n1,Bye,poem", "no header .* first row is: ask, kind"),
        ("p.csv", b'ask,kind\n"Two\nlines",poem\nHello,text\nBye,poem', "no header"),
        ("p.csv", b"ask,kind\nHello,\nWhy,question\nBye,poem", "no header"),
        ("p.csv", b"ask,kind\nHello,poem\n\nWhy?,question\nBye,poem", "no header"),
        ("p.csv", b"ask,kind\nHello,text\nBye,poem", "no header .* first row is: ask, kind"),
        ("p.csv", b"id,prompt\n1,a\n2,Hello, you", "line 3: the row has more cells"),
        ("p.csv", b"prompt,note\na,\nHello, you,", "line 3: the row has more cells"),
        ("p.csv", b'id,prompt\n1,"a\n2,b', "line 2: a quote is not closed"),
        ("p.csv", b'prompt\na\n"b\nc', "line 3: a quote is not closed"),
        ("p.csv", b"prompt,note\nHello, you\nBye", "line 2: ',' and a space could end a cell"),
        ("p.csv", b"prompt,Prompt\na,b", "two columns are named 'prompt'"),
        ("p.csv", b"turns\n['a' 'b']", "not valid JSON"),
        ("p.parquet", b"prompt", "as Parquet"),
        ("p.xlsx", b"prompt", "as a workbook"),
        ("p.xlsx", lambda: workbook(A=[["prompt"], ["a"]], B=[["prompt"], ["b"]]), "the sheets A, B"),
        ("p.xlsx", lambda: workbook(A=[["prompt"], ["#NAME?"]]), "row 2: expected text .*#NAME"),
    ],
)
def test_an_unreadable_file_is_refused_with_the_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        texts(save(tmp_path / name, content() if callable(content) else content))


@pytest.mark.parametrize("data", [b"plain", gzip.compress(b"a\n" * 99)[:-9]])
def test_a_damaged_gzip_file_is_refused(tmp_path, data):
    (tmp_path / "p.txt.gz").write_bytes(data)
    with pytest.raises(InputError, match=r"Cannot read .*p\.txt\.gz"):
        texts(tmp_path / "p.txt.gz")
