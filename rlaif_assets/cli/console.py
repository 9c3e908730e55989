"""How every command ends: one summary or JSON object, at most one error message, and an exit status."""

import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from typing import NoReturn

from rich.console import Console
from rich.table import Table
from rich.text import Text

from rlaif_core.errors import RlaifError, explained

INTERRUPTED = 130
LINE_CHARACTERS = 300
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: object) -> str:
    """Spell out the control characters with which a reply could drive the terminal."""
    return _CONTROLS.sub(lambda match: repr(match[0])[1:-1], str(text))


def say(text: str = "", style: str | None = None, *, stderr: bool = False) -> None:
    console = Console(stderr=stderr)
    console.print(_encodable(text, console), style=style, markup=False, emoji=False, highlight=False, soft_wrap=True)


def one_line(text: str) -> str:
    """Cut by characters, since some scripts have no spaces to cut at."""
    line = " ".join(text.split())
    return line[:LINE_CHARACTERS] + " [...]" * (len(line) > LINE_CHARACTERS)


def side_by_side(columns: Mapping[str, str]) -> None:
    console, table = Console(), Table(expand=True)
    for heading in columns:
        table.add_column(heading, ratio=1, overflow="fold")
    table.add_row(*(Text(_encodable(text, console)) for text in columns.values()))
    console.print(table)


def _encodable(text: str, console: Console) -> str:
    return printable(text).encode(console.encoding, "backslashreplace").decode(console.encoding)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=1))


def fail(message: str, status: int) -> NoReturn:
    say(f"Error: {message}", "red", stderr=True)
    sys.exit(status)


@contextmanager
def reporting(as_json: bool) -> Iterator[None]:
    """Around a command's work. What a library prints goes to standard error."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    try:
        with explained(), redirect_stdout(sys.stderr):
            yield
    except RlaifError as error:
        stop(str(error), error.exit_status, as_json)
    except KeyboardInterrupt:
        stop("Stopped. The next run goes on from the work that was finished.", INTERRUPTED, as_json)


def stop(message: str, status: int, as_json: bool) -> NoReturn:
    if as_json:
        print_json({"error": message})
    fail(message, status)
