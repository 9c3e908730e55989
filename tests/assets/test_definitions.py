import json
import shutil

import dagster as dg
import pytest

from rlaif_assets import build_definitions
from rlaif_core.errors import InputError
from tests import tiny
from tests.assets.project import ASSETS, UNREADABLE_JUDGE, save_reward_model, wait

# Each asset's inputs and checks. A "!" marks a blocking check.
GRAPH = {
    "prompts": ("", ""),
    "candidates": ("prompts", "distinct_candidates replies_finished"),
    "raw_verdicts": ("candidates prompts", "position_bias verdicts_readable!"),
    "resolved_pairs": ("candidates prompts raw_verdicts", "heldout_not_trained_on! length_bias pairs_emitted!"),
    "dpo_checkpoint": ("resolved_pairs", ""),
    "win_rate_eval": (
        "dpo_checkpoint prompts raw_verdicts resolved_pairs",
        "not_regressed! requirements_met! verdicts_readable!",
    ),
}


def execute(project, *overrides, only=None):
    """As the web UI launches it."""
    job = build_definitions(project.file).resolve_job_def("support_job")
    with project.instance() as instance:
        return job.execute_in_process(
            {"resources": {"rlaif": {"config": {"set": list(overrides)}}}},
            instance=instance,
            asset_selection=only and [dg.AssetKey(["support", only])],
            raise_on_error=False,
        )


def failure(result):
    (event,) = result.get_step_failure_events()
    return event.step_failure_data.user_failure_data.description


def code_versions(project):
    return {spec.key.path[-1]: spec.code_version for spec in build_definitions(project.file).resolve_all_asset_specs()}


def stale(project):
    """The assets whose latest materialization has another code version than their definition."""
    with project.instance() as instance:
        latest = instance.get_latest_materialization_code_versions([dg.AssetKey(["support", name]) for name in ASSETS])
    defined = code_versions(project)
    return [name for name in ASSETS if latest[dg.AssetKey(["support", name])] != defined[name]]


def test_the_graph_is_as_recorded(project):
    definitions, graph = build_definitions(project.file), {}
    for asset in definitions.assets:
        (spec,) = asset.specs
        graph[spec.key.to_user_string()] = (
            " ".join(sorted(dep.asset_key.path[-1] for dep in spec.deps)),
            " ".join(sorted(check.name + "!" * check.blocking for check in asset.check_specs)),
        )
        assert spec.description and spec.kinds and spec.group_name == "support"
        assert all(column.description for column in spec.metadata["dagster/column_schema"].columns)

    assert graph == {f"support/{name}": value for name, value in GRAPH.items()}
    assert [job.name for job in definitions.jobs] == ["support_job"] and not definitions.schedules


def test_the_module_loads_the_named_folder_without_torch(project, monkeypatch):
    monkeypatch.setenv("RLAIF_EXPERIMENTS", str(project.folder))
    code = (
        "import json, sys; from rlaif_assets.definitions import defs;"
        "print(json.dumps([[s.code_version for s in defs().resolve_all_asset_specs()], list(sys.modules)]))"
    )
    versions, modules = json.loads(wait(project.start("-c", code)).out)

    assert sorted(versions) == sorted(code_versions(project).values()) and "broken" not in versions
    assert not {"torch", "transformers", "peft"} & set(modules)


def test_an_experiment_mounts_beside_another_teams_assets(project):
    @dg.asset
    def tickets():
        return 3

    @dg.asset(deps=[["support", "dpo_checkpoint"]])
    def deployed(context: dg.AssetExecutionContext, tickets):
        event = context.instance.get_latest_materialization_event(dg.AssetKey(["support", "dpo_checkpoint"]))
        return tickets, event.asset_materialization.metadata["path"].value

    second = shutil.copy(project.file, project.folder / "sales-v1.2.yaml")
    definitions = dg.Definitions.merge(
        dg.Definitions(assets=[tickets, deployed], jobs=[dg.define_asset_job("everything")]),
        build_definitions(project.file, store="team_store"),
        build_definitions(second, store="team_store"),
    )
    dg.Definitions.validate_loadable(definitions)
    with project.instance() as instance:
        result = definitions.resolve_job_def("everything").execute_in_process(instance=instance)

    count, path = result.output_for_node("deployed")
    assert count == 3 and path.startswith(str(project.folder / "team_store"))
    assert len(result.get_asset_materialization_events()) == 2 + 6 + 6


def test_two_files_with_one_name_are_refused(project):
    shutil.copy(project.file, project.folder / "support.yml")
    with pytest.raises(InputError, match="Rename one"):
        build_definitions(project.folder)


@pytest.mark.parametrize(
    ("changes", "words"), [({"sed": 1}, "did you mean 'seed'"), ({"policy": {"model": "no/such"}}, "no/such")]
)
def test_a_broken_experiment_loads_and_its_runs_give_the_cause(project, capsys, changes, words):
    project.configure(**changes)
    assert len(build_definitions(project.file).assets) == 6
    assert capsys.readouterr().err.count(words) == 1
    assert words in failure(execute(project))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"prompts": {"limit": 2}}, "prompts"),
        ({"eval": {"max_prompts": 2}}, "prompts"),
        ({"sampling": {"n_candidates": 4}}, "candidates"),
        ({"sampling": {"temperature": 1}}, "candidates win_rate_eval"),
        ({"seed": 1}, "candidates dpo_checkpoint win_rate_eval"),
        ({"judge": {"template": "So: {candidate}"}}, "raw_verdicts win_rate_eval"),
        ({"pairs": {"agreement_margin": 0.3}}, "resolved_pairs"),
        ({"train": {"beta": 0.2}}, "dpo_checkpoint"),
        ({"eval": {"judge": {"model": "policy"}}}, "win_rate_eval"),
        ({"compute": {"dtype": "bfloat16"}}, "candidates raw_verdicts dpo_checkpoint win_rate_eval"),
        ({"compute": {"token_budget": 64, "device": "cpu"}}, ""),
        ({"train": {"beta": 0.1}, "seed": 42}, ""),
        ({"schedule": "0 3 * * *"}, ""),
        ({"schedule": "not cron"}, ""),
    ],
)
def test_a_setting_changes_the_code_versions_of_just_the_assets_that_read_it(project, changes, expected):
    before = code_versions(project)
    project.configure(**changes)
    after = code_versions(project)
    assert [name for name in ASSETS if before[name] != after[name]] == expected.split()


def test_files_make_assets_stale_by_their_contents(project):
    project.run()
    project.file.write_text(f"# A comment\n{project.file.read_text()}")
    project.write_prompts(6)
    save_reward_model(project.folder / "judge", seed=1)
    assert stale(project) == []

    project.write_prompts(7)
    assert stale(project) == ["prompts"]
    project.write_prompts(6)
    save_reward_model(project.folder / "judge", seed=2)
    assert stale(project) == ["raw_verdicts", "win_rate_eval"]
    save_reward_model(project.folder / "judge", seed=1)
    tiny.causal_model(seed=5).save_pretrained(project.folder / "policy")
    assert stale(project) == ["candidates", "dpo_checkpoint", "win_rate_eval"]


def test_an_override_is_recorded_and_leaves_its_asset_stale(project):
    result = execute(project, "train.beta=0.3")
    metadata = result.asset_materializations_for_node("support__dpo_checkpoint")[0].metadata

    assert metadata["overrides"].value == ["train.beta=0.3"]
    assert metadata["settings"].value["beta"] == 0.3
    assert stale(project) == ["dpo_checkpoint"]
    project.configure(train={"beta": 0.3})
    assert stale(project) == []
    assert project.run().computed == [0] * 6


@pytest.mark.parametrize("override", ["rounds=1", "schedule=null"])
def test_a_deployments_run_cannot_set_what_shapes_the_definitions(project, override):
    assert "cannot be set for one run" in failure(execute(project, override))


@pytest.mark.parametrize(
    ("changes", "check", "later"),
    [
        ({"judge": UNREADABLE_JUDGE}, "verdicts_readable", ASSETS[3:]),
        ({"sampling": {"temperature": 0}}, "pairs_emitted", ASSETS[4:]),
    ],
)
def test_a_failed_check_also_stops_a_later_partial_run(project, changes, check, later):
    project.configure(**changes)
    project.run()
    for name in later:
        assert f"failed its check {check}" in failure(execute(project, only=name))


def test_a_partial_run_never_takes_the_inputs_of_other_settings(project):
    project.run(until="raw_verdicts")
    project.run("seed=1", until="raw_verdicts")

    assert "Materialize it first" in failure(execute(project, "seed=2", only="resolved_pairs"))
    assert execute(project, only="resolved_pairs").success
    assert project.run(until="resolved_pairs").computed == [0] * 4
