"""Mode `classifier`: a sequence classifier scores one reply, by entailment, by named labels or as a reward."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from scipy.special import expit, softmax

from rlaif_core.errors import InputError
from rlaif_core.judges.fitting import fit
from rlaif_core.judges.templates import question
from rlaif_core.messages import Message
from rlaif_core.protocols import Case, Classifier, ClassifierInput
from rlaif_core.settings import JudgeSettings
from rlaif_core.verdicts import Score, rubric_score


@dataclass(frozen=True)
class _Reading:
    """What a kind of classifier is given for one reply, and how its logits for those inputs make a score."""

    inputs: Callable[[Case], Sequence[ClassifierInput]]
    score: Callable[[list[list[float]]], Score]


def judge_by_classifier(
    model: Classifier, settings: JudgeSettings, cases: Sequence[Case]
) -> Iterator[tuple[Case, Score]]:
    reading = _reading(model, settings)
    shown = [fit(case, lambda c: all(map(model.fits, reading.inputs(c)))) for case in cases]
    inputs = [reading.inputs(case) for case in shown]
    logits = iter(model.logits([item for items in inputs for item in items]))
    for case, seen, items in zip(cases, shown, inputs, strict=True):
        yield case, replace(reading.score([next(logits) for _ in items]), truncated=seen != case)


def _reading(model: Classifier, settings: JudgeSettings) -> _Reading:
    principles, labels = settings.principles, [label.lower() for label in model.labels]
    named = [principle.text.lower() for principle in principles]

    def probability(logits: list[float], label: str) -> float:
        independent = model.multi_label or len(labels) == 1
        return float((expit(logits) if independent else softmax(logits))[labels.index(label)])

    if named and set(named) <= set(labels):
        return _Reading(
            lambda case: [(question(settings, case),)],
            lambda logits: rubric_score(principles, [probability(logits[0], label) for label in named]),
        )
    if named and "entailment" in labels:
        return _Reading(
            lambda case: [(question(settings, case), principle.text) for principle in principles],
            lambda logits: rubric_score(principles, [probability(row, "entailment") for row in logits]),
        )
    if len(labels) == 1 and not named:
        return _Reading(
            lambda case: [(*case.prompt, Message("assistant", question(settings, case)))],
            lambda logits: Score(r if math.isfinite(r := logits[0][0]) else None, f"reward={r:.4f}", "reward"),
        )
    if len(labels) == 1:
        remedy = "is a reward model, which cannot read principles. Give this judge `principles: []`"
    elif "entailment" in labels:
        remedy = 'needs principles: statements about a reply, such as "The speaker apologizes."'
    else:
        remedy = f"needs principles that each name one of its labels: {', '.join(model.labels)}"
    raise InputError(f"The classifier {settings.model} {remedy}.")
