"""python -m benchmarks.scale: many prompts through the store, resolution and export, with stand-in engines."""

import json
import os
import random
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from unittest.mock import patch

from benchmarks.processes import run_python
from rlaif_assets.loaders import Loaders
from rlaif_assets.standalone import write_pairs
from rlaif_core.protocols import Case, Completion, Draw
from rlaif_core.verdicts import Verdict, verdict_from_labels

SIZES = (10_000, 100_000)


def text(seed: int, characters: int) -> str:
    return random.Random(seed).randbytes(characters // 2).hex()


def sample(draws: Sequence[Draw]) -> Iterator[tuple[Draw, Completion]]:
    for draw in draws:
        reply = text(draw.seed, 256)
        yield draw, Completion(reply, reply, "stop", 64)


def judge(cases: Sequence[Case]) -> Iterator[tuple[Case, Verdict]]:
    for case in cases:
        yield case, verdict_from_labels(*((0.8, 0.1) if case.replies[0] > case.replies[1] else (0.2, 0.7)))


def measure(prompts: int) -> dict[str, float]:
    """Four candidates each, and every pair emitted."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ.update(DAGSTER_HOME=name, RLAIF_STORE=str(folder / "store"))
        (folder / "in.jsonl").write_text("".join(json.dumps({"prompt": text(n, 200)}) + "\n" for n in range(prompts)))
        (folder / "model").mkdir()
        (folder / "model" / "config.json").write_text("{}")
        values = {
            "prompts": {"path": str(folder / "in.jsonl"), "heldout": 0},
            "policy": {"model": str(folder / "model")},
        }
        started = time.perf_counter()
        with (
            patch.object(Loaders, "policy", return_value=sample),
            patch.object(Loaders, "judge", return_value=judge),
        ):
            report = write_pairs(values, folder / "out.jsonl", (), dry_run=False)
        if report.error:
            raise SystemExit(report.error)
        stages = {name: figures["seconds"] for name, figures in report.assets.items()}
        return {
            "seconds": time.perf_counter() - started,
            "pairs": report.assets["resolved_pairs"]["pairs_emitted"],
        } | stages


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(measure(int(sys.argv[1]))))
    else:
        for size in SIZES:
            found, peak = run_python("-m", "benchmarks.scale", size)
            print(
                f"{size:,} prompts, {found['pairs']:,} pairs: {found['seconds']:.0f} s, {peak / 1e9:.1f} GB", flush=True
            )
