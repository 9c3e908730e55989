"""A run's workers on Ray. Ray is imported and started only when they get a shard."""

import re
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from rlaif_assets import clock
from rlaif_assets.shards import Load, Work
from rlaif_core.errors import InputError
from rlaif_core.settings import ComputeSettings

if TYPE_CHECKING:
    from rlaif_assets.cluster.actors import Actors


class Workers:
    def __init__(self, compute: ComputeSettings) -> None:
        self._compute = compute
        self._actors: Actors | None = None
        self._connected = False

    def check(self) -> None:
        """Raise what can be seen to be wrong without starting Ray."""
        address, device = self._compute.ray, self._compute.device
        if not address:
            return
        if not find_spec("ray"):
            raise InputError(
                "compute.ray needs Ray, which is not installed. Run `pip install '.[ray]'` in rlaif's clone or "
                "`pip install ray` anywhere, or remove compute.ray."
            )
        head = re.fullmatch(r"(?:[\w.-]+|\[[0-9a-fA-F:]+\]):(\d{1,5})", address)
        if address != "local" and not (head and int(head[1]) < 2**16):
            raise InputError(
                f"compute.ray must be local, or the HOST:PORT of a cluster's head such as head:6379, not {address!r}."
            )
        if device.startswith("cuda:"):
            raise InputError(
                f"compute.device cannot be {device} on Ray, which gives each worker a GPU. Set it to cuda, and "
                "choose the GPUs with CUDA_VISIBLE_DEVICES."
            )

    def spread(self, load: Load[Any, Any], shards: Sequence[Sequence[Any]]) -> Iterator[Work[Any, Any]]:
        if not self._actors:
            self.check()
            with clock.paused():
                from rlaif_assets.cluster.actors import Actors
                from rlaif_assets.cluster.connection import connect

            self._connected = True
            connect(str(self._compute.ray))
            self._actors = Actors(self._compute)
        return self._actors.spread(load, shards)

    def free(self) -> None:
        """End the workers, which gives their memory back. Ray stays, for the next ones."""
        actors, self._actors = self._actors, None
        if actors:
            actors.free()

    def close(self) -> None:
        self.free()
        if self._connected:
            from rlaif_assets.cluster.connection import disconnect

            disconnect()
