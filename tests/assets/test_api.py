import subprocess
import sys

import pandas as pd
import pytest

from rlaif_core.api import make_pairs
from rlaif_core.errors import InputError, RlaifError

PROMPTS = ["One?", "Two?"]


class Digits:
    def sample(self, prompt, seed):
        return str(seed % 4)


class Unused:
    def sample(self, prompt, seed):
        raise AssertionError("It sampled.")


class Larger:
    def __init__(self):
        self.asked = []

    def score(self, prompt, reply):
        self.asked.append((prompt[-1]["content"], reply))
        return int(reply) / 4


class Always:
    def __init__(self, value):
        self.value = value

    def compare(self, prompt, a, b):
        return self.value


def test_it_gives_the_rows_that_the_command_writes(project):
    sampling, judge = {"n_candidates": 3, "max_new_tokens": 6}, {"model": "judge", "mode": "classifier"}
    exported = pd.read_parquet(
        project.run("prompts.heldout=0", until="resolved_pairs").assets["resolved_pairs"]["parquet"]
    )

    with pytest.warns(UserWarning, match="cut off"):
        pairs = make_pairs([f"Question {number}?" for number in range(6)], "policy", judge, sampling=sampling)

    assert len(pairs) > 10
    pd.testing.assert_frame_equal(pairs, exported, atol=1e-5)


def test_a_class_that_scores_sees_each_reply_once_and_the_higher_score_wins():
    judge = Larger()
    pairs = make_pairs(PROMPTS, Digits(), judge)

    assert sorted(judge.asked) == [(prompt, digit) for prompt in PROMPTS for digit in "0123"]
    assert len(pairs) == 12 and (pairs["chosen"] > pairs["rejected"]).all() and set(pairs["weight"]) == {1}


def test_a_class_that_compares_is_asked_in_both_orders_and_its_position_bias_costs_weight():
    class Biased:
        def compare(self, prompt, a, b):
            return 0.9 if a > b else 0.6

    with pytest.warns(UserWarning, match="slot A in 24 of 24"):
        pairs = make_pairs(PROMPTS, Digits(), Biased())

    assert (pairs["chosen"] > pairs["rejected"]).all() and set(pairs["weight"]) == {0.25}


def test_a_table_s_reference_reaches_a_judge_that_asks_for_it():
    class Exact:
        def score(self, prompt, reply, reference):
            return reply == reference

    table = pd.DataFrame({"Question": PROMPTS, "answer": ["1", "2"]})
    pairs = make_pairs(table, Digits(), Exact(), reference="answer")

    assert set(zip(pairs["prompt"], pairs["chosen"], strict=True)) == {("One?", "1"), ("Two?", "2")}


@pytest.mark.parametrize(
    ("value", "error", "words"),
    [
        (7, InputError, "Always.compare must give a number from 0 to 1"),
        (float("nan"), InputError, "not nan"),
        ("A", InputError, "not 'A'"),
        (None, RlaifError, "24 of 24 verdicts are unreadable"),
        (0.5, RlaifError, "0 of 12 pairs were emitted"),
    ],
)
def test_a_judge_that_decides_nothing_raises(value, error, words):
    with pytest.raises(error, match=words):
        make_pairs(PROMPTS, Digits(), Always(value))


@pytest.mark.parametrize(
    ("prompts", "judge", "options", "words"),
    [
        (PROMPTS, None, {}, "Name a judge"),
        (PROMPTS, object(), {}, "needs one of score"),
        (PROMPTS, {"model": "any", "mode": "rubric"}, {}, "needs principles"),
        (PROMPTS, Larger(), {"sampling": {"n_candidate": 2}}, "did you mean 'n_candidates'"),
        (["One?", 2], Larger(), {}, r"prompts\[1\]"),
        (PROMPTS, Larger, {}, r"Give an object, Larger\(\)"),
        ({"prompt": PROMPTS}, Larger(), {}, "is a mapping"),
        (pd.DataFrame(PROMPTS), Larger(), {}, "column"),
        ("Why? " * 100, Larger(), {}, "give a list"),
        ([], Larger(), {}, "no prompt"),
    ],
)
def test_a_mistake_is_found_before_any_sampling(prompts, judge, options, words):
    with pytest.raises(InputError, match=words):
        make_pairs(prompts, Unused(), judge, **options)


def test_it_imports_neither_dagster_nor_torch():
    code = "import sys, rlaif_core.api; print({'dagster', 'torch'} & set(sys.modules))"

    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_conversations_as_pandas_reads_them_from_parquet(tmp_path):
    turns = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "One?"}]
    pd.DataFrame({"messages": [turns]}).to_parquet(tmp_path / "chats.parquet")

    assert make_pairs(pd.read_parquet(tmp_path / "chats.parquet"), Digits(), Larger())["prompt"][0] == turns
