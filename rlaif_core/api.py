"""From prompts to preference pairs in one call, without Dagster or a store. Engines are imported when they are used."""

import json
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from rlaif_core import checks
from rlaif_core.candidates import sample_candidates
from rlaif_core.class_files import PinnedClass
from rlaif_core.custom import as_judge, as_sampler
from rlaif_core.errors import InputError, RlaifError
from rlaif_core.judges.templates import check_template
from rlaif_core.judging import judge_orderings, list_orderings
from rlaif_core.preferences import as_exported, build_preferences
from rlaif_core.prompts import prompts_of, read_prompts, split_prompts
from rlaif_core.protocols import CandidateSampler, Judge
from rlaif_core.reading.hub import is_data_set
from rlaif_core.reading.rows import as_row
from rlaif_core.resolution import resolve_pairs
from rlaif_core.settings import ComputeSettings, JudgeSettings, PromptSettings, Settings

Keys = Mapping[str, Any]


def make_pairs(
    prompts: Iterable[object] | str | Path,
    policy: str | Path | Keys | object,
    judge: str | Path | Keys | object | None = None,
    *,
    column: str | None = None,
    reference: str | None = None,
    system: str | None = None,
    seed: int = Settings.model_fields["seed"].default,
    sampling: Keys | None = None,
    pairs: Keys | None = None,
    compute: Keys | None = None,
) -> pd.DataFrame:
    """The rows that `rlaif pairs` would write to its Parquet file.

    `policy` and `judge` are each a model's name, the keys of that section of an experiment, or an object of your own.
    """
    own_policy, own_judge = (_keys(model) is None for model in (policy, judge))
    source = prompts if isinstance(prompts, str | Path) else "prompts"
    settings = Settings.parse(
        {
            "seed": seed,
            "prompts": {"path": source, "column": column, "reference": reference, "system": system, "heldout": 0},
            "policy": {"model": type(policy).__name__} if own_policy else _keys(policy),
            "judge": _keys(judge),
            "sampling": sampling,
            "pairs": pairs,
            "compute": compute,
        }
    )
    if own_policy and not own_judge and not settings.judge.model:
        raise InputError("A sampler of your own cannot judge itself. Name a judge.")
    if settings.compute.ray:
        raise InputError("make_pairs works in this process. For compute.ray, use `rlaif pairs`.")
    table, kept = _prompts(prompts, settings.prompts), dict[str, Any]()
    load_judge = _ready(as_judge(judge)) if own_judge else _judge(settings.training_judge, settings.compute, kept)

    sampler = as_sampler(policy) if own_policy else _sampler(settings, kept)
    candidates = sample_candidates(table, sampler, n_candidates=settings.sampling.n_candidates, seed=settings.seed)
    del sampler  # its memory goes to the judge
    orderings = list_orderings(table, candidates, pointwise=settings.training_judge.pointwise)
    verdicts = judge_orderings(orderings, load_judge())
    resolved = resolve_pairs(verdicts, settings.pairs)
    preferences = build_preferences(table, candidates, resolved, "train")

    for finding in (checks.verdicts_readable(verdicts), checks.pairs_emitted(resolved)):
        if not finding.passed:
            raise RlaifError(finding.message)
    for finding in (
        checks.distinct_candidates(candidates),
        checks.replies_finished(candidates),
        checks.position_bias(verdicts),
        checks.length_bias(preferences),
    ):
        if not finding.passed:
            warnings.warn(finding.message, stacklevel=2)
    return as_exported(preferences)


def _keys(model: object) -> Keys | None:
    """None for an object of the user's own."""
    if isinstance(model, str | Path):
        return {"model": str(model)}
    return {} if model is None else model if isinstance(model, Mapping) else None


def _prompts(given: Iterable[object] | str | Path, settings: PromptSettings) -> pd.DataFrame:
    if isinstance(given, str) and not (os.path.exists(given) or is_data_set(settings.path)):  # noqa: PTH110
        raise InputError(f"There is no file {given!r:.200}. A string is read as a path; for one prompt, give a list.")
    if isinstance(given, str | Path):
        return split_prompts(read_prompts(settings.path, settings), settings)[0]
    if isinstance(given, Mapping):
        raise InputError("prompts is a mapping. Give a list, a DataFrame, or one split of a data set.")
    values = json.loads(given.to_json(orient="records")) if isinstance(given, pd.DataFrame | pd.Series) else given
    rows = [as_row(f"prompts[{number}]", value) for number, value in enumerate(values)]
    return split_prompts(prompts_of(rows, settings) if rows else [], settings)[0]


def _sampler(settings: Settings, kept: dict[str, Any]) -> CandidateSampler:
    policy = settings.policy
    if policy.sampler:
        return as_sampler(PinnedClass.pin(policy.sampler).load()())
    if policy.endpoint:
        from rlaif_core.served.sampler import sample_on
        from rlaif_core.served.server import Server

        return partial(sample_on, Server(policy), settings.sampling)
    from rlaif_core.engines.language_model import LanguageModel
    from rlaif_core.engines.pinning import pin
    from rlaif_core.engines.roles import fit_to_sample

    pinned = fit_to_sample(pin(policy.model, policy.revision))
    model = LanguageModel.load(pinned, settings.compute, policy.chat_template_kwargs, kept)
    return partial(model.sample, settings=settings.sampling)


def _ready(judge: Judge) -> Callable[[], Judge]:
    return lambda: judge


def _judge(settings: JudgeSettings, compute: ComputeSettings, kept: dict[str, Any]) -> Callable[[], Judge]:
    """Checks the judge now, and gives what loads it."""
    if settings.max_calls is not None:
        raise InputError("make_pairs does not count calls. For judge.max_calls, use `rlaif pairs`.")
    if settings.is_class:
        return _ready(as_judge(PinnedClass.pin(str(settings.model)).load()()))
    check_template(settings)
    if settings.endpoint:
        from rlaif_core.served.judge import judge_on
        from rlaif_core.served.server import Server

        Server(settings).check()
        return _ready(partial(judge_on, Server(settings), settings))
    from rlaif_core.engines.local_judge import load_judge
    from rlaif_core.engines.pinning import pin
    from rlaif_core.engines.roles import fit_to_judge

    pinned = fit_to_judge(pin(str(settings.model), settings.revision), settings)
    return partial(load_judge, pinned, settings, compute, kept)
