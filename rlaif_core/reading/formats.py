"""One file's rows, by its suffix."""

import gzip
import io
import re
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import BinaryIO, cast

from rlaif_core.errors import InputError
from rlaif_core.messages import SIDES
from rlaif_core.reading import limits
from rlaif_core.reading.delimited import delimited_rows
from rlaif_core.reading.grids import could_be_names
from rlaif_core.reading.json_values import json_rows
from rlaif_core.reading.rows import PROMPT_COLUMNS, Placed, Row, as_row, column_name
from rlaif_core.reading.workbooks import workbook_rows


def format_of(path: PurePath) -> str:
    return PurePath(path.name.lower().removesuffix(".gz")).suffix


def stem_of(name: str) -> str:
    """What the same rows' names share in any format."""
    return re.sub(r"(\.chat)?\.\w+(\.gz)?$", "", name, flags=re.IGNORECASE)


def read_rows(path: Path, name: str | None = None, column: str | None = None) -> list[Row]:
    """`name` stands for the file in messages. `column` helps to tell a header, as the usual names do."""
    name, read = name or path.name, READERS.get(format_of(path))
    if read is None:
        raise InputError(f"{name} does not end in {', '.join(READERS)}. Rename it, or save it in one of these formats.")
    known, rows = {*PROMPT_COLUMNS, *SIDES, column_name(column or "prompt")}, []
    try:
        with _opened(path, name) as file:
            for place, value in read(file, name, known):
                rows.append(as_row(f"{name}, {place}", value))
                limits.check_count(name, len(rows))
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    except UnicodeError:
        raise InputError(f'{name} is not valid UTF-8 text. Save it as UTF-8 (in Excel, "CSV UTF-8").') from None
    if not rows:
        raise InputError(f"{name} holds no rows.")
    return rows


@contextmanager
def _opened(path: Path, name: str) -> Iterator[BinaryIO]:
    if path.suffix.lower() != ".gz":
        with path.open("rb") as file:
            yield file
        return
    with gzip.open(path) as unpacked:
        size = 0
        while chunk := unpacked.read(2**22):  # measured first, so that a refusal needs no memory
            limits.check_size(f"{name}, once unpacked,", size := size + len(chunk))
        unpacked.seek(0)
        yield cast(BinaryIO, io.BytesIO(unpacked.read()))


def _as_text(read: Callable[[str, str, Collection[str]], Placed]) -> Callable[[BinaryIO, str, Collection[str]], Placed]:
    def rows(file: BinaryIO, name: str, known: Collection[str]) -> Placed:
        with io.TextIOWrapper(file, encoding="utf-8-sig") as decoded:
            text = decoded.read()
        if "\0" in text:
            raise InputError(f"{name} holds a NUL character, as UTF-16 or a damaged file does. Save it as UTF-8.")
        if text.startswith("version https://git-lfs."):
            raise InputError(f"{name} is a Git LFS pointer, and not the data. Run `git lfs pull`.")
        if fenced := re.fullmatch(r"```\w*(\n.*\n)```\s*", text, re.DOTALL):  # as copied from a chat
            text = fenced[1]
        return read(text, name, known)

    return rows


def _plain_text(text: str, name: str, known: Collection[str]) -> Placed:
    """One prompt on each line. But editors also save JSON as .txt, and spreadsheets their tables."""
    first = text.lstrip().partition("\n")[0].rstrip()
    if re.fullmatch(r'[\[{]|\{\s*".*\}|\[\s*(\{\s*)?".*[\]},]', first):
        return json_rows(text, name, known)
    if could_be_names([cell.strip('"') for cell in re.split("[\t,;]", first)], known):
        return delimited_rows(text, name, known)
    return ((f"line {number}", line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip())


def _parquet(file: BinaryIO, name: str, known: Collection[str]) -> Placed:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        table = pq.ParquetFile(file)
        limits.check_count(name, table.metadata.num_rows)
        stated = sum(table.metadata.row_group(group).total_byte_size for group in range(table.num_row_groups))
        size, number = 0, 0
        limits.check_size(f"{name}, once unpacked,", stated)
        for batch in table.iter_batches(256):  # the stated size counts a repeated value once
            limits.check_size(f"{name}, once unpacked,", size := size + batch.nbytes)
            for row in batch.to_pylist():
                yield f"row {(number := number + 1)}", row
    except pa.ArrowException as error:
        raise InputError(f"Cannot read {name} as Parquet: {error}") from None


READERS: dict[str, Callable[[BinaryIO, str, Collection[str]], Placed]] = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), _as_text(json_rows)),
    **dict.fromkeys((".csv", ".tsv"), _as_text(delimited_rows)),
    ".txt": _as_text(_plain_text),
    ".parquet": _parquet,
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), workbook_rows),
}
