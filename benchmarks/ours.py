"""Our side, through the `rlaif` command on an empty store."""

import json
import sys
from itertools import combinations
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.processes import Timing, run_python


def command(folder: Path, *arguments: object) -> tuple[dict[str, Any], int]:
    places = {"DAGSTER_HOME": str(folder / "home"), "RLAIF_STORE": str(folder / "store")}
    return run_python(Path(sys.executable).with_name("rlaif"), *arguments, "--json", **places)


def rlaif(folder: Path, *arguments: object) -> tuple[dict[str, Any], int]:
    """Each asset's metadata. A failed check does not matter here, as the asset's work was done."""
    printed, peak = command(folder, *arguments)
    if not printed.get("assets"):
        raise SystemExit(printed["error"])
    return printed["assets"], peak


def sampling(folder: Path) -> Timing:
    """Also leaves the candidates in `groups.json`, and all their pairs in `pairs.jsonl`, for the later stages."""
    assets, peak = rlaif(folder, "run", folder / "experiment.yaml", "--until", "candidates")
    prompts, candidates = (pd.read_parquet(assets[name]["path"]) for name in ("prompts", "candidates"))
    groups = {
        messages[-1]["content"]: candidates.loc[candidates["prompt_id"] == prompt_id, "answer"].tolist()
        for prompt_id, messages in zip(prompts["prompt_id"], prompts["messages"], strict=True)
    }
    (folder / "groups.json").write_text(json.dumps(groups))
    with (folder / "pairs.jsonl").open("w") as file:
        for prompt, replies in groups.items():
            for a, b in combinations(dict.fromkeys(replies), 2):
                turns = {"prompt": ("user", prompt), "chosen": ("assistant", a), "rejected": ("assistant", b)}
                print(json.dumps({key: [{"role": r, "content": c}] for key, (r, c) in turns.items()}), file=file)
    return Timing(assets["candidates"]["seconds"], assets["candidates"]["tokens"], peak)


def judging(folder: Path) -> Timing:
    sampling(folder)
    assets, peak = rlaif(folder, "run", folder / "experiment.yaml", "--until", "raw_verdicts")
    verdicts = pd.read_parquet(assets["raw_verdicts"]["path"]).query("not identical")
    leanings = verdicts["margin"] * verdicts["preferred"].map({"A": 1, "B": -1, "tie": 0})
    details = {"leanings": leanings.tolist(), "raw": verdicts["raw"].tolist()}
    return Timing(assets["raw_verdicts"]["seconds"], len(verdicts), peak, details)


def dpo(folder: Path) -> Timing:
    sampling(folder)
    settings = json.loads((folder / "experiment.yaml").read_text())
    base, compute = settings["policy"]["model"], json.dumps(settings["compute"])
    options = ("--base", base, "--pairs", folder / "pairs.jsonl", "--output", folder / "checkpoint")
    assets, peak = rlaif(folder, "dpo", *options, "--set", f"compute={compute}")
    return Timing(assets["dpo_checkpoint"]["seconds"], assets["dpo_checkpoint"]["pairs"], peak)


def loop(folder: Path) -> Timing:
    assets, peak = rlaif(folder, "run", folder / "experiment.yaml")
    seconds = {name: figures["seconds"] for name, figures in assets.items()}
    return Timing(sum(seconds.values()), 1, peak, {"stages": seconds, "win_rate": assets["win_rate_eval"]["win_rate"]})
