"""Progress on standard error: a bar in a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

LOG_SECONDS = 15


@contextmanager
def progress(label: str) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the share that is done."""
    if sys.stderr.isatty():
        with Progress(*Progress.get_default_columns(), TimeElapsedColumn(), console=Console(stderr=True)) as bar:
            task = bar.add_task(label.ljust(36), total=1)
            yield lambda done: bar.update(task, completed=done)
        return

    logged = time.monotonic()

    def log(done: float) -> None:
        nonlocal logged
        if done == 1 or time.monotonic() - logged > LOG_SECONDS:
            logged = time.monotonic()
            note(f"{label}: {done:.0%}")

    note(label)
    yield log


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
