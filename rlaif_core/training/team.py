"""The processes that train one model together, each on its own copy and its own prompts."""

import os
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Self, TypeVar

import torch
from accelerate import PartialState
from accelerate.utils import check_cuda_p2p_ib_support, gather_object, reduce
from torch import Tensor

from rlaif_core.engines.devices import pick_device
from rlaif_core.settings import ComputeSettings, TrainSettings
from rlaif_core.training.groups import Group

Item = TypeVar("Item")

_PATIENCE = timedelta(hours=6)  # for the others' loading and saving; whoever starts the team ends it if one dies


def team_size(compute: ComputeSettings, train: TrainSettings) -> int:
    """No more than this machine has GPUs or cores, and than a step has prompts."""
    places = {"cpu": os.cpu_count() or 1, "cuda": 1 if ":" in compute.device else torch.cuda.device_count()}
    return min(compute.workers, train.prompts_per_step, places.get(pick_device(compute).type, 1))


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls, rank: int, size: int, meeting: Path, compute: ComputeSettings) -> Self:
        """Once in a process, which then has its own GPU. The members meet through a file, and talk over loopback."""
        cpu = pick_device(compute).type == "cpu"
        places = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": size, "LOCAL_WORLD_SIZE": size}
        loopback = socket.if_indextoname(1)
        os.environ.update({name: str(value) for name, value in places.items()})
        os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback, NCCL_IB_DISABLE="1")
        if cpu:
            os.environ["OMP_NUM_THREADS"] = str(threads := max(torch.get_num_threads() // size, 1))
            torch.set_num_threads(threads)
        elif not check_cuda_p2p_ib_support():
            os.environ["NCCL_P2P_DISABLE"] = "1"
        backend = "gloo" if cpu else "nccl"
        PartialState(cpu, backend=backend, init_method=meeting.as_uri(), rank=rank, world_size=size, timeout=_PATIENCE)
        return cls(rank, size)

    def share(self, groups: Sequence[Group]) -> Sequence[Group]:
        """This member's prompts of a step, which may be none. Dealt by size, so that the members finish together."""
        return sorted(groups, key=lambda group: -group.tokens)[self.rank :: self.size] if self.size > 1 else groups

    def gather(self, items: list[Item]) -> list[Item]:
        """Every member's items, for every member."""
        return gather_object(items) if self.size > 1 else items

    def add_gradients(self, parameters: Sequence[Tensor]) -> None:
        """The sum, as the loss already has one divisor. A parameter that no member's pass reached keeps no gradient."""
        if self.size > 1:
            reached = self.gather([number for number, value in enumerate(parameters) if value.grad is not None])
            for value in (parameters[number] for number in sorted(set(reached))):
                value.grad = reduce(torch.zeros_like(value) if value.grad is None else value.grad, "sum")
