"""How much the reader takes. docs/data.md states these limits."""

from rlaif_core.errors import InputError

BYTES = 2 * 2**30  # of a file, packed or unpacked, and of a folder's files together
ROWS = 2_000_000
ROW_CHARACTERS = 10_000_000
DEPTH = 50
CELLS = 50_000_000  # of a sheet, up to its last filled row and column

TOO_LONG = f"the row is over the limit of {ROW_CHARACTERS:,} characters"
TOO_DEEP = f"the row is nested deeper than the limit of {DEPTH} levels"


def check_size(name: str, size: int) -> None:
    if size > BYTES:
        raise InputError(f"{name} is over the limit of {BYTES / 2**30:g} GiB. Name a part of the data.")


def check_count(name: str, rows: int) -> None:
    if rows > ROWS:
        raise InputError(f"{name} is over the limit of {ROWS:,} rows. Name a part of the data.")


def check_row(row: object) -> None:
    if _length(row, 1) > ROW_CHARACTERS:
        raise ValueError(TOO_LONG)


def _length(value: object, depth: int) -> int:
    if isinstance(value, str):
        return len(value)
    if not isinstance(value, dict | list | tuple):
        return 1
    if depth > DEPTH:
        raise ValueError(TOO_DEEP)
    return sum([_length(part, depth + 1) for part in (value.values() if isinstance(value, dict) else value)])
