"""Modes that show the judge two replies: it writes JSON, or its first token is read as a vote."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rlaif_core.judges.fitting import fit
from rlaif_core.judges.templates import question
from rlaif_core.protocols import Case, JudgeGenerator
from rlaif_core.settings import JudgeSettings
from rlaif_core.verdicts import Verdict, parse_verdict, verdict_from_labels


def judge_by_json(
    model: JudgeGenerator, settings: JudgeSettings, cases: Sequence[Case]
) -> Iterator[tuple[Case, Verdict]]:
    shown = [fit(case, lambda c: model.fits(question(settings, c), settings.max_tokens)) for case in cases]
    for index, completion in model.write([question(settings, case) for case in shown], settings.max_tokens):
        case = cases[index]
        quotable = (*(turn.content for turn in case.prompt), case.reference, *case.replies)
        verdict = parse_verdict(completion.answer, quotable)
        yield case, replace(verdict, raw=completion.text, truncated=shown[index] != case)


def judge_by_logprob(
    model: JudgeGenerator, settings: JudgeSettings, cases: Sequence[Case]
) -> Iterator[tuple[Case, Verdict]]:
    shown = [fit(case, lambda c: model.fits(question(settings, c), 1)) for case in cases]
    votes = model.label_probabilities([question(settings, case) for case in shown], ("A", "B"), settings.max_tokens)
    for index, (p_a, p_b) in votes:
        yield cases[index], replace(verdict_from_labels(p_a, p_b), truncated=shown[index] != cases[index])
