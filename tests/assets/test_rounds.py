import json
from pathlib import Path

import pandas as pd
import pytest

from rlaif_assets import build_definitions
from rlaif_assets.models import Models
from rlaif_core.verdicts import Score
from tests.assets.project import ASSETS


def test_a_later_round_starts_from_the_last_checkpoint_and_meets_the_starting_model(project):
    first, second = project.run(), project.run("rounds=2")
    before, after = first.assets, second.assets

    assert list(after) == ASSETS
    assert after["candidates"]["model"] == after["dpo_checkpoint"]["model"] == before["dpo_checkpoint"]["path"]
    assert set(second.table("candidates")["split"]) == {"train"}
    assert set(second.table("candidates")["seed"]).isdisjoint(first.table("candidates")["seed"])
    # The reference is the last checkpoint, and the result is still one adapter on the base.
    assert after["dpo_checkpoint"]["first_loss"] == pytest.approx(0.693147, abs=1e-5)
    adapter = json.loads((Path(after["dpo_checkpoint"]["path"]) / "adapter_config.json").read_text())
    assert adapter["base_model_name_or_path"] == str(project.folder / "policy")
    replies = [pd.read_parquet(Path(run["win_rate_eval"]["path"]) / "replies.parquet") for run in (before, after)]
    assert replies[0]["base"].tolist() == replies[1]["base"].tolist()
    assert after["win_rate_eval"]["win_rate_by_round"] == [run["win_rate_eval"]["win_rate"] for run in (before, after)]


def test_raising_rounds_reuses_the_earlier_ones(project):
    project.run("rounds=2")
    project.run("rounds=3")
    with project.instance() as instance:
        keys = sorted(instance.get_asset_keys())
        latest = {"/".join(key.path[1:]): instance.get_latest_materialization_event(key) for key in keys}
    computed = {label for label, event in latest.items() if event.asset_materialization.metadata["computed"].value}
    assert computed == {f"round_3/{name}" for name in ASSETS[1:]}


def test_a_policy_that_judges_itself_stays_frozen(project, monkeypatch):
    judges = []

    def judge(self, settings):
        judges.append(self.judge_model(settings).name)
        stored = usual(self, settings)
        stored.load = lambda: lambda cases: [(case, Score(sum(case.replies[0].encode()) % 97 / 97)) for case in cases]
        return stored

    usual = Models.judge
    monkeypatch.setattr(Models, "judge", judge)
    assert project.run("rounds=2", "judge={mode: rubric, principles: [Good]}").assets
    assert judges == [str(project.folder / "policy")] * 4


def test_rounds_have_their_own_assets_and_can_end_a_run(project):
    project.configure(rounds=2)
    keys = {spec.key.to_user_string() for spec in build_definitions(project.file).resolve_all_asset_specs()}
    assert keys == {f"support/{name}" for name in ASSETS} | {f"support/round_2/{name}" for name in ASSETS[1:]}
    assert list(project.run(until="round_2/candidates").assets) == ["prompts", "candidates"]


def test_a_pair_of_a_later_round_is_explained_and_kept(project):
    project.configure(rounds=2)
    assets = project.run().assets
    pair = pd.read_parquet(assets["resolved_pairs"]["parquet"])["pair_id"][0]
    assert project.rlaif("clean", "--yes", "--json").json["freed"] == 0
    trace = project.rlaif("explain", project.file, pair, "--json").json
    assert trace["current"] and [found["path"] for found in trace["checkpoints"]] == [assets["dpo_checkpoint"]["path"]]


def test_requirements_bind_the_last_round_and_cost_no_model(project):
    project.run("rounds=2")
    failed = project.run("rounds=2", "eval.require={win_rate: {min: 1.5}}")
    assert failed.refused(1, "round_2/win_rate_eval", "below the minimum of 1.5")
    assert failed.json["assets"]["win_rate_eval"]["computed"] == 0
    assert project.run("rounds=2", "eval.require={win_rate: {min: 0}}").status == 0


@pytest.mark.parametrize(
    ("require", "words"),
    [("{winrate: {min: 1}}", "'win_rate'"), ("{drift: {}}", "a min, a max"), ("{drift: {min: 2, max: 1}}", "above")],
)
def test_a_bad_requirement_is_refused(project, require, words):
    assert project.run(f"eval.require={require}").refused(2, words)
