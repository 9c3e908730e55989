"""A user's folder with tiny models, and the `rlaif` command run in it."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import dagster as dg
import pandas as pd
import pytest
import torch
import yaml
from transformers import AutoModelForSequenceClassification

from rlaif_assets.cli.app import main
from tests import tiny

ASSETS = ["prompts", "candidates", "raw_verdicts", "resolved_pairs", "dpo_checkpoint", "win_rate_eval"]
SETTINGS = {
    "prompts": {"path": "prompts.jsonl", "heldout": "heldout.jsonl"},
    "policy": {"model": "policy"},
    "sampling": {"n_candidates": 3, "max_new_tokens": 6},
    "judge": {"model": "judge", "mode": "classifier"},
    "train": {"learning_rate": 0.01, "prompts_per_step": 2},
    "compute": {"device": "cpu"},
}
UNREADABLE_JUDGE = {"model": "policy", "mode": "json", "max_tokens": 2}


def save_reward_model(folder, seed):
    torch.manual_seed(seed)
    return tiny.save(folder, AutoModelForSequenceClassification.from_config(tiny.config(num_labels=1)))


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def losses(ended):
    return pd.read_parquet(Path(ended.assets["dpo_checkpoint"]["path"], "history.parquet"))["loss"].tolist()


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@dataclass
class Ended:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def assets(self):
        assert self.status == 0, self.err
        return self.json["assets"]

    @property
    def computed(self):
        return [asset["computed"] for asset in self.assets.values()]

    @property
    def versions(self):
        return {name: asset["data_version"] for name, asset in self.assets.items()}

    def table(self, asset):
        return pd.read_parquet(self.assets[asset]["path"])

    def refused(self, status, *words):
        """Whether the command ended with this status and one message that holds the words."""
        assert self.status == status, self.err
        assert self.err.count("Error: ") == 1, self.err
        assert "Traceback" not in self.err and "Stack Trace" not in self.err, self.err
        return all(word in self.err.partition("Error: ")[2] for word in words)


class Project:
    """Six training prompts with three candidates each, and three held-out prompts with two."""

    def __init__(self, folder, capsys, monkeypatch):
        self.folder, self._capsys, self._monkeypatch = folder, capsys, monkeypatch
        self.file = folder / "support.yaml"
        self.write_prompts(6)
        write_lines(folder / "heldout.jsonl", ({"prompt": f"Held out {number}?"} for number in range(3)))
        self.configure()
        self.move_home("home")

    def move_home(self, name):
        self.home = self.folder / name
        self.store = self.home / "store"
        self._monkeypatch.setenv("DAGSTER_HOME", str(self.home))

    def write_prompts(self, count):
        write_lines(self.folder / "prompts.jsonl", ({"prompt": f"Question {number}?"} for number in range(count)))

    def configure(self, **changes):
        """The usual settings with these changes. A section's other keys stay."""
        values = {key: SETTINGS[key] | value if key in SETTINGS else value for key, value in changes.items()}
        self.file.write_text(yaml.safe_dump(SETTINGS | values))

    def rlaif(self, *arguments):
        self._monkeypatch.setattr(sys, "argv", ["rlaif", *map(str, arguments)])
        self._capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        return Ended(ended.value.code or 0, *self._capsys.readouterr())

    def run(self, *overrides, until=None):
        options = [f"--set={override}" for override in overrides] + ([f"--until={until}"] if until else [])
        return self.rlaif("run", self.file, "--json", *options)

    def start(self, *arguments):
        """Python in a process of its own."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([sys.executable, *map(str, arguments)], text=True, **pipes)

    def instance(self):
        self.home.mkdir(exist_ok=True)
        return dg.DagsterInstance.local_temp(str(self.home), {"telemetry": {"enabled": False}})


def wait(process):
    try:
        out, err = process.communicate(timeout=600)
    finally:
        process.kill()
    return Ended(process.returncode, out, err)
