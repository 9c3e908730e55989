"""The workers, as Ray actors. Ray places them, hands out the shards, restarts a lost one and repeats its shard."""

import pickle
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util import ActorPool, placement_group, placement_group_table, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from rlaif_assets.cluster.connection import gist
from rlaif_assets.cluster.shares import share_of
from rlaif_assets.progress import note
from rlaif_assets.shards import Engine, Load, Work
from rlaif_core.errors import RlaifError
from rlaif_core.settings import ComputeSettings

ROOM_SECONDS = 120
SHARD_RETRIES = 2


class Worker:
    """Holds one engine at a time. Each shard comes with its loader, so a restarted worker needs no setting up."""

    def __init__(self) -> None:
        self._engines: dict[bytes, Engine[Any, Any]] = {}

    def answer(self, load: bytes, shard: Sequence[Any]) -> list[Any]:
        if load not in self._engines:
            self._engines.clear()
            self._engines[load] = pickle.loads(load)()
        return list(self._engines[load](shard))


class Actors:
    def __init__(self, compute: ComputeSettings) -> None:
        nodes = ray.nodes()  # type: ignore[no-untyped-call]
        share = share_of([node["Resources"] for node in nodes if node["Alive"]], compute)
        self._wanted = f"{compute.workers}, each with " + " and ".join(f"{n} {kind}" for kind, n in share.items())
        note(f"Ray workers: {self._wanted}")
        self._room = placement_group([dict(share)] * compute.workers)
        worker = ray.remote(Worker).options(
            num_cpus=share["CPU"],  # which Ray makes the worker's number of threads
            num_gpus=share.get("GPU", 0),
            max_restarts=-1,
            max_task_retries=SHARD_RETRIES,
            scheduling_strategy=PlacementGroupSchedulingStrategy(self._room),
        )
        self._actors: list[Any] = [worker.remote() for _ in range(compute.workers)]
        self._latest: dict[Any, Any] = {}  # each actor's last call

    def spread(self, load: Load[Any, Any], shards: Sequence[Sequence[Any]]) -> Iterator[Work[Any, Any]]:
        pool, pickled = ActorPool(self._actors), pickle.dumps(load)
        for shard in shards:
            pool.submit(partial(self._ask, pickled), shard)
        for _ in shards:
            try:
                yield partial(list, self._next_answers(pool))
            except RayError as error:
                yield partial(_fail, error)

    def free(self) -> None:
        for call in self._latest.values():
            ray.cancel(call)  # else Ray tells the user that it will try again
        for actor in self._actors:
            ray.kill(actor)
        remove_placement_group(self._room)

    def _ask(self, load: bytes, actor: Any, shard: Sequence[Any]) -> Any:
        self._latest[actor] = actor.answer.remote(load, shard)
        return self._latest[actor]

    def _next_answers(self, pool: ActorPool) -> Any:
        """Ray would wait for ever for room, both at the start and after losing a node."""
        placed = time.monotonic()
        while time.monotonic() - placed < ROOM_SECONDS:
            if not pool.has_next():  # type: ignore[no-untyped-call]
                raise RlaifError("No Ray worker can start. Install rlaif with Ray on every node, and run again.")
            # On the main thread, Ray would turn Dagster's exception for Ctrl-C into a SystemError.
            with ThreadPoolExecutor(1) as aside, suppress(TimeoutError):
                return aside.submit(pool.get_next_unordered, timeout=1).result()
            if placement_group_table(self._room)["state"] == "CREATED":
                placed = time.monotonic()
        raise RlaifError(
            f"For {ROOM_SECONDS} seconds, Ray has had no room for the workers ({self._wanted}). Other jobs hold the "
            "cluster, or it lost a node: see `ray status`. Run again later or with fewer compute.workers; finished "
            "work is kept."
        )


def _fail(error: RayError) -> NoReturn:
    """As the shard would have failed in this process. A bug keeps the worker's traceback."""
    if not isinstance(error, RayTaskError):
        raise RlaifError(f"a Ray worker was lost each time that it tried a shard ({gist(error)})") from error
    raise error.cause if isinstance(error.cause, RlaifError | RuntimeError | OSError) else error
