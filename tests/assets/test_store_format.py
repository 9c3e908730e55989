"""A store that format 1 wrote must open, whole, in every later version. Never make the zip again."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from huggingface_hub import constants
from transformers import AutoModelForCausalLM

from rlaif_assets.stages.pipeline import pipeline
from rlaif_assets.store.store import Store


@pytest.fixture
def old(project, monkeypatch):
    """The zip holds an experiment, its prompts, its store, and its two tiny models as a hub cache."""
    folder = project.folder / "old"
    shutil.unpack_archive(Path(__file__).with_name("store_format_1.zip"), folder)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(folder / "hub"))
    monkeypatch.setenv("RLAIF_STORE", str(folder / "store"))
    project.file, project.store = folder / "support.yaml", folder / "store"
    return project


def test_every_result_opens(old):
    for stage in pipeline():
        (result,) = Store(old.store).results(stage.name)
        assert len(stage.schema.validate(result.table(stage.table)))
    (checkpoint,) = Store(old.store).results("dpo_checkpoint")
    assert AutoModelForCausalLM.from_pretrained(checkpoint.folder).peft_config


def test_a_run_reuses_its_results_and_explains_its_pairs(old):
    ended = old.run()
    assert ended.computed == [0] * 6
    pair = pd.read_parquet(ended.assets["resolved_pairs"]["parquet"])["pair_id"][0]
    assert len(old.rlaif("explain", old.file, pair, "--json").json["checkpoints"]) == 1


def test_its_rows_serve_a_run_that_has_lost_the_results(old):
    shutil.rmtree(old.store / "results")
    assert old.run(until="raw_verdicts").computed[1:] == [0, 0]
