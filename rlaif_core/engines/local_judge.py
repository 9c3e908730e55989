"""Where a judge's mode meets its engine."""

from functools import partial

from rlaif_core.engines.language_model import LanguageModel
from rlaif_core.engines.loading import Kept
from rlaif_core.engines.pinning import PinnedModel
from rlaif_core.engines.sequence_classifier import SequenceClassifier
from rlaif_core.judges.classifier import judge_by_classifier
from rlaif_core.judges.modes import MODES
from rlaif_core.protocols import Judge
from rlaif_core.settings import ComputeSettings, JudgeSettings


def load_judge(
    pinned: PinnedModel, settings: JudgeSettings, compute: ComputeSettings, kept: Kept | None = None
) -> Judge:
    if settings.mode == "classifier":
        return partial(
            judge_by_classifier, SequenceClassifier.load(pinned, compute, settings.chat_template_kwargs, kept), settings
        )
    model = LanguageModel.load(pinned, compute, settings.chat_template_kwargs, kept)
    return partial(MODES[settings.mode], model, settings)
