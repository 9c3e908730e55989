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


def find_header(top: Sequence[Line], known: Collection[str]) -> Header | None:
    """The first of these filled rows that names a known column and has only titles above it."""
    headers = []
    for index, (number, cells) in enumerate(top):
        names = [column_name(str(cell)) for cell in cells]
        above_number, above = top[index - 1] if index else (number, ())
        title = filled(above) == 1 and (index == 1 or str(above[0]).startswith("#"))
        set_apart = title or above_number < number - 1 or filled(above) < filled(cells)
        if set_apart and any(name in known for name in names):
            headers.append(Header(number, names))
    return min(headers, key=Header.doubt, default=None)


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
