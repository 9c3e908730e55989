"""How a classifier is read, which its labels and the judge's principles decide."""

from collections.abc import Sequence
from typing import Literal

from rlaif_core.errors import InputError
from rlaif_core.settings import JudgeSettings


def classifier_kind(settings: JudgeSettings, labels: Sequence[str]) -> Literal["labels", "entailment", "reward"]:
    known, named = {label.lower() for label in labels}, {principle.text.lower() for principle in settings.principles}
    if named and named <= known:
        return "labels"
    if named and "entailment" in known:
        return "entailment"
    if len(labels) == 1 and not named:
        return "reward"
    if len(labels) == 1:
        remedy = "is a reward model, which cannot read principles. Give this judge `principles: []`"
    elif "entailment" in known:
        remedy = 'needs principles: statements about a reply, such as "The speaker apologizes."'
    else:
        remedy = f"needs principles that each name one of its labels: {', '.join(labels)}"
    raise InputError(f"The classifier {settings.model} {remedy}.")
