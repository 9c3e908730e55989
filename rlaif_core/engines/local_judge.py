"""Where a judge's mode meets its engine."""

from functools import partial

from rlaif_core.engines.language_model import LanguageModel
from rlaif_core.engines.pinning import PinnedModel
from rlaif_core.engines.sequence_classifier import SequenceClassifier
from rlaif_core.judges.classifier import judge_by_classifier
from rlaif_core.judges.pairwise import judge_by_json, judge_by_logprob
from rlaif_core.judges.rubric import judge_by_rubric
from rlaif_core.protocols import Judge
from rlaif_core.settings import ComputeSettings, JudgeSettings


def load_judge(pinned: PinnedModel, settings: JudgeSettings, compute: ComputeSettings) -> Judge:
    if settings.mode == "classifier":
        return partial(
            judge_by_classifier, SequenceClassifier.load(pinned, compute, settings.chat_template_kwargs), settings
        )
    model = LanguageModel.load(pinned, compute, settings.chat_template_kwargs)
    modes: dict[str, Judge] = {
        "json": partial(judge_by_json, model, settings),
        "logprob": partial(judge_by_logprob, model, settings),
        "rubric": partial(judge_by_rubric, model, settings),
    }
    return modes[settings.mode]
