"""The clock that times an asset. It stands still while torch and its kin are imported."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_pauses: list[float] = []


def now() -> float:
    return time.perf_counter() - sum(_pauses)


@contextmanager
def paused() -> Iterator[None]:
    started = now()
    yield
    _pauses.append(now() - started)
