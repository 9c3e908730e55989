"""Many calls at once, each result handed on as it arrives."""

import threading
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.pool import ThreadPool
from typing import TypeVar

from rlaif_core.errors import RlaifError

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_FAILURES_IN_A_ROW = 16  # or as many as run at once, if that is more


class FailedCall(RlaifError):
    """One call got no answer, and others still may."""


def call_all(
    call: Callable[[Item, threading.Event], Result], items: Sequence[Item], concurrency: int
) -> Iterator[tuple[Item, Result]]:
    """Yields every result, then raises one error if any is missing. An error other than FailedCall stops the rest.

    The calls under way are paid for, so they are still awaited, but `call` is to start nothing once its event is set.
    The pool's threads are daemons, unlike an executor's, so that Ctrl-C waits for no call.
    """
    stop = threading.Event()

    def attempt(item: Item) -> tuple[Item, Result] | RlaifError | None:
        try:
            return None if stop.is_set() else (item, call(item, stop))
        except RlaifError as error:
            return error

    cause: RlaifError | None = None
    missing, in_a_row = len(items), 0
    pool = ThreadPool(max(min(concurrency, len(items)), 1))
    try:
        for outcome in pool.imap_unordered(attempt, items):
            if isinstance(outcome, tuple):
                missing, in_a_row = missing - 1, 0
                yield outcome
            elif not stop.is_set():
                cause, in_a_row = outcome, in_a_row + 1
                if not isinstance(cause, FailedCall) or in_a_row >= max(MAX_FAILURES_IN_A_ROW, concurrency):
                    stop.set()
    finally:
        stop.set()
        pool.terminate()
    if isinstance(cause, FailedCall):
        raise RlaifError(f"{missing} of {len(items)} calls have no answer. {cause}")
    if cause:
        raise cause
