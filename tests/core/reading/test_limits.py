import io
import json

import openpyxl
import pytest

from rlaif_core.errors import InputError
from rlaif_core.reading import limits
from tests.core.reading.saved import save, texts

FORMATS = ["jsonl", "json", "csv", "parquet", "xlsx"]


def test_a_file_over_the_size_limit_is_refused_unread(tmp_path):
    with (tmp_path / "p.jsonl").open("wb") as file:
        file.truncate(limits.BYTES + 1)
    with pytest.raises(InputError, match="over the limit of 2 GiB"):
        texts(tmp_path / "p.jsonl")


@pytest.mark.parametrize("suffix", ["jsonl.gz", "parquet", "xlsx"])
def test_the_size_limit_holds_after_unpacking(tmp_path, monkeypatch, suffix):
    file = save(tmp_path / f"p.{suffix}", [{"prompt": "a" * 30_000}] * 9)
    monkeypatch.setattr(limits, "BYTES", 30_000 + (suffix == "parquet") * 30_000)
    with pytest.raises(InputError, match="once unpacked, is over the limit"):
        texts(file)


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(("limit", "message"), [("ROWS", "3 rows"), ("ROW_CHARACTERS", "characters")])
def test_rows_are_limited_in_number_and_length(tmp_path, monkeypatch, suffix, limit, message):
    monkeypatch.setattr(limits, limit, 3)
    assert len(texts(save(tmp_path / f"p.{suffix}", [{"prompt": "abc"}] * 3))) == 3
    with pytest.raises(InputError, match=f"over the limit of .*{message}"):
        texts(save(tmp_path / f"p.{suffix}", [{"prompt": "abcd"}] * 4))


def test_a_long_cell_is_within_the_limit(tmp_path):
    assert texts(save(tmp_path / "p.csv", [{"id": 1, "prompt": "a" * 200_000}])) == ["a" * 200_000]


@pytest.mark.parametrize("depth", [limits.DEPTH, 100_000])
def test_deep_nesting_is_refused(tmp_path, depth):
    text = json.dumps({"prompt": "a", "extra": "X"}).replace('"X"', "[" * depth + "]" * depth)
    with pytest.raises(InputError, match="line 1: the row is nested deeper than the limit of 50"):
        texts(save(tmp_path / "p.jsonl", text))


def test_a_stray_cell_in_a_sheets_far_corner_is_refused(tmp_path):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"], book.active["A2"], book.active["BA1000000"] = "prompt", "a", "stray"
    book.save(file)
    with pytest.raises(InputError, match="column BA and row 1000000"):
        texts(save(tmp_path / "p.xlsx", file.getvalue()))
