import pandas as pd
import pytest

from rlaif_core.errors import InputError
from rlaif_core.reading import read_rows

ROWS = [{"prompt": "Café\u2028open?"}, {"prompt": "b"}]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.jsonl", '{"prompt": "Café\u2028open?"}\n{"prompt": "b"}'),
        ("p.JSONL", '\ufeff{" Prompt": "Caf\\u00e9\\u2028open?"}\r\n\r\n"b"\r\n'),
        ("p.json", '\ufeff[\n  {"prompt": "Café\u2028open?"},\n  "b"\n]'),
    ],
)
def test_rows_are_the_same_however_the_file_was_saved(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert [row.fields for row in read_rows(tmp_path / name)] == ROWS


def test_parquet_is_read(tmp_path):
    pd.DataFrame(ROWS).to_parquet(tmp_path / "p.parquet")
    assert [row.fields for row in read_rows(tmp_path / "p.parquet")] == ROWS


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("p.csv", b"prompt\na", "Save it as JSONL"),
        ("p.jsonl", b"\n", "holds no rows"),
        ("p.jsonl", b'"a"\n\n{"prompt": "b",}', "line 3: not valid JSON"),
        ("p.jsonl", b'[\n"a"\n]', "line 1: .* a .json file one list"),
        ("p.json", b'{"prompt": "a"}\n{"prompt": "b"}', "line 2: .* A .jsonl file holds one whole object on each line"),
        ("p.json", b'{"data": ["a"]}', "does not hold a list"),
        ("p.jsonl", b'["a"]', "line 1: expected an object"),
        ("p.jsonl", b'{"prompt": "a", "prompt": "b"}', "a key is repeated among prompt, prompt"),
        ("p.jsonl", b'{"prompt": "a", "Prompt": "b"}', "differ only in case"),
        ("p.jsonl", b'"\\ud83d"', "line 1: not valid JSON"),
        ("p.jsonl", '"Café"'.encode("cp1252"), "Save it as UTF-8"),
        ("p.jsonl", '"a"'.encode("utf-16"), "Save it as UTF-8"),
        ("p.parquet", b"prompt", "Cannot read"),
    ],
)
def test_an_unreadable_file_is_refused_with_the_cause(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=message):
        read_rows(tmp_path / name)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.jsonl: No such file"):
        read_rows(tmp_path / "absent.jsonl")
