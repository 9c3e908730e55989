import json
import random
import shutil

import pandas as pd
import pytest

from rlaif_core.served import server
from tests.assets.project import contents, write_lines
from tests.core.served.loopback import CUT, Loopback, asked, fails, says

KEY = "sk-marker-0123456789abcdef"
TEMPLATE = "{candidate_a}~{candidate_b}"


def honest(body):
    """Samples its seed as the reply, and prefers the larger of two."""
    if "~" not in asked(body):
        return says(f"{body['seed']:010}")
    a, b = asked(body).split("~")
    return says(json.dumps({"preferred": "A" if a > b else "B", "margin": 0.9, "reason": asked(body)}))


@pytest.fixture
def mock(project, monkeypatch):
    monkeypatch.setattr(server, "FIRST_WAIT_SECONDS", 0.001)
    monkeypatch.setenv("MY_KEY", KEY)
    running = Loopback(honest)
    served = {"endpoint": running.url, "api_key_env": "MY_KEY"}
    project.configure(
        policy={"model": "far/policy", **served},
        judge={"model": "far/judge", "mode": None, "template": TEMPLATE, "retries": 0, **served},
    )
    yield running
    running.close()


def pairs(project, *overrides):
    return project.run(*overrides, until="resolved_pairs")


def plan(project, *options):
    return project.rlaif("run", project.file, "--dry-run", "--json", *options).assets


def test_with_both_models_served_pairs_need_no_weights(project, mock):
    shutil.rmtree("policy")
    endpoints = [f"--set={role}.endpoint={mock.url}" for role in ("policy", "judge")]
    options = ["--base", "far/policy", "--prompts", "prompts.jsonl", "--output", "out.jsonl", "--json"]
    assets = project.rlaif("pairs", *options, *endpoints, f"--set=judge.template='{TEMPLATE}'").assets

    exported = pd.read_json("out.jsonl", lines=True, dtype=False)
    assert len(exported) == 6 * 6 and (exported["chosen"] > exported["rejected"]).all()
    used = {key: assets["raw_verdicts"][key] for key in ("calls", "prompt_tokens", "completion_tokens", "answered_by")}
    assert used == {"calls": 72, "prompt_tokens": 720, "completion_tokens": 216, "answered_by": ["real"]}
    assert pairs(project).status == project.rlaif("clean", "--dry-run").status == 0


def test_failed_calls_are_no_verdicts_and_the_next_run_pays_only_for_them(project, mock):
    assert project.run(until="candidates").status == 0
    dice, answered = random.Random(0), []

    def flaky(body):
        if dice.random() < 0.25:
            return dice.choice([fails(429), fails(500), CUT, (200, "<html>", {})])
        answered.append(asked(body))
        return honest(body)

    mock.script = flaky
    statuses = [pairs(project).status for _ in range(8)]
    assert statuses[0] == 1 and statuses[-1] == 0
    assert len(answered) == len(set(answered)) == 6 * 6 + 3 * 2

    ended = pairs(project)
    texts = ended.table("candidates").set_index(["prompt_id", "index"])["text"]
    for row in ended.table("raw_verdicts").itertuples():
        assert row.reason == f"{texts[row.prompt_id, row.index_a]}~{texts[row.prompt_id, row.index_b]}"
    assert ended.assets["raw_verdicts"]["calls"] == 0


@pytest.mark.parametrize(("status", "words"), [(401, "api_key_env"), (404, "served_name")])
def test_a_wrong_key_or_name_stops_the_run_with_the_cause(project, mock, status, words):
    mock.script = lambda _: fails(status)
    assert pairs(project, "policy.concurrency=2").refused(2, words) and len(mock.bodies) < 24


def test_a_dead_server_stops_the_run(project, mock):
    mock.close()
    assert pairs(project).refused(1, "Cannot reach")


def test_the_key_is_in_no_file_log_metadata_or_error(project, mock):
    mock.script = lambda _: fails(401, f"Incorrect key: {KEY}")
    refused = pairs(project)
    mock.script = lambda body: honest(body) if "~" in asked(body) else says(f"{body['seed']} {KEY}")
    done = pairs(project)

    assert (refused.status, done.status) == (2, 0) and mock.headers[-1]["authorization"] == f"Bearer {KEY}"
    assert KEY not in refused.out + refused.err + done.out + done.err
    assert not [name for name, data in contents(project.folder).items() if KEY.encode() in data]
    assert not done.table("candidates")["text"].str.contains(KEY).any()


def test_the_reference_reaches_the_judge_and_never_the_policy(project, mock):
    write_lines(project.folder / "prompts.jsonl", ({"prompt": f"Q{n}", "gold": f"GOLD{n}"} for n in range(20)))
    mock.script = lambda body: honest(body) if "seed" in body else says('{"preferred": "A", "margin": 1}')
    project.run("prompts.reference=gold", "prompts.heldout=0", "judge.template=null", until="raw_verdicts")
    seen = {(body["model"], "GOLD" in json.dumps(body)) for body in mock.bodies}
    assert seen == {("far/policy", False), ("far/judge", True)}


def test_a_dry_run_bounds_the_calls_and_is_exact_once_the_candidates_exist(project, mock):
    mock.script = lambda body: honest(body) if "~" in asked(body) else says(str(body["seed"] // 2))  # some are equal
    before = plan(project, "--until=resolved_pairs")
    assert not mock.bodies
    assert before["candidates"]["calls"] == project.run(until="candidates").assets["candidates"]["calls"] == 24
    sampled = plan(project, "--until=resolved_pairs")["raw_verdicts"]
    real = pairs(project).assets["raw_verdicts"]

    assert (before["raw_verdicts"]["calls"], before["raw_verdicts"]["exact"]) == (42, False)
    assert sampled["exact"] and 42 > sampled["calls"] == real["calls"] and sampled["computed"] == real["computed"]
    assert [figures["computed"] for figures in plan(project, "--until=resolved_pairs").values()] == [0] * 4


def test_a_dry_run_of_local_rounds_bounds_every_asset(project):
    project.configure(rounds=2)
    planned = plan(project)
    assert not list(project.store.glob("results/candidates/*"))
    assert "would compute at most" in project.rlaif("run", project.file, "--dry-run").out
    for name, real in list(project.run().assets.items())[1:]:
        assert planned[f"round_2/{name}"]["computed"] >= real["computed"] > 0
    assert not any(figures["computed"] for figures in plan(project).values())


def test_max_calls_stops_before_the_first_call(project, mock):
    assert pairs(project, "judge.max_calls=41").refused(1, "42 calls", "max_calls is 41")
    assert not [body for body in mock.bodies if body["model"] == "far/judge"]
    assert pairs(project, "judge.max_calls=42").status == pairs(project, "judge.max_calls=0").status == 0


def test_a_new_revision_label_is_judged_again_and_a_new_time_out_is_not(project, mock):
    pairs(project)
    assert pairs(project, "judge.timeout=9", "judge.concurrency=2").assets["raw_verdicts"]["computed"] == 0
    assert pairs(project, "judge.revision=june").assets["raw_verdicts"]["computed"] == 42


def test_a_server_cannot_be_a_classifier(project, mock):
    assert pairs(project, "judge.mode=classifier", "judge.template=null").refused(2, "no mode classifier")
    assert not mock.bodies


def test_an_audit_scores_the_judge_and_pays_once(project, mock):
    rows = [{"prompt": f"Q{n}", "chosen": "9" if n < 30 else "1", "rejected": "55"} for n in range(40)]
    write_lines(project.folder / "labelled.jsonl", rows)
    command = ["audit", project.file, "--pairs", "labelled.jsonl"]
    assert project.rlaif(*command, "--dry-run", "--json").json["calls"] == 80 and not mock.bodies

    found = project.rlaif(*command, "--json").json
    expected = {"pairs": 40, "accuracy": 0.75, "position_consistency": 1, "longer_baseline": 0, "unreadable": 0}
    assert {key: found[key] for key in expected} == expected and found["ci_low"] < 0.75 < found["ci_high"]
    shown = project.rlaif(*command).out
    assert "It beats both chance" in shown and "Q30" in shown and len(mock.bodies) == 80


def test_an_audit_shows_the_judge_what_a_run_would_and_fails_on_junk(project, mock):
    write_lines(project.folder / "labelled.jsonl", [{"prompt": "Q", "chosen": "9", "rejected": "5", "gold": "GOLD"}])
    mock.script = lambda _: says("Hmm")
    options = ["--set=judge.template=null", "--set=prompts.reference=gold", "--set=prompts.system=BRIEF"]
    command = ["audit", project.file, "--pairs", "labelled.jsonl", *options]
    shown, ended = project.rlaif(*command), project.rlaif(*command, "--json")

    assert "2 calls" in shown.out and "answered as real when asked for far/judge" in shown.out
    assert shown.refused(1, "cannot be rated") and ended.status == 1 and "cannot be rated" in ended.json["error"]
    assert [ended.json[key] for key in ("accuracy", "ci_low", "ci_high")] == [None] * 3
    assert all("GOLD" in asked(body) and "BRIEF" in asked(body) for body in mock.bodies)


@pytest.mark.parametrize("role", ["judge", "eval.judge"])
def test_a_judge_that_cannot_answer_is_found_before_sampling(project, mock, role):
    project.configure()
    served = [f"{role}.model=far/judge", f"{role}.mode=json", f"{role}.endpoint={mock.url}"]
    assert project.run(*served, f"{role}.api_key_env=UNSET_KEY").refused(2, "UNSET_KEY is not set")
    mock.listing, mock.script = fails(401), lambda _: fails(401)
    assert project.run(*served).refused(2, "api_key_env")
    mock.listing, mock.script = (200, {"data": [{"id": "other"}]}, {}), lambda _: fails(404)
    assert project.run(*served).refused(2, "served_name")
    mock.close()
    assert project.run(*served).refused(1, "Cannot reach")
    assert not list(project.store.glob("results/candidates/*"))


def test_a_dry_run_and_an_unchanged_run_need_no_server(project, mock):
    plan(project, "--until=resolved_pairs")
    assert not mock.listings
    assert pairs(project).status == 0 and mock.listings == 1
    mock.close()
    assert pairs(project).status == 0


def test_a_reward_model_that_inherits_principles_is_refused_before_sampling(project, mock):
    overrides = ["policy.model=policy", "judge.principles=[Kind]", "eval.judge={model: judge, mode: classifier}"]
    assert project.run(*overrides).refused(2, "is a reward model") and not mock.bodies


def test_cleaning_keeps_a_servers_answers_unless_asked(project, mock):
    assert pairs(project, "policy.revision=june", "judge.revision=june", "seed=1").status == pairs(project).status == 0
    for options, left in (([], 4), (["--served"], 2)):
        assert project.rlaif("clean", "--yes", *options).status == 0
        assert len(list(project.store.glob("rows/served-*.sqlite"))) == left


def test_a_prompt_that_was_too_long_for_the_server_is_asked_again(project, mock):
    mock.script = lambda body: fails(400, "context length") if asked(body) == "Question 0?" else honest(body)
    assert pairs(project).assets["candidates"]["too_long"] == 3
    mock.script = honest
    assets = pairs(project).assets
    assert (assets["candidates"]["too_long"], assets["candidates"]["calls"]) == (0, 3)
    assert assets["resolved_pairs"]["pairs_emitted"] == 6 * 3


def test_a_servers_refusal_is_counted_and_is_in_no_pair(project, mock):
    refusals = iter([says(None, refusal="I cannot")])
    mock.script = lambda body: next(refusals, honest(body)) if asked(body) == "Question 0?" else honest(body)
    assets = pairs(project).assets
    assert (assets["candidates"]["refused"], assets["candidates"]["cut_off"]) == (1, 0)
    assert assets["resolved_pairs"]["pairs_emitted"] == 5 * 3 + 1
    mock.script = lambda _: says(None, refusal="I cannot")
    assert pairs(project, "seed=1").refused(1, "no pair is left")


def test_usage_is_totalled_over_the_rounds(project, mock):
    mock.script = lambda body: honest(body) if asked(body).count("~") < 2 else says("Hmm")
    ended = project.run("policy.model=policy", "rounds=2", until="round_2/candidates")
    calls = len(mock.bodies)
    assert ended.assets["candidates"]["calls"] == 0 and calls >= 24 + 42
    assert ended.json["usage"] == {"calls": calls, "prompt_tokens": 10 * calls, "completion_tokens": 3 * calls}
