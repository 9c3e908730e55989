"""Apply an engine to the shards of requests that the store lacks. All caching and resuming of rows is here."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import Generic, TypeVar

from pydantic import TypeAdapter

from rlaif_assets.progress import progress
from rlaif_assets.store.rows import Rows
from rlaif_core.digests import digest
from rlaif_core.errors import InputError, RlaifError
from rlaif_core.protocols import Case, Draw, Reply

Request = TypeVar("Request", Draw, Case, Reply)
Answer = TypeVar("Answer")

Engine = Callable[[Sequence[Request]], Iterable[tuple[Request, Answer]]]
Load = Callable[[], Engine[Request, Answer]]  # for workers, it must pickle, and should be small
Work = Callable[[], Iterable[tuple[Request, Answer]]]  # gives one shard's answers, or raises its failure
Spread = Callable[[Load[Request, Answer], Sequence[Sequence[Request]]], Iterable[Work[Request, Answer]]]

COMMIT_SECONDS, SHARD_COMMIT_SECONDS, PAID_COMMIT_SECONDS = 20, 1, 0.01
MAX_FAILURES_IN_A_ROW = 3


def in_turn(load: Load[Request, Answer], shards: Sequence[Sequence[Request]]) -> list[Work[Request, Answer]]:
    """In this process."""
    engine = load()
    return [partial(engine, shard) for shard in shards]


@dataclass
class Stored(Generic[Request, Answer]):
    """Stands in for an engine, and loads the real one only if an answer is missing."""

    label: str
    rows: Rows
    load: Load[Request, Answer]
    codec: TypeAdapter[Answer]
    shard_size: int | None  # None for a server, which takes all the requests at once and whose answers cost money
    approve: Callable[[Sequence[Request]], None] = lambda missing: None  # raises if they must not be computed
    lasting: Callable[[Answer], bool] = lambda answer: True  # any other answer is asked for again by the next run
    spread: Spread[Request, Answer] = in_turn
    computed: set[Request] = field(default_factory=set)

    def __call__(self, requests: Sequence[Request]) -> list[tuple[Request, Answer]]:
        answers = self.known(requests)
        if missing := [request for request in dict.fromkeys(requests) if request not in answers]:
            self.approve(missing)
            with progress(self.label) as report:
                answers |= self._compute(missing, report)
        return [(request, answers[request]) for request in dict.fromkeys(requests)]

    def known(self, requests: Sequence[Request]) -> dict[Request, Answer]:
        by_key = {_key(request): request for request in requests}
        return {by_key[key]: self.codec.validate_json(value) for key, value in self.rows.get(list(by_key)).items()}

    def _compute(self, missing: list[Request], report: Callable[[float], None]) -> dict[Request, Answer]:
        """A failed shard does not stop the others, so that the next run has only that one to do."""
        shards, failure, in_a_row = list(_shards(missing, self.shard_size or len(missing))), None, 0
        answers: dict[Request, Answer] = {}
        with _Commits(self.rows, COMMIT_SECONDS if self.shard_size else PAID_COMMIT_SECONDS) as commits:
            for work in self.spread(self.load, shards):
                try:
                    for request, answer in work():
                        answers[request] = answer
                        if self.lasting(answer):
                            commits.add(_key(request), self.codec.dump_json(answer).decode())
                        self.computed.add(request)
                        report(len(answers) / len(missing))
                    in_a_row = 0
                except InputError:
                    raise
                except (RlaifError, RuntimeError) as error:  # torch's class for a device's faults
                    failure, in_a_row = str(error), in_a_row + 1
                commits.commit(after=SHARD_COMMIT_SECONDS)
                if in_a_row == MAX_FAILURES_IN_A_ROW:
                    break
        if failure is not None:
            raise RlaifError(
                f"{self.label} failed: {failure.rstrip('.')}. {len(answers)} of {len(missing)} answers are stored, and "
                "the next run asks for the rest."
            )
        return answers


def _key(request: Request) -> str:
    return digest(vars(request))


def _shards(requests: Sequence[Request], size: int) -> Iterator[list[Request]]:
    """A prompt's requests stay together, since they share most of their tokens."""
    shard: list[Request] = []
    for _, of_prompt in groupby(requests, key=lambda request: request.prompt):
        shard += of_prompt
        if len(shard) >= size:
            yield shard
            shard = []
    if shard:
        yield shard


class _Commits:
    """Stores answers between shards and, while a shard is slow, on a timer.

    A quick shard is thus stored whole or not at all, and a resumed run forms the unbroken run's batches.
    """

    def __init__(self, rows: Rows, seconds: float) -> None:
        self._rows, self._seconds, self._last = rows, seconds, time.monotonic()
        self._pending: dict[str, str] = {}
        self._ended, self._writing = threading.Event(), threading.Lock()
        self._timer = threading.Thread(target=self._keep_committing, daemon=True)

    def __enter__(self) -> "_Commits":
        self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._timer.join()
        self.commit(after=0)

    def add(self, key: str, value: str) -> None:
        self._pending[key] = value

    def commit(self, after: float) -> None:
        """Unless the last commit was less than `after` seconds ago."""
        with self._writing:
            if time.monotonic() - self._last >= after and (batch := self._pending.copy()):
                self._rows.put(batch)
                self._last = time.monotonic()
                for key in batch:
                    del self._pending[key]

    def _keep_committing(self) -> None:
        while not self._ended.wait(self._seconds / 4):
            with suppress(RlaifError):  # the answers stay pending, and the closing commit reports the cause
                self.commit(after=self._seconds * 3 / 4)
