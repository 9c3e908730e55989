"""`--dry-run`: what a run would compute and reuse, found by running the method on stand-ins that call no model."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

import pandas as pd

from rlaif_assets.run import MissingResult, Run
from rlaif_assets.shards import Stored
from rlaif_assets.stages.candidates import Candidates
from rlaif_assets.stages.prompts import Prompts
from rlaif_assets.stages.raw_verdicts import RawVerdicts
from rlaif_assets.stages.stage import Stage
from rlaif_assets.stages.win_rate_eval import WinRateEval
from rlaif_core import evaluation
from rlaif_core.candidates import sample_candidates
from rlaif_core.cost import TEXT_BYTES_PER_TOKEN, Cost, judging_cost, sampling_cost
from rlaif_core.engines.pinning import PinnedModel
from rlaif_core.judging import Ordering, count_fresh, list_orderings
from rlaif_core.protocols import Completion, Draw
from rlaif_core.settings import JudgeSettings


@dataclass
class Plan:
    computed: int
    reused: int = 0
    exact: bool = True  # else an upper bound, since it rests on text that does not exist yet
    sampling: Cost = field(default_factory=lambda: Cost(0, 0, 0))
    judging: Cost = field(default_factory=lambda: Cost(0, 0, 0))

    def figures(self) -> dict[str, Any]:
        sampling, judging = asdict(self.sampling), asdict(self.judging)
        totals = {name: sampling[name] + judging[name] for name in sampling}
        return (
            {"computed": self.computed, "reused": self.reused, "exact": self.exact}
            | totals
            | {"judge_calls": self.judging.calls}
        )


@dataclass
class _StandIn:
    """A sampler that gives the stored replies, and notes and makes up the others.

    Those are as long as allowed and all differ, which is the costliest case for the judge.
    """

    stored: Stored[Draw, Completion] | None  # None for a checkpoint that does not exist yet
    mark: str
    tokens: int
    missing: list[Draw] = field(default_factory=list)

    def __call__(self, draws: Sequence[Draw]) -> list[tuple[Draw, Completion]]:
        replies = self.stored.known(draws) if self.stored else {}
        self.missing = [draw for draw in draws if draw not in replies]
        for draw in self.missing:
            text = f"{self.mark} {draw.seed} ".ljust(self.tokens * TEXT_BYTES_PER_TOKEN, "x")
            replies[draw] = Completion(text, text, "length", self.tokens)
        return list(replies.items())


def plan_run(run: Run, stages: Sequence[Stage]) -> dict[str, dict[str, Any]]:
    for stage in stages:
        run.recipe(stage)  # finds the mistakes that a real run would
    planner = _Planner(run)
    return {stage.label: planner.plan(stage).figures() for stage in stages}


def plan_judging(run: Run, settings: JudgeSettings, orderings: Sequence[Ordering], *, exact: bool = True) -> Plan:
    cases = list(dict.fromkeys(case for ordering in orderings for case in ordering.cases))
    missing = set(cases) - run.models.judge(settings).known(cases).keys()
    return Plan(*count_fresh(orderings, missing), exact, judging=judging_cost(settings, list(missing)))


class _Planner:
    def __init__(self, run: Run) -> None:
        self._run, self._settings = run, run.settings
        self._candidates: dict[int, tuple[pd.DataFrame, bool]] = {}  # by round, and whether all are real

    def plan(self, stage: Stage) -> Plan:
        if isinstance(stage, Prompts):  # reading them is cheap, and all else depends on it
            outcome = self._run.materialize(stage)
            return Plan(outcome.computed, outcome.reused)
        if isinstance(stage, Candidates):
            return self._sampling(stage)
        if result := self._run.stored(stage):
            return Plan(0, result.manifest.rows)
        if isinstance(stage, WinRateEval):
            return self._evaluation(stage)
        if stage.name == "dpo_checkpoint":
            return Plan(1, exact=False)
        (candidates, real), judge = self._candidates[stage.round], self._settings.training_judge
        if isinstance(stage, RawVerdicts):
            orderings = list_orderings(self._run.result(stage.prompts).table(), candidates, pointwise=judge.pointwise)
            return plan_judging(self._run, judge, orderings, exact=real)
        counts = candidates.loc[candidates["finish_reason"] != "refused", "prompt_id"].value_counts()
        return Plan(int((counts * (counts - 1) // 2).sum()))

    def _sampling(self, stage: Candidates) -> Plan:
        sampler, sampling = (
            self._sampler(lambda: stage.model(self._run), f"round {stage.round}"),
            self._settings.sampling,
        )
        prompts, seed = self._run.result(stage.prompts).table(), self._settings.seed
        table = sample_candidates(
            prompts, sampler, n_candidates=sampling.n_candidates, seed=seed, round_number=stage.round
        )
        self._candidates[stage.round] = table, not sampler.missing
        missing = len(sampler.missing)
        return Plan(missing, len(table) - missing, sampling=sampling_cost(sampling, sampler.missing))

    def _evaluation(self, stage: WinRateEval) -> Plan:
        run, settings = self._run, self._settings.evaluation_judge
        prompts = evaluation.heldout_prompts(run.result(stage.prompts).table())
        samplers = [
            self._sampler(lambda: run.models.policy, "base"),
            self._sampler(lambda: run.model(stage.checkpoint), "tuned"),
        ]
        base, tuned = (evaluation.sample_replies(prompts, sampler, seed=self._settings.seed) for sampler in samplers)
        draws = [draw for sampler in samplers for draw in sampler.missing]
        orderings = evaluation.head_to_head_orderings(prompts, base, tuned, pointwise=settings.pointwise)
        judging = plan_judging(run, settings, orderings).judging
        fresh = len({draw.prompt for draw in draws}) if not judging.calls else len(prompts)
        return Plan(fresh, len(prompts) - fresh, not draws, sampling_cost(self._settings.sampling, draws), judging)

    def _sampler(self, model: Callable[[], PinnedModel | None], mark: str) -> _StandIn:
        stored = None
        with suppress(MissingResult):
            stored = self._run.models.sampler(model(), mark)
        return _StandIn(stored, mark, self._settings.sampling.max_new_tokens)
