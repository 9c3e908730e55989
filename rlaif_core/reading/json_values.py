"""JSON and JSONL, which are told apart by what the file holds and not by its name."""

import json
import re
from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import Any

from rlaif_core.errors import InputError
from rlaif_core.reading import limits
from rlaif_core.reading.rows import TURN_COLUMNS, Placed, column_name

_VALUE = re.compile(r"[^\s\ufeff]")  # files that were joined may each bring a byte order mark
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def json_rows(text: str, name: str, known: Collection[str]) -> Placed:
    values = _values(text, name)
    first = list(islice(values, 2))
    if len(first) == 1 and (rows := _listed(first[0][1], name, known)) is not None:
        limits.check_count(name, len(rows))
        return ((f"row {number}", row) for number, row in enumerate(rows, 1))
    return chain(first, values)


def _values(text: str, name: str) -> Iterator[tuple[str, Any]]:
    decoder = json.JSONDecoder(object_pairs_hook=_object)
    start, end, line = 0, 0, 1
    while found := _VALUE.search(text, end):
        start, line = found.start(), line + text.count("\n", start, found.start())
        try:
            value, end = decoder.raw_decode(text, start)
            if _SURROGATE.search(text, start, end):
                json.dumps(value, ensure_ascii=False).encode()  # refuses an escaped half of a character
        except RecursionError:
            raise InputError(f"{name}, line {line}: {limits.TOO_DEEP}.") from None
        except ValueError as error:
            at = getattr(error, "lineno", line)
            begun = f", in the value that opens on line {line}" if at != line else ""
            raise InputError(
                f"{name}, line {at}: not valid JSON ({getattr(error, 'msg', error)}{begun}). "
                "The file must hold one object on each line, or one list of objects, with no comment or stray comma."
            ) from None
        yield f"line {line}", value


def _object(items: list[tuple[str, Any]]) -> dict[str, Any]:
    """`json` would let a repeated key replace the first without a word."""
    if len(found := dict(items)) < len(items):
        raise ValueError(f"a key is repeated among {', '.join(key for key, _ in items):.300}")
    return found


def _listed(value: Any, name: str, known: Collection[str]) -> list[Any] | None:
    """The rows in a file's only value, or None if that is itself a row."""
    match value:
        case list():
            return value
        case {"columns": [str(), *_] as columns, "data": [list(), *_] as data}:  # pandas' "split" layout
            return _zipped(list(map(str, columns)), data, name)
        case dict():
            return _wrapped(value, name, known)
    return None


def _wrapped(value: dict[str, Any], name: str, known: Collection[str]) -> list[Any] | None:
    own = {key: field for key, field in value.items() if column_name(key) in known}
    lists = {key: field for key, field in value.items() if isinstance(field, list) and field}
    tables = [key for key, field in lists.items() if _is_row(field[0], known)] or ([] if own else list(lists))
    if len(tables) > 1:
        raise InputError(f"{name} holds several lists: {', '.join(tables):.300}. Save the right one by itself.")
    if tables and (texts := [key for key, field in own.items() if isinstance(field, str)]):
        raise InputError(f"{name} could be one row, by {texts[0]!r}, or the rows in {tables[0]!r}. Remove the other.")
    if tables:
        return lists[tables[0]]
    if own and all(_is_column(key, field) for key, field in own.items()):
        return _from_columns(value, own, name)
    return None


def _is_row(value: Any, known: Collection[str]) -> bool:
    return isinstance(value, dict) and not _is_message(value) and any(column_name(key) in known for key in value)


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and ("role" in value or "from" in value)


def _is_column(key: str, field: Any) -> bool:
    """A list of messages is one row's value. A column is a list or, as pandas writes it, an object by row label."""
    if not isinstance(field, list):
        return isinstance(field, dict) and not _is_message(field)
    if column_name(key) in TURN_COLUMNS:
        return all(isinstance(cell, list) for cell in field)
    return not any(map(_is_message, field))


def _from_columns(value: dict[str, Any], own: dict[str, Any], name: str) -> list[dict[str, Any]]:
    cells = {
        key: dict(enumerate(field)) if isinstance(field, list) else field
        for key, field in value.items()
        if isinstance(field, list | dict)
    }
    labels = cells[next(iter(own))].keys()
    if uneven := [key for key in own if cells[key].keys() != labels]:
        raise InputError(f"{name}: the columns {next(iter(own))} and {uneven[0]} do not have the same rows.")
    columns = {key: column for key, column in cells.items() if column.keys() == labels}
    return [{key: column[label] for key, column in columns.items()} for label in labels]


def _zipped(columns: list[str], data: list[Any], name: str) -> list[dict[str, Any]]:
    try:
        return [_object(list(zip(columns, row, strict=True))) for row in data]
    except (TypeError, ValueError):
        raise InputError(f"{name}: each row of `data` needs one value for each of the distinct `columns`.") from None
