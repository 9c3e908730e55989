import sys
from pathlib import Path

import pandas as pd
import pytest

from rlaif_assets.experiment import Experiment

CLASSES = """
from taste import LETTER


class Count:
    def score(self, prompt, reply):
        return min(reply.count(LETTER) / 10, 1) if LETTER in reply else 1 / (2 + sum(map(ord, reply)))


class Words:
    def sample(self, prompt, seed):
        return prompt[-1]["content"] + " " + "x" * (1 + seed % 3) + "y" * (3 - seed % 3)


class Down:
    def compare(self, prompt, a, b):
        raise ConnectionError("the service is down")


class Terse:
    def score(self, reply):
        pass


class Nothing:
    pass


class Needy(Count):
    def __init__(self, letter):
        pass
"""


@pytest.fixture
def own(project, monkeypatch):
    (project.folder / "mine.py").write_text(CLASSES)
    (project.folder / "taste.py").write_text('LETTER = "x"')
    project.configure(judge={"model": "mine.py:Count", "mode": None}, policy={"sampler": "mine.py:Words"})
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.chdir(project.folder / "judge")  # paths are relative to the experiment
    yield project
    sys.modules.pop("taste", None)


def excess_of_x(ended):
    pairs = pd.read_parquet(ended.assets["resolved_pairs"]["parquet"])
    return set(pairs["chosen"].str.count("x") - pairs["rejected"].str.count("x"))


def test_an_experiment_names_a_judge_and_a_sampler_of_the_users_own(own):
    planned = own.rlaif("run", own.file, "--dry-run", "--json").assets
    ended = own.run()

    assert excess_of_x(ended) == {1, 2}
    assert planned["raw_verdicts"]["judge_calls"] == ended.assets["raw_verdicts"]["computed"] == 6 * 6 + 3 * 2
    assert ended.assets["candidates"]["model"].endswith("mine.py:Words")
    assert ended.assets["dpo_checkpoint"]["judge_mode"] == "class"
    tuned = pd.read_parquet(Path(ended.assets["win_rate_eval"]["path"], "replies.parquet"))["tuned"]
    assert not tuned.str.startswith("Held out").any()  # the evaluation is of the weights, not of the class
    assert own.run().computed == [0] * 6
    pair = pd.read_parquet(ended.assets["resolved_pairs"]["parquet"])["pair_id"][0]
    assert "in mode class" in own.rlaif("explain", own.file, pair).out
    assert own.rlaif("clean", "--served", "--yes").status == 0 and own.run().computed == [0] * 6


def test_a_change_to_a_file_that_the_class_imports_is_judged_anew(own):
    own.run(until="resolved_pairs")
    (own.folder / "taste.py").write_text('LETTER = "y"')

    assert excess_of_x(own.run(until="resolved_pairs")) == {-1, -2}
    assert own.folder / "taste.py" in Experiment.from_file(own.file).sources()


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("judge.model=other.py:Count", "Cannot read"),
        ("judge.model=mine.py:Cuont", "has no class Cuont"),
        ("judge.model=mine.py:Nothing", "score(self, prompt, reply)"),
        ("judge.model=mine.py:Terse", "score(self, prompt, reply)"),
        ("compute.device=gpu", "compute.device"),
        ("compute.dtype=float16", "float16"),
        ("judge.model=mine.py:Needy", "'letter'"),
        ("eval.judge.model=mine.py:Nothing", "score(self, prompt, reply)"),
        ("judge.principles=[Short]", "takes no principles"),
        ("eval.judge.mode=json", "eval.judge needs a model"),
        ("policy.sampler=Words", "FILE.py:Class"),
        ("policy.sampler=mine.py:Count", "sample(self, prompt, seed)"),
        ("policy.model=mine.py:Words", "goes in policy.sampler"),
    ],
)
def test_a_mistake_in_naming_a_class_is_found_before_any_sampling(own, override, words):
    ended = own.run(override)

    assert ended.refused(2, words) and "candidates" not in ended.json.get("assets", {})


def test_a_syntax_error_names_its_line(own):
    (own.folder / "taste.py").write_text("\nLETTER = = 1")

    assert own.run().refused(2, "taste.py, line 2")


def test_a_class_imports_from_a_folder_that_is_no_package(own):
    (own.folder / "lib").mkdir()
    (own.folder / "lib" / "letters.py").write_text('LETTER = "y"')
    (own.folder / "taste.py").write_text("from lib.letters import LETTER")

    assert excess_of_x(own.run(until="resolved_pairs")) == {-1, -2}
    assert own.folder / "lib" / "letters.py" in Experiment.from_file(own.file).sources()


def test_a_service_that_is_down_is_not_taken_for_a_disk_fault(own):
    assert own.run("judge.model=mine.py:Down").refused(1, "Down.compare raised ConnectionError", "0 of 42 answers")
