"""Files as users have them, and what the reader makes of them."""

import csv
import gzip
import io
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from rlaif_core.messages import as_dicts, transcript
from rlaif_core.prompts import read_prompts
from rlaif_core.reading.pairs import read_preferences
from rlaif_core.settings import PromptSettings


def workbook(hidden=(), **sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def delimited(grid, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(grid)
    return text.getvalue()


def encode(rows, name):
    """Rows with the same keys, in the format that the name asks for."""
    match name.removesuffix(".gz").rpartition(".")[2]:
        case "jsonl":
            return "".join(json.dumps(row) + "\n" for row in rows)
        case "json":
            return json.dumps(rows, indent=1, ensure_ascii=False)
        case "parquet":
            pq.write_table(pa.Table.from_pylist(rows), file := io.BytesIO())
            return file.getvalue()
    grid = [list(rows[0]), *([json.dumps(v) if isinstance(v, list) else v for v in row.values()] for row in rows)]
    return workbook(Data=grid) if ".xlsx" in name else delimited(grid, delimiter="\t" if ".tsv" in name else ",")


def save(path, content):
    """Rows, text or bytes."""
    content = encode(content, path.name) if isinstance(content, list) else content
    data = content.encode() if isinstance(content, str) else content
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def prompts(source, **settings):
    return read_prompts(source, PromptSettings(path=source, **settings))


def texts(source, **settings):
    return [transcript(prompt.messages) for prompt in prompts(source, **settings)]


def conversations(source, **settings):
    return [as_dicts(prompt.messages) for prompt in prompts(source, **settings)]


def pairs(source, *columns):
    return read_preferences(source, *columns).preferences[["prompt", "chosen", "rejected"]].to_numpy().tolist()
