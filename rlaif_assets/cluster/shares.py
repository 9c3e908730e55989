"""What each worker gets of a cluster."""

from collections.abc import Mapping, Sequence

from rlaif_core.errors import InputError
from rlaif_core.settings import ComputeSettings


def share_of(nodes: Sequence[Mapping[str, float]], compute: ComputeSettings) -> dict[str, int]:
    """One GPU or, without any, as many cores as each worker can have on one node."""
    cores = [int(node.get("CPU", 0)) for node in nodes]
    gpus = sum(int(node.get("GPU", 0)) for node in nodes)
    on_gpu = compute.device == "cuda" or (compute.device == "auto" and gpus > 0)
    kind, count = ("GPU", gpus) if on_gpu else ("CPU", sum(cores))
    if count < compute.workers:
        raise InputError(
            f"compute.workers is {compute.workers}, and each worker needs a {kind}, of which Ray has {count}. "
            f"Lower compute.workers{', set compute.device to cpu' * on_gpu}, or use a cluster with more."
        )
    if on_gpu:
        return {"CPU": 1, "GPU": 1}
    return {"CPU": max(n for n in range(1, max(cores) + 1) if sum(each // n for each in cores) >= compute.workers)}
