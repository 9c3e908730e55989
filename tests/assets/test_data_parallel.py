import os
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest
from safetensors.torch import load_file
from torch.testing import assert_close

from rlaif_assets.processes import in_processes
from rlaif_core.errors import InputError, RlaifError
from tests.assets import members
from tests.assets.project import write_lines

pytestmark = pytest.mark.skipif(os.cpu_count() < 2, reason="needs two cores")


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))


@pytest.mark.parametrize("rank", [0, 4], ids=["full", "lora"])
def test_two_processes_give_one_processs_losses_and_weights_with_uneven_groups(project, rank):
    """Seven prompts with one to seven pairs each. At three a step, the last step leaves one process idle."""
    pairs = (
        {"prompt": f"Question {prompt}?", "chosen": "Sorry" + "!" * n, "rejected": f"No {n}", "weight": 1 / (n + 1)}
        for prompt in range(7)
        for n in range(prompt + 1)
    )
    write_lines(project.folder / "pairs.jsonl", pairs)
    train = f"train={{lora_rank: {rank}, epochs: 2, prompts_per_step: 3, learning_rate: 0.001}}"

    def trained(workers):
        project.move_home(f"home{workers}")
        options = ("--output", output := project.folder / f"out{workers}", f"--set=compute.workers={workers}")
        ended = project.rlaif(
            "dpo",
            "--base=policy",
            "--pairs=pairs.jsonl",
            *options,
            "--set=compute.device=cpu",
            "--set",
            train,
            "--json",
        )
        assert ended.assets and ("Training processes: 2" in ended.err) == (workers == 2)
        return pd.read_parquet(output / "history.parquet"), load_file(next(output.glob("*.safetensors")))

    (history, weights), (expected, expected_weights) = trained(2), trained(1)
    assert len(history) == 6 and history["loss"].iloc[-1] < 0.65
    pd.testing.assert_frame_equal(history, expected, rtol=0, atol=1e-4)
    assert_close(weights, expected_weights, rtol=0, atol=5e-4)


@pytest.mark.parametrize(
    ("work", "error", "message"), [("refuse_or_wait", InputError, "bad"), ("die_or_wait", RlaifError, "status -9")]
)
def test_one_process_that_fails_ends_the_others_with_its_cause(work, error, message):
    before = psutil.Process().children()
    with pytest.raises(error, match=message):
        in_processes(getattr(members, work), 2)
    assert psutil.Process().children() == before


def test_the_processes_end_when_their_caller_is_killed(project, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(project.folder))
    imports = "from rlaif_assets.processes import *; from tests.assets.members import *"
    caller = project.start("-c", f"{imports}; in_processes(announce_and_wait, 2)")
    while len(files := list(project.folder.glob("pid*"))) < 2:
        assert caller.poll() is None, caller.stderr.read()
        time.sleep(0.1)
    assert all(psutil.pid_exists(int(file.name[3:])) for file in files)
    caller.kill()
    caller.communicate(timeout=60)  # its pipes close only when the processes that inherited them have ended
