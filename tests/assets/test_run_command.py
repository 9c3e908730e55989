import json
import time
from pathlib import Path

import pandas as pd
import pytest
from transformers import AutoModelForCausalLM

from rlaif_assets import clock
from rlaif_core.engines import local_judge
from rlaif_core.engines.language_model import LanguageModel
from rlaif_core.prompts import prompt_id
from rlaif_core.protocols import Completion
from rlaif_core.verdicts import Score
from tests.assets.project import ASSETS, UNREADABLE_JUDGE, wait, write_lines

SUMMARY = (
    "prompts_processed candidates_sampled pairs_judged pairs_emitted pairs_discarded "
    "agreements disagreements ties unreadable mean_margin"
)
EVERY_ASSET = "path data_version seconds computed reused settings libraries input_versions overrides preview"
OWN_KEYS = {
    "prompts": "train heldout dropped",
    "candidates": "tokens model revision seed",
    "raw_verdicts": "unreadable model revision template_hash",
    "resolved_pairs": f"{SUMMARY} jsonl",
    "dpo_checkpoint": "first_loss last_loss model revision seed judge judge_revision",
    "win_rate_eval": "win_rate wins ties losses ci_low ci_high verdict preference_accuracy_base "
    "preference_accuracy_tuned preference_accuracy_delta model revision judge judge_revision seed template_hash",
}


def test_json_holds_each_assets_figures_and_provenance(project):
    assets = project.run().assets

    assert list(assets) == ASSETS
    for name, asset in assets.items():
        assert set(f"{EVERY_ASSET} {OWN_KEYS[name]}".split()) - set(asset) == set()
        assert asset["input_versions"] == {key: assets[key]["data_version"] for key in asset["input_versions"]}
    assert [assets["prompts"][key] for key in ("train", "heldout", "dropped")] == [6, 3, 0]
    assert [assets["resolved_pairs"][key] for key in SUMMARY.split()[:3]] == [6, 18, 18]
    assert assets["dpo_checkpoint"]["first_loss"] == pytest.approx(0.693147, abs=1e-5)
    assert assets["dpo_checkpoint"]["settings"]["beta"] == 0.1
    assert list(assets["raw_verdicts"]["input_versions"]) == ["prompts", "candidates"]


def test_paths_lead_to_tables_a_model_and_its_card(project):
    ended = project.run()
    checkpoint, evaluated = (Path(ended.assets[name]["path"]) for name in ASSETS[-2:])

    assert {"prompt_id", "index", "text"} <= set(ended.table("candidates"))
    assert ended.table("candidates")["tokens"].sum() == ended.assets["candidates"]["tokens"]
    assert [len(ended.table(name)) for name in ASSETS[:4]] == [9, 24, 42, 21]
    assert AutoModelForCausalLM.from_pretrained(checkpoint).peft_config["default"].r == 16
    card = (checkpoint / "README.md").read_text()
    assert ended.assets["raw_verdicts"]["revision"] in card and ended.assets["candidates"]["revision"] in card
    replies = pd.read_parquet(evaluated / "replies.parquet")
    assert replies["prompt"].tolist() == ["Held out 0?", "Held out 1?", "Held out 2?"]
    assert {"base", "tuned"} <= set(replies)


def test_dagster_records_what_the_command_prints(project):
    printed = project.run(until="candidates").assets
    with project.instance() as instance:
        keys = {key.to_user_string(): key for key in instance.get_asset_keys()}
        recorded = instance.get_latest_materialization_event(keys["support/candidates"]).asset_materialization

    assert sorted(keys) == ["support/candidates", "support/prompts"]
    assert recorded.tags["dagster/data_version"] == printed["candidates"]["data_version"]
    assert recorded.metadata["tokens"].value == printed["candidates"]["tokens"]
    assert recorded.metadata["dagster/row_count"].value == 24
    assert [column.name for column in recorded.metadata["dagster/column_schema"].schema.columns][:2] == [
        "prompt_id",
        "split",
    ]
    assert "enabled: false" in (project.home / "dagster.yaml").read_text()


def test_the_summary_gives_the_verdict_replies_warnings_and_files(project):
    project.configure(prompts={"system": "Be kind. " * 60})
    summary, assets = project.rlaif("run", project.file).out, project.run().assets

    assert f"Verdict: {assets['win_rate_eval']['verdict']}" in summary
    assert "Held out 0?" in summary and summary.count("before: ") == summary.count("after: ") == 3
    assert "Raise sampling.max_new_tokens" in summary
    assert assets["resolved_pairs"]["jsonl"] in summary and assets["dpo_checkpoint"]["path"] in summary


def test_a_models_text_stays_text_in_the_terminal(project, monkeypatch):
    def sample(self, draws, settings):
        for draw in draws:
            text = f"\x1b]0;title\x07\r[/bold] :smile: {{x}} {draw.seed} " + "謝" * 400
            yield draw, Completion(text, text, "stop", 5)

    monkeypatch.setattr(LanguageModel, "sample", sample)
    project.configure(sampling={"n_candidates": 2})
    write_lines(project.folder / "prompts.jsonl", [{"prompt": "\x1b[2J[red]Why?"}])
    summary = project.rlaif("run", project.file).out
    trace = project.rlaif("explain", project.file, project.run().table("resolved_pairs")["pair_id"][0]).out

    for shown in (summary, trace):
        assert not set(shown) & set("\x1b\x07\r")
        assert r"\x1b]0;title\x07" in shown and "[/bold] :smile: {x}" in shown and "謝謝" in shown
    assert r"\x1b[2J[red]Why?" in trace


def test_a_terminal_without_unicode_gets_escapes(project):
    code = r"from rlaif_assets.cli.console import *; sys.stdout.reconfigure(encoding='ascii'); say('caf\xe9')"
    assert wait(project.start("-c", code)).out == "caf\\xe9\n"


def test_unreadable_verdicts_block_later_assets(project):
    project.configure(judge=UNREADABLE_JUDGE)
    for ended in (project.run(), project.run()):
        assert ended.refused(1, "verdicts_readable", "42 of 42", "Use a larger judge")
        assert list(ended.json["assets"]) == ASSETS[:3]
        assert "verdicts_readable" in ended.json["error"]
        assert {check["name"] for check in ended.json["checks"]} >= {"verdicts_readable", "position_bias"}


def test_no_emitted_pair_blocks_training(project):
    ended = project.run("sampling.temperature=0")

    assert ended.refused(1, "pairs_emitted", "sampling.temperature")
    assert list(ended.json["assets"]) == ASSETS[:4]
    assert {check["name"] for check in ended.json["checks"] if not check["passed"]} >= {"distinct_candidates"}


def test_a_held_out_prompt_in_training_blocks_it(project, monkeypatch):
    monkeypatch.setattr("rlaif_core.prompts.question_id", prompt_id)
    rows = [{"prompt": [{"role": "system", "content": "Hi."}, {"role": "user", "content": "Held out 0?"}]}]
    write_lines(project.folder / "prompts.jsonl", rows)
    ended = project.run()

    assert ended.refused(1, "heldout_not_trained_on")
    assert "dpo_checkpoint" not in ended.json["assets"]


def test_a_regression_fails_the_run_and_is_still_reported(project, monkeypatch):
    write_lines(project.folder / "heldout.jsonl", ({"prompt": f"Held out {number}?"} for number in range(12)))
    before = set(pd.read_parquet(Path(project.run().assets["win_rate_eval"]["path"], "replies.parquet"))["base"])

    def prefers_before(model, settings, cases):
        return [(case, Score(float(case.replies[0] in before), "", "reward")) for case in cases]

    monkeypatch.setattr(local_judge, "judge_by_classifier", prefers_before)
    project.configure(eval={"judge": {"model": "judge", "mode": "classifier", "template": "So: {candidate}"}})
    ended = project.rlaif("run", project.file)

    assert ended.refused(1, "not_regressed", "train.learning_rate")
    assert "Verdict: regressed" in ended.out


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("prompts.path=absent.jsonl", ["absent.jsonl", "prompts.path"]),
        ("prompts.heldout=absent.jsonl", ["absent.jsonl", "prompts.heldout"]),
        ("prompts.heldout=0", ["No prompt is held out"]),
        ("sampling.temprature=1", ["'temprature'", "did you mean 'temperature'"]),
        ("sampling.n_candidates=1", ["sampling.n_candidates", "2"]),
        ("policy.model=nobody/nothing", ["nobody/nothing"]),
        ("eval.judge.model=nobody/nothing", ["nobody/nothing"]),
        ("policy.model=judge", ["must be a causal language model"]),
        ("judge.mode=logprob", ["Set its mode to classifier"]),
        ("judge.template=absent.txt", ["absent.txt"]),
        ("schedule=nightly", ["'nightly' is not a cron line"]),
        ("seed", ["key.path=value"]),
        ("seed=[", ["not valid YAML"]),
        ("policy.model.name=x", ["not a section"]),
    ],
)
def test_a_mistake_gets_one_message_and_status_2_before_any_sampling(project, override, words):
    ended = project.run(override)

    assert ended.refused(2, *words)
    assert words[0] in ended.json["error"]
    assert "Sampling" not in ended.err


@pytest.mark.parametrize(
    ("text", "words"),
    [("", "holds no settings"), ("seed: 1\nseed: 2", "'seed' is repeated"), ("seed: 1", "prompts is required")],
)
def test_a_bad_experiment_file_gets_one_message(project, text, words):
    project.file.write_text(text)
    assert project.run().refused(2, words)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["absent.yaml"], "absent.yaml"), (["support.yaml", "--until=all"], "raw_verdicts"), (["--nope"], "--nope")],
)
def test_bad_arguments_give_json_too(project, arguments, words):
    ended = project.rlaif("run", "--json", *arguments)
    assert ended.refused(2, words) and words in ended.json["error"]


def test_the_command_may_set_what_a_deployment_fixes(project):
    assert project.run("rounds=1", "schedule=null", until="prompts").computed == [9]


def test_paths_are_relative_to_the_experiment(project, monkeypatch):
    monkeypatch.chdir(project.folder / "policy")
    assert project.run(until="raw_verdicts").computed == [9, 24, 42]


def test_the_clock_leaves_out_paused_time(monkeypatch):
    seconds = [100.0]
    monkeypatch.setattr(clock, "_pauses", [])
    monkeypatch.setattr(time, "perf_counter", lambda: seconds[0])
    with clock.paused():
        seconds[0] += 5
    seconds[0] += 2
    assert clock.now() == 102


def test_help_imports_nothing_slow(project):
    code = "import sys, json, rlaif_assets.cli.app; print(json.dumps(list(sys.modules)))"
    assert not {"dagster", "torch", "pandas"} & set(json.loads(wait(project.start("-c", code)).out))


def test_a_new_store_and_a_warning_are_announced_as_they_arise(project):
    first, second = project.run(until="raw_verdicts").err, project.run(until="raw_verdicts").err

    assert f"new store in {project.store}" in first and first.index("cut off") < first.index("Judging")
    assert "new store" not in second
