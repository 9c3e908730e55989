"""python -m benchmarks --prompts FILE"""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Annotated, Any

import torch
import typer

from benchmarks import llama_cpp, ours
from benchmarks.processes import Timing, run_python
from benchmarks.workloads import WORKLOADS, Workload
from rlaif_core.engines.devices import pick_dtype
from rlaif_core.messages import transcript
from rlaif_core.prompts import read_prompts
from rlaif_core.settings import ComputeSettings, PromptSettings

# Each peer's best batch size on two CPU cores, or number of slots, and those that `--sweep` tries.
BEST = {"sampling": 64, "judging": 1, "dpo": 1, "llama.cpp": 64}
SWEEP = {"sampling": (32, 64, 128), "judging": (1, 4, 12), "dpo": (1, 2, 6), "llama.cpp": (16, 32, 64)}
GPU_SWEEP = {"sampling": (128, 512), "judging": (12, 48), "dpo": (6, 24)}
PEERS = {"sampling": "generate", "judging": "transformers", "dpo": "TRL", "loop": "transformers + TRL"}


def peers(workload: Workload, folder: Path, sweep: bool, best: dict[str, int]) -> Iterator[tuple[str, Timing]]:
    """A sweep leaves its fastest size in `best`, for the loop."""

    def sizes(peer: str) -> tuple[int, ...]:
        return (SWEEP if workload.device == "cpu" else GPU_SWEEP)[peer] if sweep else (best[peer],)

    stage, fastest = workload.stage, 0.0
    varied = "sampling" if workload.mode == "json" else stage  # a JSON verdict is generated
    for chosen in [best] if stage == "loop" else [best | {varied: size} for size in sizes(varied)]:
        try:
            found, peak = run_python("-m", "benchmarks.stack", stage, folder, json.dumps(chosen))
        except SystemExit as failure:
            if fastest and "out of memory" in str(failure):  # so would the larger sizes
                break
            raise
        timing = Timing(found["seconds"], found["work"], peak, found)
        if timing.rate > fastest:
            fastest = timing.rate
            best |= chosen
        yield PEERS[stage] + f", batch {chosen.get(varied)}" * sweep, timing
    if workload.name == "headline/sampling" and workload.device == "cpu" and shutil.which("llama-server"):
        for precision in ("F16", "Q8_0"):
            for slots in sizes("llama.cpp"):
                name = f"llama.cpp {precision}" + f", {slots} slots" * sweep
                yield name, llama_cpp.sampling(workload, folder, precision, slots)


def agreement(our: Timing, peer: Timing) -> str:
    if "leanings" in peer.details:
        pairs = zip(our.details["leanings"], peer.details["leanings"], strict=True)
        return f"margins within {max(abs(a - b) for a, b in pairs):.0e}"
    if "raw" in peer.details:
        equal = [a == b for a, b in zip(our.details["raw"], peer.details["raw"], strict=True)]
        return f"{sum(equal)} of {len(equal)} outputs equal"
    return ""


def main(
    prompts: Annotated[Path, typer.Option(help="A prompt file that rlaif reads.", exists=True)],
    only: Annotated[list[str] | None, typer.Option(help="Such as 'headline/*' or '*/dpo'. Repeatable.")] = None,
    skip: Annotated[int, typer.Option(help="Leave out this many of the file's first prompts.")] = 0,
    sweep: Annotated[bool, typer.Option(help="Try each peer at several batch sizes.")] = False,
    device: Annotated[str, typer.Option(help="cpu, cuda or mps. On a GPU, the peers are always swept.")] = "cpu",
    scale: Annotated[int, typer.Option(min=1, help="Take this many times the prompts, to fill a GPU.")] = 1,
    from_config: Annotated[bool, typer.Option(help="Build models with random weights, and download none.")] = False,
) -> None:
    """Time rlaif and each peer in turn. Run nothing else meanwhile."""
    if not shutil.which("llama-server"):
        print("llama-server is not on the PATH, so llama.cpp is left out.\n")
    found = read_prompts(prompts, PromptSettings(path=prompts))[skip:]
    texts = list(dict.fromkeys(transcript(prompt.messages) for prompt in found))
    if device == "cuda":  # one GPU for both sides
        os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
    if device != "cpu" and not (device in ("cuda", "mps") and torch.get_device_module(device).is_available()):
        raise SystemExit(f"There is no {device} here. --device takes cpu, cuda or mps.")
    chosen = [shape for shape in WORKLOADS if not only or any(fnmatch(shape.name, pattern) for pattern in only)]
    if device != "cpu" and any(shape.stage == "loop" for shape in chosen):  # its peer needs the stages' best sizes
        chosen = [shape for shape in WORKLOADS if shape in chosen or shape.shape == "headline"]
    dtype = str(pick_dtype(ComputeSettings(device=device))).removeprefix("torch.")
    built, best = tempfile.TemporaryDirectory(), dict(BEST)

    def model(name: str) -> str:
        if from_config and not (folder := Path(built.name, name)).exists():
            (corpus := Path(built.name, "texts.json")).write_text(json.dumps(texts))
            run_python("-m", "benchmarks.random_models", name, corpus, folder)
        return str(folder) if from_config else name

    print(f"{torch.cuda.get_device_name(device) if 'cuda' in device else device}, {dtype}. Memory is the host's.\n")
    print("| workload | peer | ours, s | peer, s | speed ratio | ours, GB | peer, GB | results |\n" + "|---" * 8 + "|")
    for shape in chosen:
        models: dict[str, Any] = {"policy": model(shape.policy), "judge": model(shape.judge)}
        workload = replace(shape, prompts=shape.prompts * scale, device=device, dtype=dtype, **models)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "experiment.yaml").write_text(json.dumps(workload.settings(texts, folder)))
            our = getattr(ours, workload.stage)(folder)
            for peer, timing in peers(workload, folder, sweep or device != "cpu", best):
                print(
                    f"| {workload.name} | {peer} | {our.seconds:.1f} | {timing.seconds:.1f} "
                    f"| {our.rate / timing.rate:.1f} | {our.peak_bytes / 1e9:.1f} | {timing.peak_bytes / 1e9:.1f} "
                    f"| {agreement(our, timing)} |",
                    flush=True,
                )


typer.run(main)
