import shutil

from rlaif_core.engines import loading
from rlaif_core.engines.language_model import LanguageModel
from tests import tiny
from tests.assets.project import save_reward_model, wait, write_lines

# Six prompts with three candidates and three with two: 18 + 6 candidates, 18 + 3 pairs, and two verdicts on each.
EVERYTHING, NOTHING = [9, 24, 42, 21, 1, 3], [0] * 6
NO_TORCH = "import sys; sys.modules['torch'] = None; from rlaif_assets.cli.app import main; main()"


def test_an_unchanged_rerun_computes_nothing_and_needs_no_torch(project):
    first, second = project.run(), wait(project.start("-c", NO_TORCH, "run", project.file, "--json"))

    assert (first.computed, second.computed) == (EVERYTHING, NOTHING)
    assert [asset["reused"] for asset in second.assets.values()] == EVERYTHING
    assert second.versions == first.versions


def test_ten_more_prompts_cost_ten_prompts_sampling_and_judging(project):
    project.run(until="raw_verdicts")
    project.write_prompts(16)
    grown = project.run(until="raw_verdicts")
    project.move_home("fresh")

    assert grown.computed[1:] == [30, 60]
    assert [asset["reused"] for asset in grown.assets.values()][1:] == [24, 42]
    assert grown.table("candidates").equals(project.run(until="candidates").table("candidates"))


def test_one_more_candidate_costs_its_own_pairs(project):
    project.run(until="raw_verdicts")
    assert project.run("sampling.n_candidates=4", until="raw_verdicts").computed == [0, 6, 6 * 3 * 2]


def test_one_more_held_out_prompt_costs_no_training(project):
    project.run()
    write_lines(project.folder / "heldout.jsonl", ({"prompt": f"Held out {number}?"} for number in range(4)))
    assert project.run().computed == [10, 2, 2, 22, 0, 1]


def test_a_new_agreement_margin_calls_no_judge(project):
    project.run(until="resolved_pairs")
    ended = project.run("pairs.agreement_margin=0.9", until="resolved_pairs")
    assert ended.computed == [0, 0, 0, 21] and "Judging" not in ended.err


def test_a_new_beta_only_trains_and_evaluates_the_checkpoint(project):
    project.run()
    ended = project.run("train.beta=0.5")
    assert ended.computed == [0, 0, 0, 0, 1, 3] and "Sampling the starting model" not in ended.err


def test_a_new_judge_or_template_samples_no_candidate(project):
    project.run(until="raw_verdicts")
    save_reward_model(project.folder / "judge", seed=2)
    assert project.run(until="raw_verdicts").computed == [0, 0, 42]

    for template in ("Reply: {candidate}", "Answer: {candidate}"):
        (project.folder / "template.txt").write_text(template)
        assert project.run("judge.template=template.txt", until="raw_verdicts").computed == [0, 0, 42]


def test_new_weights_or_a_new_chat_template_in_the_same_folder_are_sampled_again(project):
    project.run(until="candidates")
    tiny.causal_model(seed=5).save_pretrained(project.folder / "policy")
    assert project.run(until="candidates").computed == [0, 24]

    tiny.tokenizer("Chat\n" + tiny.CHATML).save_pretrained(project.folder / "policy")
    assert project.run(until="candidates").computed == [0, 24]


def test_what_cannot_change_a_result_costs_nothing(project):
    project.run()
    project.file = project.file.rename(project.folder / "renamed.yaml")
    shutil.move(project.folder / "judge", project.folder / "moved")
    (project.folder / "policy/README.md").write_text("Notes")
    same = [
        "compute.token_budget=64",
        "judge.model=moved",
        "judge.max_tokens=9",
        "train.beta=0.1",
        "schedule=0 3 * * *",
    ]
    assert project.run(*same).computed == NOTHING


def test_a_model_replaced_in_mid_run_does_not_answer_under_its_old_key(project, monkeypatch):
    real = LanguageModel.sample

    def sample(*arguments, **options):
        save_reward_model(project.folder / "judge", seed=2)
        return real(*arguments, **options)

    monkeypatch.setattr(LanguageModel, "sample", sample)
    assert project.run().refused(2, "judge changed during the run")
    assert project.run(until="raw_verdicts").computed == [0, 0, 42]


def test_a_small_model_is_loaded_once_for_inference(project, monkeypatch):
    loaded, load = [], loading.load_model
    monkeypatch.setattr(loading, "load_model", lambda pinned, *rest: loaded.append(pinned.name) or load(pinned, *rest))
    assert project.run("train.lora_rank=0").assets
    assert len(loaded) == len(set(loaded)) == 3  # the policy, the judge and the checkpoint
