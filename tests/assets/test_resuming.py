import itertools
import math
import signal
from pathlib import Path

import dagster as dg
import pytest
import torch

from rlaif_assets import training
from rlaif_core.engines import local_judge
from rlaif_core.errors import RlaifError
from rlaif_core.training.trainer import Trainer
from tests.assets.project import losses, truncate, wait

SIGNALLED = Path(__file__).with_name("signalled.py")
COMMAND = "from rlaif_assets.cli.app import main; main()"


def signalled(project, name, work, count):
    return wait(project.start(SIGNALLED, name, work, count, "run", project.file, "--json"))


def unbroken(project, **options):
    project.move_home("unbroken")
    return project.run(**options)


def statuses(project):
    with project.instance() as instance:
        return [run.status for run in reversed(instance.get_runs())]


def test_a_run_killed_in_each_long_asset_ends_as_an_unbroken_one(project):
    project.write_prompts(44)  # 138 candidates; a shard has 129 when sampling and 24 when judging

    assert signalled(project, "SIGKILL", "sample", 135).status == -signal.SIGKILL
    assert project.run(until="candidates").computed == [0, 9]

    assert signalled(project, "SIGKILL", "judge_by_classifier", 30).status == -signal.SIGKILL
    assert project.run(until="raw_verdicts").assets["raw_verdicts"]["reused"] == 8 * 6

    assert signalled(project, "SIGKILL", "train", 10).status == -signal.SIGKILL
    assert "Training goes on after step 10" in project.run(until="dpo_checkpoint").err

    assert signalled(project, "SIGKILL", "sample", 4).status == -signal.SIGKILL
    resumed = project.run()
    assert "Sampling the starting model" in resumed.err and "Sampling the checkpoint" not in resumed.err

    assert statuses(project) == [dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.SUCCESS] * 4
    assert not [*project.store.glob("running/*"), *project.store.rglob("*draft*")]
    assert resumed.versions == unbroken(project).versions  # hashes of every table, the losses and the weights


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_an_interrupt_stops_at_once_and_keeps_what_was_finished(project, name):
    stopped = signalled(project, name, "sample", 10)

    assert stopped.refused(130, "Stopped") and "Stopped" in stopped.json["error"]
    assert statuses(project) in ([dg.DagsterRunStatus.FAILURE], [dg.DagsterRunStatus.CANCELED])
    assert project.run(until="candidates").computed == [0, 14]


def stop_training(project, monkeypatch, steps):
    real = Trainer.train

    def train(self):
        yield from itertools.islice(real(self), steps)
        raise RlaifError("The power failed.")

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "train", train)
        patch.setattr(training, "SAVE_SECONDS", 0)
        patch.setattr(training, "MAX_SAVING_SHARE", float("inf"))
        assert project.run().refused(1, "The power failed")


@pytest.mark.parametrize("rank", [0, 4])
def test_training_takes_only_the_steps_that_are_left_even_at_another_token_budget(project, monkeypatch, rank):
    project.configure(train={"epochs": 2, "lora_rank": rank, "learning_rate": 0.001})
    stop_training(project, monkeypatch, steps=4)
    resumed = project.run("compute.token_budget=40", until="dpo_checkpoint")

    assert "goes on after step 4" in resumed.err
    assert len(losses(resumed)) == 6
    assert losses(resumed) == pytest.approx(losses(unbroken(project, until="dpo_checkpoint")), abs=1e-3)


def test_a_save_of_another_precision_starts_the_training_over(project, monkeypatch):
    stop_training(project, monkeypatch, steps=2)
    monkeypatch.setattr("rlaif_core.engines.loading.pick_dtype", lambda compute: torch.bfloat16)
    again = project.run(until="dpo_checkpoint")

    assert "goes on" not in again.err and losses(again)[0] == pytest.approx(math.log(2), abs=1e-4)


def test_a_truncated_save_starts_the_training_over(project, monkeypatch):
    stop_training(project, monkeypatch, steps=2)
    truncate(next(project.store.rglob("trainer.pt")))
    again = project.run()

    assert "goes on" not in again.err
    assert again.versions == unbroken(project).versions


def test_after_one_failed_batch_the_next_run_does_only_that_batch(project, monkeypatch):
    project.write_prompts(12)
    real = local_judge.judge_by_classifier

    def judge(model, settings, cases):
        if cases[0].prompt[0].content == "Question 0?":
            raise RuntimeError("CUDA out of memory.")
        return real(model, settings, cases)

    with monkeypatch.context() as patch:
        patch.setattr(local_judge, "judge_by_classifier", judge)
        failed = project.run()
    again = project.run()

    assert failed.refused(1, "out of memory", "18 of 42")
    assert list(failed.json["assets"]) == ["prompts", "candidates"]
    assert again.computed[:3] == [0, 0, 8 * 6]
    assert again.versions == unbroken(project).versions


def test_two_runs_at_once_share_the_work(project):
    processes = [project.start("-c", COMMAND, "run", project.file, "--json") for _ in range(2)]
    one, other = map(wait, processes)

    assert [a + b for a, b in zip(one.computed, other.computed, strict=True)] == [9, 24, 42, 21, 1, 3]
    assert statuses(project) == [dg.DagsterRunStatus.SUCCESS] * 2
    assert one.versions == other.versions == unbroken(project).versions
