from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlaif_core.errors import InputError
from rlaif_core.settings import Principle, Section, Settings


def parse(changes):
    values = {"prompts": {"path": "prompts.jsonl"}, "policy": {"model": "base"}}
    for key, value in changes.items():
        *sections, name = key.split(".")
        place = values
        for section in sections:
            place = place.setdefault(section, {})
        place[name] = value
    return Settings.parse(values)


def keys_of(section, prefix=""):
    for name, value in section:
        yield prefix + name
        if isinstance(value, Section):
            yield from keys_of(value, f"{prefix}{name}.")


KEYS = list(keys_of(parse({"eval.judge": {}})))


def test_only_the_prompts_and_the_model_are_required():
    settings = parse({"judge": None, "sampling": None})
    assert (settings.seed, settings.prompts.heldout, settings.eval.max_prompts) == (42, 0.2, 1000)
    assert dict(settings.sampling) == {
        "n_candidates": 4, "temperature": 0.8, "top_k": 50, "top_p": 0.95, "max_new_tokens": 256
    }  # fmt: skip
    assert (settings.pairs.agreement_margin, settings.pairs.discard_disagreements) == (0.1, False)
    assert (settings.train.beta, settings.train.epochs, settings.train.lora_rank) == (0.1, 1, 16)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("sampling.temprature", 1, "sampling: unknown key 'temprature'; did you mean 'temperature'"),
        ("Judge", {}, "did you mean 'judge'"),
        ("sampling.n_candidates", 1, "sampling.n_candidates: must be greater than or equal to 2, not 1"),
        ("sampling.temperature", float("nan"), "sampling.temperature: must be a finite number"),
        ("sampling.top_k", [], "sampling.top_k: must be a valid integer"),
        ("train.lora_rank", True, "train: lora_rank is not a switch"),
        ("prompts.heldout", False, "prompts: heldout is not a switch"),
        *(("prompts.heldout", share, "prompts.heldout: must be a share") for share in (1, 20, "20", -0.1, None, [])),
        ("prompts.path", None, "prompts.path must name a file, not None"),
        ("prompts", "prompts.jsonl", "prompts must hold keys and values"),
        ("policy", {}, "policy.model is required"),
        ("judge.mode", "vote", "judge.mode: must be 'json', 'logprob', 'rubric' or 'classifier', not 'vote'"),
        ("judge.principles", [{"text": "Kind?", "weight": 0}], "judge.principles.0.weight: must be greater than 0"),
    ],
)
def test_a_mistake_is_named_by_its_key(key, value, message):
    with pytest.raises(InputError, match=message):
        parse({key: value})


@pytest.mark.parametrize(("written", "read"), [(0, 0), ("1e-1", 0.1), ("heldout.jsonl", Path("heldout.jsonl"))])
def test_heldout_is_a_share_or_a_file(written, read):
    assert parse({"prompts.heldout": written}).prompts.heldout == read


def test_null_turns_top_k_off_and_picks_the_default_mode():
    settings = parse({"sampling.top_k": None, "judge.mode": None})
    assert (settings.sampling.top_k, settings.judge.mode) == (0, "logprob")


def test_the_default_learning_rate_suits_the_kind_of_tuning():
    assert parse({"train.lora_rank": 0}).train.rate < parse({}).train.rate
    assert parse({"train.learning_rate": 0}).train.rate == 0


def test_the_policy_judges_itself_at_its_own_revision():
    settings = parse({"policy.revision": "v1"})
    assert (settings.training_judge.model, settings.training_judge.revision) == ("base", "v1")
    assert settings.evaluation_judge == settings.training_judge


def test_another_evaluation_judge_inherits_only_the_principles():
    changes = {"judge": {"model": "one", "mode": "rubric", "principles": ["Kind?"]}, "eval.judge.model": "two"}
    judge = parse(changes).evaluation_judge
    assert (judge.model, judge.mode, judge.principles) == ("two", "logprob", [Principle(text="Kind?")])
    assert parse(changes | {"eval.judge.principles": []}).evaluation_judge.principles == []


yaml_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.dates(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text() | st.integers(), inner, max_size=2),
    max_leaves=3,
)


@given(yaml_values)
def test_any_value_at_any_key_is_refused_by_name_or_survives_a_round_trip(value):
    for key in KEYS:
        try:
            settings = parse({key: value})
        except InputError as error:
            assert all(part in str(error) for part in key.split("."))
        else:
            assert Settings.parse(settings.model_dump()).model_dump() == settings.model_dump()


@given(st.sampled_from(KEYS), st.characters(categories=["Ll"]))
def test_a_mistyped_key_is_refused_and_the_right_one_suggested(key, letter):
    with pytest.raises(InputError, match=f"did you mean '{key.rpartition('.')[2]}'"):
        parse({key + letter: 1})


def test_an_evaluation_judge_without_a_model_changes_the_training_judge():
    training = {"judge": {"model": "one", "mode": "json", "template": "{candidate_a}{candidate_b}", "max_tokens": 9}}
    judge = parse(training | {"eval.judge.max_tokens": 99}).evaluation_judge
    assert dict(judge) == dict(parse(training).training_judge) | {"max_tokens": 99}
    judge = parse(training | {"eval.judge.mode": "rubric"}).evaluation_judge
    assert (judge.model, judge.mode, judge.template, judge.max_tokens) == ("one", "rubric", None, 9)


@pytest.mark.parametrize("key", ["sk-marker", "hf_marker", ["marker"]])
def test_a_key_in_place_of_its_variable_is_refused_and_not_shown(key):
    with pytest.raises(InputError, match=r"judge\.api_key_env: must be a variable's name") as raised:
        parse({"judge.api_key_env": key})
    assert "marker" not in str(raised.value)
