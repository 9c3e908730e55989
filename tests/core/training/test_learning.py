"""The whole method on a tiny model, with a judge that likes lower-case letters."""

import math
from functools import partial
from statistics import fmean

import pytest

from rlaif_core import schemas
from rlaif_core.candidates import sample_candidates
from rlaif_core.engines.language_model import LanguageModel
from rlaif_core.engines.pinning import pin
from rlaif_core.evaluation import compare, heldout_prompts, measure
from rlaif_core.judging import judge_orderings, list_orderings
from rlaif_core.messages import as_messages
from rlaif_core.preferences import build_preferences, export_preferences
from rlaif_core.prompts import Prompt, split_prompts
from rlaif_core.reading.pairs import read_preferences
from rlaif_core.resolution import resolve_pairs
from rlaif_core.settings import ComputeSettings, PairSettings, PromptSettings, SamplingSettings
from rlaif_core.verdicts import Verdict
from tests.core.training.runs import Run

SAMPLING = SamplingSettings(temperature=1.0, top_k=0, top_p=1.0, max_new_tokens=10)


def judge(cases):
    for case in cases:
        a, b = (sum("a" <= letter <= "z" for letter in reply) for reply in case.replies)
        yield case, Verdict.leaning(math.tanh(a - b), "lower-case letters", "")


class Experiment:
    def __init__(self, base, seed):
        self.base, self.seed = base, seed
        prompts = [Prompt(as_messages(f"Ticket {number}")) for number in range(160)]
        self.prompts, _ = split_prompts(prompts, PromptSettings(path="prompts", heldout=0.6))
        candidates = sample_candidates(self.prompts, self.engines(base)[0], n_candidates=6, seed=seed)
        verdicts = judge_orderings(list_orderings(self.prompts, candidates, pointwise=False), judge)
        pairs = resolve_pairs(verdicts, PairSettings())
        self.train, self.heldout = (build_preferences(self.prompts, candidates, pairs, s) for s in ("train", "heldout"))

    def engines(self, folder):
        engine = LanguageModel.load(pin(str(folder)), ComputeSettings(device="cpu"))
        return partial(engine.sample, settings=SAMPLING), engine.score

    def evaluate(self, table, folder, learning_rate=0.03):
        run = Run(self.base, table, seed=self.seed, lora_rank=0, learning_rate=learning_rate, epochs=2)
        run.train().policy.save(folder)
        prompts = heldout_prompts(self.prompts)
        base, tuned = (measure(prompts, self.heldout, *self.engines(f), seed=self.seed) for f in (self.base, folder))
        return compare(prompts, base, tuned, judge, pointwise=False).figures


@pytest.fixture(scope="module", params=[0, 1], ids="seed {}".format)
def experiment(tiny_policy, request):
    return Experiment(tiny_policy, seed=request.param)


def test_rlaif_preference_pairs_fed_into_unmodified_dpo_pipeline_train_successfully(experiment, tmp_path):
    export_preferences(experiment.train, tmp_path / "pairs.jsonl")
    (tmp_path / "pairs.parquet").unlink()  # leaves nothing but prompt, chosen and rejected
    pairs = read_preferences(tmp_path / "pairs.jsonl")
    assert pairs.unmatched == len(experiment.train) > 100
    run = Run(experiment.base, pairs.preferences, lora_rank=16, learning_rate=0.01, epochs=2).train()
    assert run.skipped == {}
    assert run.losses[0] == pytest.approx(math.log(2))
    assert fmean(run.losses[-8:]) < 0.66
    assert fmean(step["reward_margin"] for step in run.trainer.history[-8:]) > 0


def test_rlaif_dpo_run_reports_non_negative_win_rate_delta_on_preference_eval_task(experiment, tmp_path):
    assert not set(map(str, experiment.train["prompt"])) & set(map(str, experiment.heldout["prompt"]))
    figures = experiment.evaluate(experiment.train, tmp_path)
    assert figures["verdict"] == "improved"
    assert figures["win_rate"] > 0.7
    assert figures["preference_accuracy_delta"] > 0


def test_training_on_inverted_labels_is_reported_as_a_regression(experiment, tmp_path):
    swap = {"chosen": "rejected", "chosen_finished": "rejected_finished"}
    inverted = experiment.train.rename(columns=swap | {new: old for old, new in swap.items()})
    assert experiment.evaluate(inverted, tmp_path)["verdict"] == "regressed"


def test_training_that_does_nothing_ties_on_every_prompt(experiment, tmp_path):
    figures = experiment.evaluate(experiment.train, tmp_path, learning_rate=0)
    assert figures["ties"] == len(schemas.in_split(experiment.prompts, "heldout"))
    assert (figures["verdict"], figures["preference_accuracy_delta"]) == ("inconclusive", 0)
