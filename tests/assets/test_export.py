from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM

from tests.assets.project import UNREADABLE_JUDGE, wait

TOKENS = [[5, 6, 7, 8]]
WITHOUT_PEFT = f"""
import json, sys
sys.modules.update(peft=None, rlaif_core=None, rlaif_assets=None)
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
assert AutoTokenizer.from_pretrained("out").chat_template
print(json.dumps(AutoModelForCausalLM.from_pretrained("out")(torch.tensor({TOKENS})).logits[0, -1].tolist()))
"""


def logits(folder):
    return AutoModelForCausalLM.from_pretrained(folder)(torch.tensor(TOKENS)).logits[0, -1].tolist()


def export(project, *options):
    return project.rlaif("export", project.file, "--output", "out", *options)


def test_the_export_is_the_checkpoint_and_needs_neither_peft_nor_rlaif(project):
    project.configure(rounds=2)
    checkpoint = project.run().assets["dpo_checkpoint"]["path"]
    assert export(project).status == 0

    ended = wait(project.start("-c", WITHOUT_PEFT))
    assert ended.status == 0, ended.err
    assert ended.json == pytest.approx(logits(checkpoint), abs=1e-4)
    assert ended.json != pytest.approx(logits("policy"), abs=1e-2)
    assert all(Path("out", name).is_file() for name in ("report.html", "pairs.jsonl", "round_2/pairs.parquet"))
    card = Path("out/README.md").read_text()
    assert "A whole model" in card and "win rate" in card and "trained against" in " ".join(card.split())


def test_an_adapter_replaces_an_earlier_merged_export(project):
    checkpoint = project.run().assets["dpo_checkpoint"]["path"]
    assert export(project).status == export(project, "--adapter").status == 0
    assert not Path("out/config.json").exists()
    assert logits("out") == logits(checkpoint)


def test_a_whole_model_is_exported_as_it_is_and_has_no_adapter(project):
    project.configure(train={"lora_rank": 0})
    checkpoint = project.run().assets["dpo_checkpoint"]["path"]
    assert export(project, "--adapter").refused(2, "no adapter")
    assert export(project).status == 0 and logits("out") == logits(checkpoint)


@pytest.mark.parametrize(
    ("changes", "until", "words"),
    [
        ({}, "dpo_checkpoint", "not been evaluated"),
        ({"eval": {"require": {"win_rate": {"min": 2}}}}, None, "eval.require"),
        ({"eval": {"judge": UNREADABLE_JUDGE}}, None, "unreadable"),
    ],
)
def test_a_failed_or_unevaluated_checkpoint_needs_force_and_its_card_says_so(project, changes, until, words):
    project.configure(**changes)
    project.run(until=until)
    assert export(project).refused(1, words, "--force") and not Path("out").exists()
    assert export(project, "--force").status == 0
    assert words in " ".join(Path("out/README.md").read_text().split())


def test_an_export_overwrites_no_input(project):
    project.run()
    assert project.rlaif("export", project.file, "--output", "policy").refused(2, "holds the input")


def test_compare_answers_with_both_models_from_one_stream(project):
    def replies():
        project.run()
        found = project.rlaif("compare", project.file, "Hello [bold]there", "--json").json
        return found["base"], found["tuned"]

    assert project.rlaif("compare", project.file, "Hello").refused(1, "no result")
    project.configure(train={"learning_rate": 0.05}, sampling={"max_new_tokens": 12})
    base, tuned = replies()
    assert base != tuned
    project.configure(train={"learning_rate": 0}, sampling={"max_new_tokens": 12})
    assert replies() == (base, base)
    shown = project.rlaif("compare", project.file, "Hello").out
    assert "Starting model" in shown and "Checkpoint" in shown


def test_the_report_and_the_plots_come_with_the_evaluation(project):
    figures = project.run().assets["win_rate_eval"]
    page = Path(figures["report"]).read_text()
    assert figures["report"] == str(Path(figures["path"]) / "report.html")
    assert f"{figures['win_rate']:.2f}" in page and "Held out 2?" in page
    with project.instance() as instance:
        key = next(key for key in instance.get_asset_keys() if key.path[-1] == "win_rate_eval")
        metadata = instance.get_latest_materialization_event(key).asset_materialization.metadata
    assert f"{figures['win_rate']:.2f} ({figures['ci_low']:.2f} to" in metadata["plots/win_rate"].value
    assert metadata["plots/loss"].value.startswith("```text\n0.693 ")
