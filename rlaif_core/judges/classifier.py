"""Mode `classifier`: a sequence classifier scores one reply, by entailment, by named labels or as a reward."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from scipy.special import expit, softmax

from rlaif_core.judges.classifier_kinds import classifier_kind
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

    kind = classifier_kind(settings, model.labels)
    if kind == "labels":
        return _Reading(
            lambda case: [(question(settings, case),)],
            lambda logits: rubric_score(principles, [probability(logits[0], label) for label in named]),
        )
    if kind == "entailment":
        return _Reading(
            lambda case: [(question(settings, case), principle.text) for principle in principles],
            lambda logits: rubric_score(principles, [probability(row, "entailment") for row in logits]),
        )
    return _Reading(
        lambda case: [(*case.prompt, Message("assistant", question(settings, case)))],
        lambda logits: Score(r if math.isfinite(r := logits[0][0]) else None, f"reward={r:.4f}", "reward"),
    )
