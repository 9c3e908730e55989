"""Every pair of a prompt's candidates, put to the judge in both orders."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any

import pandas as pd

from rlaif_core import schemas
from rlaif_core.digests import digest
from rlaif_core.messages import as_messages
from rlaif_core.prompts import ID_LENGTH
from rlaif_core.protocols import Case, Judge
from rlaif_core.verdicts import Score, Verdict, verdict_from_scores


@dataclass(frozen=True)
class Ordering:
    """One row of the verdicts table, before it is judged."""

    columns: Mapping[str, Any]
    cases: tuple[Case, ...]  # none for equal replies, one for a pairwise judge, two for a pointwise one


def list_orderings(prompts: pd.DataFrame, candidates: pd.DataFrame, *, pointwise: bool) -> list[Ordering]:
    by_prompt = defaultdict(list)
    for candidate in schemas.records(candidates):
        by_prompt[candidate["prompt_id"]].append(candidate)
    orderings = []
    for prompt in schemas.records(prompts):
        messages = as_messages(prompt["messages"])
        for a, b in permutations(by_prompt[prompt["prompt_id"]], 2):
            shown = [(a["answer"],), (b["answer"],)] if pointwise else [(a["answer"], b["answer"])]
            identical = a["answer"] == b["answer"]
            both = sorted((candidate["index"], candidate["text"]) for candidate in (a, b))
            columns = {
                "pair_id": digest(prompt["prompt_id"], both)[:ID_LENGTH],
                "prompt_id": prompt["prompt_id"],
                "split": prompt["split"],
                "index_a": a["index"],
                "index_b": b["index"],
                "identical": identical,
            }
            cases = () if identical else tuple(Case(messages, replies, prompt["reference"]) for replies in shown)
            orderings.append(Ordering(columns, cases))
    return orderings


def judge_orderings(orderings: Sequence[Ordering], judge: Judge) -> pd.DataFrame:
    answers = dict(judge(list(dict.fromkeys(case for ordering in orderings for case in ordering.cases))))
    rows = (
        {**ordering.columns, **vars(_verdict([answers[case] for case in ordering.cases]))} for ordering in orderings
    )
    return schemas.table(schemas.VERDICTS, rows)


def _verdict(answers: Sequence[Verdict | Score]) -> Verdict:
    match answers:
        case []:
            return Verdict("tie", 0.0, "the candidates are equal")
        case [Verdict() as verdict]:
            return verdict
        case [Score() as a, Score() as b]:
            return replace(verdict_from_scores(a, b), truncated=a.truncated or b.truncated)
    raise TypeError(f"A judge gives a Verdict on two replies and a Score on one, not {answers}")
