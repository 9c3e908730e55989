"""The rows of a user's JSONL, JSON or Parquet file."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from rlaif_core.errors import InputError

_LAYOUTS = "A .jsonl file holds one whole object on each line, and a .json file one list of objects, with nothing else."


@dataclass(frozen=True)
class Row:
    source: str  # such as "prompts.jsonl, line 3"
    fields: dict[str, Any]  # by lower-case name

    def get(self, column: str | None) -> Any:
        return self.fields.get(column.strip().lower()) if column else None

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Report a bad value as this row's."""
        try:
            yield
        except ValueError as error:
            raise InputError(f"{self.source}: {error}.") from None


def read_rows(path: Path) -> list[Row]:
    read = _READERS.get(path.suffix.lower())
    if read is None:
        raise InputError(f"{path} is not a {', '.join(_READERS)} file. Save it as JSONL, with one object on each line.")
    try:
        rows = [_row(f"{path.name}, {place}", value) for place, value in read(path)]
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    except UnicodeError:
        raise InputError(f"{path} is not valid UTF-8 text. Save it as UTF-8.") from None
    if not rows:
        raise InputError(f"{path} holds no rows.")
    return rows


def find_column(rows: list[Row], wanted: list[str], advice: str) -> str:
    """The first of `wanted` that the file has, in any letter case."""
    columns = dict.fromkeys(name for row in rows for name in row.fields)
    for name in wanted:
        if name.strip().lower() in columns:
            return name
    raise InputError(
        f"{rows[0].source}: no {' or '.join(map(repr, wanted))} column among {', '.join(columns)}. {advice}"
    )


def _row(source: str, value: object) -> Row:
    if isinstance(value, str):
        value = {"prompt": value}
    if not isinstance(value, dict):
        raise InputError(f'{source}: expected an object such as {{"prompt": "..."}}, found {value!r:.80}.')
    fields = {name.strip().lower(): field for name, field in value.items()}
    if len(fields) < len(value):
        raise InputError(f"{source}: two of the columns {', '.join(value)} differ only in case or spacing. Rename one.")
    return Row(source, fields)


def _object(items: list[tuple[str, Any]]) -> dict[str, Any]:
    """`json` would let a repeated key replace the first without a word."""
    if len(found := dict(items)) < len(items):
        raise ValueError(f"a key is repeated among {', '.join(key for key, _ in items)}")
    return found


def _parse(text: str, path: Path, first_line: int) -> Any:
    try:
        value = json.loads(text, object_pairs_hook=_object)
        json.dumps(value, ensure_ascii=False).encode()  # refuses an escaped half of a character
    except (ValueError, RecursionError) as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        raise InputError(
            f"{path.name}, line {line}: not valid JSON ({getattr(error, 'msg', error)}). {_LAYOUTS}"
        ) from None
    return value


def _jsonl(path: Path) -> Iterator[tuple[str, object]]:
    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            if line.strip():
                yield f"line {number}", _parse(line.strip(), path, number)


def _json(path: Path) -> Iterator[tuple[str, object]]:
    rows = _parse(path.read_text(encoding="utf-8-sig"), path, 1)
    if not isinstance(rows, list):
        raise InputError(f"{path} does not hold a list. {_LAYOUTS}")
    return _numbered(rows)


def _parquet(path: Path) -> Iterator[tuple[str, object]]:
    return _numbered(pq.ParquetFile(path).read().to_pylist())


def _numbered(rows: list[object]) -> Iterator[tuple[str, object]]:
    return ((f"row {number}", row) for number, row in enumerate(rows, 1))


_READERS: dict[str, Callable[[Path], Iterator[tuple[str, object]]]] = {
    ".jsonl": _jsonl,
    ".json": _json,
    ".parquet": _parquet,
}
