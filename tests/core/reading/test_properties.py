import csv
import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlaif_core.errors import InputError
from rlaif_core.messages import SIDES
from rlaif_core.preferences import export_paths, export_preferences
from rlaif_core.reading.pairs import read_preferences
from rlaif_core.reading.rows import PROMPT_COLUMNS
from tests.core.reading.saved import delimited, pairs, save, texts
from tests.core.scripted import turns

# A cell that is blank is no prompt, and a table's line ends are made uniform.
characters = st.sampled_from(list(',;|"\t\n\\ [{')) | st.characters(codec="utf-8", exclude_characters="\0\r")
text = st.text(characters).filter(str.strip) | st.sampled_from(["NA", "null", "007", "1.10", "sep=;"])
some_texts = st.lists(text, min_size=1, max_size=5)

WORDS = [*PROMPT_COLUMNS, *SIDES, "role", "content", "from", "value", "user", "assistant", "instances", "input"]
words = st.sampled_from([*WORDS, "weight", "pair_id", "columns", "data", "Human: a\n\nAssistant: b"])
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=4),
    max_leaves=12,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


def read_or_refuse(file):
    for read in (texts, pairs):
        with suppress(InputError):
            json.dumps(read(file), ensure_ascii=False).encode()


@given(some_texts, st.sampled_from(["jsonl", "json", "csv", "tsv", "parquet", "jsonl.gz", "csv.gz"]))
def test_any_prompts_come_back_as_they_were_saved(folder, prompts, suffix):
    assert texts(save(folder / f"p.{suffix}", [{"prompt": prompt} for prompt in prompts])) == prompts


@given(
    some_texts,
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from([[], [["A title"], []], [["", "", ""]]]),
    st.sampled_from(["", "\ufeff"]),
    st.sampled_from(["prompt", "Question", "TEXT "]),
)
def test_a_tables_dialect_changes_no_prompt(folder, prompts, delimiter, end, quoting, above, mark, column):
    grid = [*above, ["id", column, "note"], *([number, prompt, prompt] for number, prompt in enumerate(prompts))]
    content = mark + delimited(grid, delimiter=delimiter, lineterminator=end, quoting=quoting)
    assert texts(save(folder / "p.csv", content)) == prompts


@given(st.lists(st.tuples(text, st.text(characters), st.text(characters), st.floats(0, 9)), min_size=1, max_size=3))
def test_any_pairs_survive_an_export(folder, rows):
    rows = [dict(zip(["prompt", *SIDES, "weight"], row, strict=True)) for row in rows]
    export_preferences(read_preferences(save(folder / "in.json", rows)).preferences, folder / "x.jsonl")
    for file in export_paths(folder / "x.jsonl").values():
        found = read_preferences(file).preferences[list(rows[0])].to_dict("records")
        assert found == [row | {"prompt": turns(user=row["prompt"])} for row in rows]
    (folder / "x.parquet").unlink()


@given(st.lists(json_values, min_size=1, max_size=2))
def test_any_json_is_read_or_refused_with_a_message(folder, values):
    read_or_refuse(save(folder / "p.jsonl", values))


@given(st.lists(words | st.sampled_from(list(',;"\t\n\r[{')) | st.text(characters, max_size=2)).map("".join))
def test_any_text_is_read_or_refused_with_a_message(folder, content):
    for suffix in ("csv", "txt", "json"):
        read_or_refuse(save(folder / f"p.{suffix}", content))


@given(st.sampled_from(["parquet", "xlsx", "csv.gz"]), st.floats(0, 1), st.binary(max_size=8))
def test_a_damaged_file_is_read_or_refused_with_a_message(folder, suffix, place, damage):
    file = save(folder / f"p.{suffix}", [{"prompt": "q", "chosen": "a", "rejected": "b"}])
    data = file.read_bytes()
    start = int(place * len(data))
    file.write_bytes(data[:start] + damage + data[start + len(damage) :] * bool(damage))
    read_or_refuse(file)
