"""A row of any format, and the names of the columns that mean something."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from rlaif_core.errors import InputError
from rlaif_core.reading import limits

PLURALS = ("prompts", "questions")
TURN_COLUMNS = ("messages", "conversations", "conversation", "turns")
PROMPT_COLUMNS = ("prompt", *TURN_COLUMNS, "instruction", "question", *PLURALS, "text")  # the first of equals is read

Placed = Iterator[tuple[str, object]]  # what a format gives: values, each after its place in the file


def column_name(written: str) -> str:
    return " ".join(written.lower().split())


def is_blank(value: object) -> bool:
    """pandas writes a missing value as NaN."""
    return not value.strip() if isinstance(value, str) else value is None or value != value or value == []


@dataclass(frozen=True, slots=True)
class Row:
    source: str  # such as "prompts.jsonl, line 3"
    fields: dict[str, Any]  # by `column_name`

    def get(self, column: str | None) -> Any:
        return self.fields.get(column_name(column)) if column else None

    def text(self, column: str | None) -> str:
        return "" if is_blank(value := self.get(column)) else str(value)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Report a bad value as this row's."""
        try:
            yield
        except ValueError as error:
            raise InputError(f"{self.source}: {error}.") from None


def as_row(source: str, value: object) -> Row:
    match value:
        case str():
            value = {"prompt": value}
        case [dict(), *_]:
            value = {"messages": value}
    if not isinstance(value, dict):
        raise InputError(f'{source}: expected an object such as {{"prompt": "..."}}, found {value!r:.80}.')
    row = Row(source, {column_name(name): field for name, field in value.items()})
    with row.blamed():
        if len(row.fields) < len(value):
            raise ValueError(f"two of the columns {', '.join(value)} differ only in case or spacing. Rename one")
        limits.check_row(value)
    return row


def columns_of(rows: Iterable[Row]) -> list[str]:
    return list({name: None for row in rows for name in row.fields})


def require_column(rows: list[Row], column: str, advice: str) -> None:
    if not any(column_name(column) in row.fields for row in rows):
        raise InputError(f"{rows[0].source}: no {column!r} column among {', '.join(columns_of(rows)):.300}. {advice}")
