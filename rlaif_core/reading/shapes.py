"""Where a row's prompt is, in the usual layouts of prompt sets."""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from rlaif_core.errors import InputError
from rlaif_core.messages import Messages, as_messages
from rlaif_core.reading.grids import Encoded
from rlaif_core.reading.rows import (
    PROMPT_COLUMNS,
    TURN_COLUMNS,
    Row,
    as_row,
    column_name,
    columns_of,
    is_blank,
    require_column,
)

ASK_FOR_COLUMN = "Name the right one in prompts.column."
_LIST = re.compile(r"""\s*\[\s*[{"'\]]""")


def prompt_columns(rows: list[Row], named: str | None) -> list[str]:
    """The columns to take each row's prompt from, in order. There are none if the file has no usual one.

    Several are fine where the others only repeat the first one's text, as `messages` often does with `prompt`.
    """
    if named:
        require_column(rows, named, ASK_FOR_COLUMN)
        return [column_name(named)]
    present = columns_of(rows)
    columns = [column for column in PROMPT_COLUMNS if column in present]
    columns = [column for column in columns if any(isinstance(row.get(column), str | list) for row in rows)] or columns
    for row in rows if len(columns) > 1 else ():
        given = [column for column in columns if not is_blank(row.get(column))]
        if others := [column for column in given[1:] if not _repeats(row, column, given[0])]:
            raise InputError(
                f"{row.source}: the prompt could be in the column {' or '.join(map(repr, [given[0], *others]))}. "
                + ASK_FOR_COLUMN
            )
    return columns


def prompts_in(row: Row, columns: Sequence[str]) -> list[Messages]:
    """One prompt, or one for each of an instruction's instances."""
    column = next((column for column in columns if not is_blank(row.get(column))), None)
    if column is None:
        return [as_messages("")]
    if column != "instruction" or not isinstance(instruction := _decoded(row, column), str):
        return [turns_in(row, column)]
    instances = _decoded(row, "instances")
    cases = (
        [as_row(row.source, case) for case in instances if isinstance(case, dict)]
        if isinstance(instances, list)
        else []
    )
    inputs = [case.text("input") or case.text("context") for case in cases or [row]]
    return [as_messages(f"{instruction}\n\n{given}" if given else instruction) for given in inputs]


def turns_in(row: Row, column: str, role: str = "user") -> Messages:
    match value := _decoded(row, column):
        case [str(first), *_] if column == "turns":  # the later ones follow replies that do not exist yet
            value = first
        case {"role": _} | {"from": _}:
            value = [value]
    return as_messages(value, role)


def _decoded(row: Row, column: str) -> Any:
    """A list that was saved as text, in JSON or as Python prints it."""
    value = row.get(column)
    listed = column in (*TURN_COLUMNS, "instances") and isinstance(value, str) and _LIST.match(value)
    if not (listed or isinstance(value, Encoded)):
        return value
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            decoded = parse(value.strip())
            json.dumps(decoded, ensure_ascii=False).encode()
            if column != "turns" or parse is json.loads or not re.search(r"""['"]\s+['"]""", value):
                return decoded  # NumPy prints no commas, and Python would join such strings into one
    raise ValueError(f"{column} opens like a list, but is not valid JSON: {value!r:.80}")


def _repeats(row: Row, column: str, first: str) -> bool:
    with row.blamed():
        asked = [turn.content for turn in turns_in(row, first) if turn.role == "user"]
    try:
        other = " ".join(" ".join(turn.content for turn in turns_in(row, column)).split())
    except ValueError:
        other = " ".join(" ".join(_texts(row.get(column))).split())
    return all(" ".join(text.split()) in other for text in asked[:1])


def _texts(value: object) -> list[str]:
    """Of messages that could not be a prompt themselves, such as those with a tool's turn."""
    if isinstance(value, dict | list):
        return [text for part in (value.values() if isinstance(value, dict) else value) for text in _texts(part)]
    return [str(value)]
