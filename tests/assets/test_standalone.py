import json
from pathlib import Path

import pandas as pd
import pytest
import torch
from transformers import AutoModelForCausalLM

from rlaif_assets.stages import dpo_checkpoint
from rlaif_core.training.trainer import Trainer
from tests.assets.project import ASSETS, contents, write_lines

ROWS = [{"prompt": f"Question {number}?", "chosen": "Yes", "rejected": "No"} for number in range(4)]


def pairs(project, output="out/pairs.jsonl", *options):
    models = ["--base=policy", "--judge=judge", "--set=judge.mode=classifier", "--max-new-tokens=6"]
    return project.rlaif("pairs", *models, "--prompts=prompts.jsonl", f"--output={output}", "--json", *options)


def dpo(project, *options, base="policy", file="mine.jsonl", output="tuned"):
    if not Path(file).exists():
        write_lines(Path(file), ROWS)
    return project.rlaif("dpo", f"--base={base}", f"--pairs={file}", f"--output={output}", "--json", *options)


def test_pairs_exports_three_files_from_all_the_prompts(project):
    assets = pairs(project, "out/pairs.jsonl", "--n-candidates=2", "--seed=7", "--top-k=9", "--max-pairs=4").assets
    lines = [json.loads(line) for line in Path(assets["resolved_pairs"]["jsonl"]).read_text().splitlines()]

    assert list(assets) == ASSETS[:4]
    assert [assets["prompts"]["train"], assets["prompts"]["heldout"], assets["candidates"]["computed"]] == [6, 0, 12]
    assert [assets["candidates"]["settings"][key] for key in ("seed", "top_k")] == [7, 9]
    assert assets["resolved_pairs"]["jsonl"] == str(project.folder / "out/pairs.jsonl")
    assert sorted(map(str, contents(Path("out")))) == ["pairs.chat.jsonl", "pairs.jsonl", "pairs.parquet"]
    assert [list(line) for line in lines] == [["prompt", "chosen", "rejected"]] * 4


def test_pairs_replaces_its_own_export_but_not_one_that_it_reads(project):
    pairs(project)
    assert pairs(project, "out/pairs.jsonl", "--max-pairs=2").computed[1:3] == [0, 0]
    assert len(pd.read_parquet("out/pairs.parquet")) == 2
    for key in ("prompts.path", "prompts.heldout", "eval.labelled_pairs"):
        assert pairs(project, "out/pairs.jsonl", f"--set={key}=out/pairs.jsonl").refused(2, "is an input")


@pytest.mark.parametrize("name", ["mine.jsonl", "mine.chat.jsonl", "mine.parquet"])
def test_pairs_overwrites_no_foreign_file(project, name):
    Path(name).write_text("precious")
    assert pairs(project, "mine.jsonl").refused(2, name, "not an earlier export")
    assert Path(name).read_text() == "precious"


@pytest.mark.parametrize(
    ("output", "words"),
    [("prompts.jsonl", "is an input"), ("pairs.csv", "must end in .jsonl"), ("prompts.jsonl/x.jsonl", "Cannot write")],
)
def test_pairs_refuses_a_bad_output_before_it_samples(project, output, words):
    ended = pairs(project, output)
    assert ended.refused(2, words) and "Sampling" not in ended.err


def test_a_failed_check_writes_no_export(project):
    assert pairs(project, "out/pairs.jsonl", "--temperature=0").refused(1, "pairs_emitted")
    assert not Path("out").exists()


def test_dpo_trains_on_any_pair_file_once(project):
    assets = dpo(project, "--set=train.epochs=3", "--set=train.learning_rate=0.01").assets
    checkpoint = assets.pop("dpo_checkpoint")

    assert not assets
    assert checkpoint["path"] == str(project.folder / "tuned")
    assert checkpoint["last_loss"] < checkpoint["first_loss"] == pytest.approx(0.693147, abs=1e-5)
    assert AutoModelForCausalLM.from_pretrained("tuned").peft_config
    assert dpo(project, "--set=train.epochs=3", "--set=train.learning_rate=0.01", output="again").computed == [0]
    assert contents(Path("again")) == contents(Path("tuned"))


def test_dpo_on_a_filtered_export_takes_its_weights_and_counts_the_strangers(project):
    pairs(project, "out/pairs.jsonl", "--bias-threshold=1")
    kept = [json.loads(line) for line in Path("out/pairs.jsonl").read_text().splitlines()[:5]]
    write_lines(Path("out/filtered.jsonl"), [*kept, ROWS[0]])

    assert dpo(project, file="out/filtered.jsonl").assets["dpo_checkpoint"]["unmatched"] == 1
    weights = pd.read_parquet("out/pairs.parquet")["weight"][:5].tolist()
    assert max(weights) < 1
    assert pd.read_parquet("tuned/trained_pairs.parquet")["weight"].tolist() == [*weights, 1]


def test_a_new_checkpoint_replaces_the_last_and_spares_other_files(project):
    dpo(project)
    Path("tuned/notes.txt").write_text("precious")

    assert dpo(project, "--set=train.lora_rank=0").computed == [1]
    assert not list(Path("tuned").glob("adapter*"))
    assert Path("tuned/notes.txt").read_text() == "precious"


@pytest.mark.parametrize("name", ["README.md", "config.json"])
def test_dpo_overwrites_no_file_that_the_user_edited_or_added(project, name):
    dpo(project)
    Path("tuned", name).write_text("precious")
    before = contents(Path("tuned"))

    assert dpo(project, "--set=train.lora_rank=0").refused(2, name)
    assert contents(Path("tuned")) == before


@pytest.mark.parametrize(
    ("output", "words"),
    [("policy", "holds the input"), (".", "holds the input"), ("judge", "not an earlier"), ("prompts.jsonl", "exists")],
)
def test_dpo_refuses_an_output_that_holds_inputs_or_foreign_files(project, output, words):
    ended = dpo(project, output=output)
    assert ended.refused(2, words) and "Training" not in ended.err


def test_dpo_spares_the_base_under_its_starting_adapter(project):
    dpo(project, "--set=train.lora_rank=0", output="whole")
    dpo(project, base="whole", output="adapter")
    assert dpo(project, base="adapter", output="whole").refused(2, "holds the input")


def test_dpo_names_a_missing_pair_file(project):
    assert project.rlaif("dpo", "--base=policy", "--pairs=absent.jsonl", "--output=tuned").refused(2, "absent.jsonl")


def test_a_pair_file_that_changes_in_mid_run_is_not_stored_under_its_old_key(project, monkeypatch):
    real = dpo_checkpoint.read_preferences

    def read_then_change(path, column):
        found = real(path, column)
        write_lines(path, ROWS[:2])
        return found

    monkeypatch.setattr(dpo_checkpoint, "read_preferences", read_then_change)
    assert dpo(project).refused(2, "changed")


@pytest.mark.parametrize("name", ["x.jsonl", "x.chat.jsonl"])
def test_pairs_spares_an_export_that_the_user_has_filtered(project, name):
    options = ["--base", "policy", "--judge", "judge", "--set=judge.mode=classifier", "--max-new-tokens", 6]
    command = ["pairs", *options, "--prompts", "prompts.jsonl", "--output", "x.jsonl"]
    assert project.rlaif(*command).status == 0
    file = project.folder / name
    file.write_text(kept := file.read_text().splitlines(keepends=True)[0])
    assert project.rlaif(*command).refused(2, name, "edited") and file.read_text() == kept


@pytest.mark.parametrize("edit", [{"weight": 0.5}, {"note": "checked"}])
def test_pairs_replaces_its_parquet_file_only_while_it_is_unedited(project, edit):
    options = ["--base", "policy", "--judge", "judge", "--set=judge.mode=classifier", "--max-new-tokens", 6]
    command = ["pairs", *options, "--prompts", "prompts.jsonl", "--output", "x.jsonl", "--set=prompts.system=Hi"]
    assert project.rlaif(*command).status == project.rlaif(*command).status == 0
    pd.read_parquet("x.parquet").assign(**edit).to_parquet("x.parquet")

    assert project.rlaif(*command).refused(2, "x.parquet", "edited")
    assert all(set(pd.read_parquet("x.parquet")[column]) == {value} for column, value in edit.items())


@pytest.mark.parametrize(
    ("owner", "method", "remedy"), [(Trainer, "backward", "train.max_length"), (torch.optim.AdamW, "step", "use LoRA")]
)
def test_running_out_of_memory_in_training_gets_a_remedy(project, monkeypatch, owner, method, remedy):
    def fail(*_):
        raise torch.OutOfMemoryError("out of memory")

    monkeypatch.setattr(owner, method, fail)
    assert project.run().refused(1, "memory", remedy)


def test_the_card_gives_the_rank_of_a_continued_adapter(project):
    first = project.run(until="dpo_checkpoint").assets["dpo_checkpoint"]["path"]
    second = project.run(f"policy.model={first}", "train.lora_rank=4", until="dpo_checkpoint").assets["dpo_checkpoint"]
    assert '"lora_rank": 16' in (Path(second["path"]) / "README.md").read_text()


def test_an_unknown_home_in_a_path_is_a_missing_file(project):
    assert project.run("prompts.path=~nobody-here/p.jsonl").refused(2, "Cannot read")
