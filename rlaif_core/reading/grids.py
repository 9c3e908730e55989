"""Cells under a header, as in a CSV file or a sheet."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from rlaif_core.errors import InputError
from rlaif_core.reading.rows import PLURALS, Placed, column_name, is_blank

TOP = 20  # a header is looked for in this many filled rows

Line = tuple[int, Sequence[Any]]  # a row's number and cells

_MESSAGES = re.compile(r"""\s*\[\s*\{\s*["'](role|content|from|value)["']\s*:""")
_NO_NAME = re.compile(r"[\d.,]+|.*[.?!]|(\S+ ){4}.*")


class Encoded(str):
    """A cell's text that spells a list of messages, as a cell can hold no list."""


@dataclass(frozen=True)
class Header:
    number: int
    names: list[str]  # empty for a column without a name

    @property
    def width(self) -> int:
        """Up to the last named column."""
        return max(index for index, name in enumerate(self.names, 1) if name)

    def doubt(self) -> tuple[bool, int, int]:
        """Orders the rows that could be the header. "Prompts" alone in its row may well be a title."""
        return "".join(self.names) in PLURALS, self.number, -len(self.names)


def filled(cells: Sequence[Any]) -> int:
    return sum(not is_blank(cell) for cell in cells)


def could_be_names(cells: Sequence[Any], known: Collection[str]) -> bool:
    """A row of data may hold a word such as "question", but beside a number or a sentence."""
    names = {column_name(str(cell)) for cell in cells}
    return not names.isdisjoint(known) and not any(_NO_NAME.fullmatch(name) for name in names.difference(known))


def find_header(top: Sequence[Line], known: Collection[str]) -> Header | None:
    """The first of these filled rows that names a known column and has only titles above it."""
    headers = []
    for index, (number, cells) in enumerate(top):
        names = [column_name(str(cell)) for cell in cells]
        if any(name in known for name in names) and (not index or _set_apart(top[:index], number, cells, known)):
            headers.append(Header(number, names))
    return min(headers, key=Header.doubt, default=None)


def _set_apart(above: Sequence[Line], number: int, cells: Sequence[Any], known: Collection[str]) -> bool:
    last_number, last = above[-1]
    title = filled(last) == 1 and (len(above) == 1 or str(last[0]).startswith("#"))
    narrower = all(filled(row) == 1 < filled(cells) or _extent(row) < _extent(cells) for _, row in above)
    blank_between = last_number + sum(str(cell).count("\n") for cell in last) < number - 1
    return title or narrower or (blank_between and could_be_names(cells, known))


def _extent(cells: Sequence[Any]) -> int:
    return max(index for index, cell in enumerate(cells) if not is_blank(cell))


def no_header(name: str, first: Sequence[Any]) -> InputError:
    cells = ", ".join(str(cell) for cell in first if not is_blank(cell))
    return InputError(
        f"{name} has no header with a prompt column, such as prompt, question or text. Its first row is: {cells:.200}. "
        "Name the right column in prompts.column, or add a header."
    )


def grid_rows(header: Header, lines: Iterable[Line], name: str, place: str) -> Placed:
    """The filled rows below the header, without a header that is repeated where two tables were joined."""
    named = [column for column in header.names if column]
    if repeated := [column for column in dict.fromkeys(named) if named.count(column) > 1]:
        raise InputError(f"{name}, {place} {header.number}: two columns are named {repeated[0]!r}. Rename one.")
    for number, cells in lines:
        if number > header.number and filled(cells):
            row = {column: _cell(cell) for column, cell in zip(header.names, cells, strict=False) if column}
            if len(named) == 1 or any(column_name(str(row.get(column)).lstrip("\ufeff")) != column for column in named):
                yield f"{place} {number}", row


def _cell(cell: Any) -> Any:
    return Encoded(cell) if isinstance(cell, str) and _MESSAGES.match(cell) else cell
