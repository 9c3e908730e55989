"""Candidate replies, each with a seed that depends on its prompt and its index alone."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from rlaif_core import schemas
from rlaif_core.digests import derive_seed
from rlaif_core.messages import as_messages
from rlaif_core.protocols import CandidateSampler, Draw

HELDOUT_CANDIDATES = 2


def sample_candidates(
    prompts: pd.DataFrame, sampler: CandidateSampler, *, n_candidates: int, seed: int, round_number: int = 1
) -> pd.DataFrame:
    counts = {"train": n_candidates, "heldout": HELDOUT_CANDIDATES if round_number == 1 else 0}
    slots = []
    for prompt in schemas.records(prompts):
        base = derive_seed("candidates", seed, round_number, prompt["prompt_id"])
        slots += [prompt | {"index": index, "seed": base + index} for index in range(counts[prompt["split"]])]
    return fill_slots(slots, sampler)


def fill_slots(slots: Sequence[Mapping[str, Any]], sampler: CandidateSampler) -> pd.DataFrame:
    """A candidates table, from rows of the prompts table that each have an `index` and a `seed`."""
    draws = [Draw(as_messages(slot["messages"]), slot["seed"]) for slot in slots]
    completions = dict(sampler(draws))
    rows = ({**slot, **vars(completions[draw])} for slot, draw in zip(slots, draws, strict=True))
    return schemas.table(schemas.CANDIDATES, rows)
