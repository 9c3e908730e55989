"""python -m benchmarks --prompts FILE"""

import json
import shutil
import tempfile
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Annotated

import typer

from benchmarks import llama_cpp, ours
from benchmarks.processes import Timing, run_python
from benchmarks.workloads import WORKLOADS, Workload

# Each peer's best batch size, or number of slots, as found with `--sweep`.
BEST = {"sampling": 64, "judging": 1, "dpo": 1, "llama.cpp": 64}
SWEEP = {"sampling": (32, 64, 128), "judging": (1, 4, 12), "dpo": (1, 2, 6), "llama.cpp": (16, 32, 64)}
PEERS = {"sampling": "generate", "judging": "transformers", "dpo": "TRL", "loop": "transformers + TRL"}


def peers(workload: Workload, folder: Path, sweep: bool) -> Iterator[tuple[str, Timing]]:
    def sizes(peer: str) -> tuple[int, ...]:
        return SWEEP[peer] if sweep else (BEST[peer],)

    stage = workload.stage
    for chosen in [BEST] if stage == "loop" else [BEST | {stage: size} for size in sizes(stage)]:
        found, peak = run_python("-m", "benchmarks.stack", stage, folder, json.dumps(chosen))
        yield (
            PEERS[stage] + f", batch {chosen.get(stage)}" * sweep,
            Timing(found["seconds"], found["work"], peak, found),
        )
    if workload.name == "headline/sampling" and shutil.which("llama-server"):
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
) -> None:
    """Time rlaif and each peer in turn. Run nothing else meanwhile."""
    if not shutil.which("llama-server"):
        print("llama-server is not on the PATH, so llama.cpp is left out.\n")
    print("| workload | peer | ours, s | peer, s | speed ratio | ours, GB | peer, GB | results |\n" + "|---" * 8 + "|")
    for workload in WORKLOADS:
        if only and not any(fnmatch(workload.name, pattern) for pattern in only):
            continue
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "experiment.yaml").write_text(json.dumps(workload.settings(prompts, skip, folder)))
            our = getattr(ours, workload.stage)(folder)
            for peer, timing in peers(workload, folder, sweep):
                print(
                    f"| {workload.name} | {peer} | {our.seconds:.1f} | {timing.seconds:.1f} "
                    f"| {our.rate / timing.rate:.1f} | {our.peak_bytes / 1e9:.1f} | {timing.peak_bytes / 1e9:.1f} "
                    f"| {agreement(our, timing)} |",
                    flush=True,
                )


typer.run(main)
