import pandas as pd
import pytest

from tests.assets.project import UNREADABLE_JUDGE, save_reward_model


def test_a_pair_is_traced_to_its_row_candidates_verdicts_and_checkpoints(project):
    first, second = project.run(), project.run("train.beta=0.5", until="dpo_checkpoint")
    exported = pd.read_parquet(first.assets["resolved_pairs"]["parquet"])
    row = exported[exported["prompt"] == "Question 4?"].iloc[0]
    trace = project.rlaif("explain", project.file, row["pair_id"][:8].upper(), "--json").json
    texts = {candidate["index"]: candidate["text"] for candidate in trace["candidates"]}
    chosen, rejected = trace["pair"]["chosen_index"], trace["pair"]["rejected_index"]

    assert trace["current"]
    assert "prompts.jsonl" in trace["prompt"]["source"] and trace["prompt"]["source"].endswith("5")
    assert texts == {chosen: row["chosen"], rejected: row["rejected"]}
    assert {(v["index_a"], v["preferred"]) for v in trace["verdicts"]} == {(chosen, "A"), (rejected, "B")}
    assert {c["settings"]["beta"]: c["path"] for c in trace["checkpoints"]} == {
        0.1: first.assets["dpo_checkpoint"]["path"],
        0.5: second.assets["dpo_checkpoint"]["path"],
    }
    shown = project.rlaif("explain", project.file, row["pair_id"]).out
    assert "Question 4?" in shown and first.assets["dpo_checkpoint"]["path"] in shown


def test_a_held_out_pair_has_no_checkpoint(project):
    pairs = project.run(until="dpo_checkpoint").table("resolved_pairs")
    pair_id = pairs.loc[pairs["split"] == "heldout", "pair_id"].iloc[0]
    assert project.rlaif("explain", project.file, pair_id, "--json").json["checkpoints"] == []


def test_a_pair_of_earlier_settings_is_found_and_marked(project):
    pair_id = project.run(until="resolved_pairs").table("resolved_pairs")["pair_id"][0]
    project.configure(judge=UNREADABLE_JUDGE)
    assert "other settings" in project.rlaif("explain", project.file, pair_id).out


def test_a_discarded_pair_of_a_failed_run_is_explained(project):
    project.configure(sampling={"temperature": 0})
    pair_id = project.run().json["assets"]["resolved_pairs"]["preview"][0]["pair_id"]
    shown = project.rlaif("explain", project.file, pair_id).out
    assert "discarded (identical)" in shown and "other settings" not in shown


@pytest.mark.parametrize(("pair_id", "words"), [("abc", "at least 6"), ("0123456789", "No pair")])
def test_an_unknown_id_gets_one_message(project, pair_id, words):
    assert project.rlaif("explain", project.file, pair_id).refused(2, words)


def test_each_checkpoint_says_which_way_it_was_trained(project):
    save_reward_model(project.folder / "other", seed=2)
    runs = [project.run(*overrides, until="dpo_checkpoint") for overrides in ([], ["judge.model=other"])]
    first, second = (run.table("resolved_pairs").query("split == 'train'").set_index("pair_id") for run in runs)
    pair = first.index[(first["chosen_index"] != second["chosen_index"]).fillna(False)][0]

    found = project.rlaif("explain", project.file, pair, "--json").json["checkpoints"]
    assert {each["path"]: each["chosen_index"] for each in found} == {
        run.assets["dpo_checkpoint"]["path"]: table.loc[pair, "chosen_index"]
        for run, table in zip(runs, (first, second), strict=True)
    }
