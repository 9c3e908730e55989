"""CSV and TSV. Every cell stays text, and the delimiter is the one under which the file has a header."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from rlaif_core.errors import InputError
from rlaif_core.reading import limits
from rlaif_core.reading.grids import TOP, Header, Line, filled, find_header, grid_rows, no_header
from rlaif_core.reading.rows import Placed

_DELIMITERS = ",\t;|"
_QUOTING = 'Put the whole cell in quotes, and write each quote inside it twice ("")'
_LONE_CELL = re.compile(r'(?:"((?:[^"]++|"")*+)"[ \t]*|(.*))(?:\n|\Z)')


def delimited_rows(text: str, name: str, known: Collection[str]) -> Placed:
    csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_CHARACTERS))
    stated = re.match(r'"?sep=(.)"?\1*$', text, re.IGNORECASE | re.MULTILINE)
    text = text[stated.end() :] if stated else text
    tops = {delimiter: _top(text, delimiter) for delimiter in (stated[1] if stated else _DELIMITERS)}
    headers = {delimiter: header for delimiter, top in tops.items() if (header := find_header(top, known))}
    if not headers:
        if first := max((top[0][1] for top in tops.values() if top), key=len, default=None):
            raise no_header(name, first)
        return iter(())
    delimiter = min(headers, key=lambda delimiter: headers[delimiter].doubt())
    header = headers[delimiter]
    lines = _one_column(text, name) if len(header.names) == 1 else _columns(text, name, delimiter, header)
    return grid_rows(header, lines, name, "line")


def _records(text: str, delimiter: str, **dialect: Any) -> Iterator[Line]:
    reader, number = csv.reader(io.StringIO(text), delimiter=delimiter, **dialect), 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        problem = limits.TOO_LONG if "limit" in str(error) else f"a quote is not closed where its cell ends. {_QUOTING}"
        raise csv.Error(f"line {number}: {problem}") from None


def _top(text: str, delimiter: str) -> list[Line]:
    lines = _records(text[: 2**20], delimiter, skipinitialspace=True)
    return list(islice((line for line in lines if filled(line[1])), TOP))


def _one_column(text: str, name: str) -> Iterator[Line]:
    """With no second column, a comma needs no quotes, and a line may open with a quoted word."""
    number = 1
    for cell in _LONE_CELL.finditer(text):
        quoted, bare = cell.groups()
        if quoted is None and bare.startswith('"') and bare.count('"') % 2:
            raise InputError(f"{name}, line {number}: a quote is not closed. {_QUOTING}.")
        yield number, [bare if quoted is None else quoted.replace('""', '"')]
        number += cell[0].count("\n")


def _columns(text: str, name: str, delimiter: str, header: Header) -> list[Line]:
    spaced = f"{delimiter} " in text.split("\n", header.number)[header.number - 1]
    try:
        lines = _below(header, _records(text, delimiter, skipinitialspace=spaced, strict=True), name)
    except csv.Error as error:
        if delimiter == "\t":  # many TSV writers quote nothing
            with suppress(csv.Error):
                lines = _below(header, _records(text, delimiter, quoting=csv.QUOTE_NONE), name)
                if all(len(cells) == len(header.names) for _, cells in lines):
                    return lines
        raise InputError(f"{name}, {error}.") from None
    even, width = len({len(cells) for _, cells in lines}) == 1, header.width
    for number, cells in lines:
        if filled(cells[width:]) or (len(cells) > len(header.names) and not even):
            raise InputError(
                f"{name}, line {number}: the row has more cells than the header's {width}. "
                f"Put a cell that holds {delimiter!r} in quotes, or name every column."
            )
        if not even and any(cell.startswith(" ") for cell in cells[1:]):  # a short row has room for a split sentence
            raise InputError(
                f"{name}, line {number}: {delimiter!r} and a space could end a cell or be part of it. "
                "Put the whole cell in quotes, or remove the space."
            )
    return lines


def _below(header: Header, records: Iterable[Line], name: str) -> list[Line]:
    lines = list(islice((line for line in records if line[0] > header.number and filled(line[1])), limits.ROWS + 1))
    limits.check_count(name, len(lines))
    return lines
