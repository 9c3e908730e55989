"""Every pair of a prompt's candidates, put to the judge in both orders."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

import pandas as pd

from rlaif_core import schemas
from rlaif_core.digests import digest
from rlaif_core.messages import as_messages
from rlaif_core.prompts import ID_LENGTH
from rlaif_core.protocols import Case, Judge
from rlaif_core.verdicts import Score, Verdict, verdict_from_scores


class Ordering(NamedTuple):
    """One row of the verdicts table, before it is judged."""

    pair_id: str
    prompt_id: str
    split: str
    index_a: int
    index_b: int
    cases: tuple[Case, ...]  # none for equal replies, one for a pairwise judge, two for a pointwise one


class _Candidate(NamedTuple):
    number: int
    text_hash: str
    answer: str


def list_orderings(prompts: pd.DataFrame, candidates: pd.DataFrame, *, pointwise: bool) -> list[Ordering]:
    by_prompt = defaultdict(list)
    for row in schemas.records(candidates):
        if row.get("finish_reason") != "refused":  # a server's refusal is not the policy's reply
            by_prompt[row["prompt_id"]].append(_Candidate(row["index"], digest(row["text"]), row["answer"]))
    orderings = []
    for prompt in schemas.records(prompts):
        identity, messages = prompt["prompt_id"], as_messages(prompt["messages"])
        for a, b in permutations(by_prompt[identity], 2):
            shown = [(a.answer,), (b.answer,)] if pointwise else [(a.answer, b.answer)]
            cases = tuple(Case(messages, replies, prompt["reference"]) for replies in shown if a.answer != b.answer)
            pair_id = digest(identity, sorted([a[:2], b[:2]]))[:ID_LENGTH]
            orderings.append(Ordering(pair_id, identity, prompt["split"], a.number, b.number, cases))
    return orderings


def count_fresh(orderings: Sequence[Ordering], fresh: set[Case]) -> tuple[int, int]:
    """How many orderings rest on one of these cases, and how many on other cases alone."""
    found = [not fresh.isdisjoint(ordering.cases) for ordering in orderings if ordering.cases]
    return found.count(True), found.count(False)


def judge_orderings(orderings: Sequence[Ordering], judge: Judge) -> pd.DataFrame:
    answers = dict(judge(list(dict.fromkeys(case for ordering in orderings for case in ordering.cases))))
    rows = (
        {**row._asdict(), "identical": not row.cases, **vars(_verdict([answers[case] for case in row.cases]))}
        for row in orderings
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
