"""The device, its dtype and its free memory."""

import gc

import psutil
import torch

from rlaif_core.errors import InputError
from rlaif_core.settings import ComputeSettings


def pick_device(compute: ComputeSettings) -> torch.device:
    if compute.device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu")
    try:
        return torch.empty(0, device=compute.device).device
    except (RuntimeError, AssertionError) as error:  # torch asserts that it was built with CUDA
        cause = str(error).splitlines()[0]
        raise InputError(f"compute.device {compute.device!r} cannot be used ({cause}). Try auto.") from None


def pick_dtype(compute: ComputeSettings) -> torch.dtype:
    """Never float16 unasked: models that were trained in bfloat16 overflow in it."""
    if compute.dtype != "auto":
        dtype: torch.dtype = getattr(torch, compute.dtype)
        return dtype
    match pick_device(compute).type:
        case "cuda" if torch.cuda.is_bf16_supported(including_emulation=False):
            return torch.bfloat16
        case "mps" if torch.backends.mps.is_macos_or_newer(14, 0):
            return torch.bfloat16
    return torch.float32


def free_bytes(device: torch.device) -> int:
    match device.type:
        case "cuda":
            cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
            return torch.cuda.mem_get_info(device)[0] + cached
        case "mps":
            return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    return int(psutil.virtual_memory().available)


def release_memory(device: torch.device) -> None:
    """Give back what nothing uses. Reference cycles keep a dropped model alive until they are collected."""
    gc.collect()
    if device.type != "cpu":
        torch.get_device_module(device).empty_cache()


def is_out_of_memory(error: RuntimeError) -> bool:
    """Only CUDA has a class for it. The other words are those of MPS and of the CPU's allocator."""
    return isinstance(error, torch.OutOfMemoryError) or any(
        words in str(error) for words in ("out of memory", "can't allocate memory", "Invalid buffer size")
    )
