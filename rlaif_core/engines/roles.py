"""Whether a model can do what the settings ask of it, told before it is loaded."""

from rlaif_core.engines.pinning import PinnedModel
from rlaif_core.errors import InputError
from rlaif_core.judges.classifier_kinds import classifier_kind
from rlaif_core.settings import JudgeSettings


def fit_to_sample(pinned: PinnedModel) -> PinnedModel:
    if pinned.is_classifier or pinned.encoder_decoder:
        raise InputError(f"policy.model must be a causal language model, and {pinned.name} is a {pinned.architecture}.")
    return pinned


def fit_to_judge(pinned: PinnedModel, settings: JudgeSettings) -> PinnedModel:
    if pinned.is_classifier != (settings.mode == "classifier"):
        modes = "classifier" if pinned.is_classifier else "logprob, rubric or json"
        raise InputError(f"The judge {pinned.name} is a {pinned.architecture}. Set its mode to {modes}.")
    if pinned.is_classifier:
        classifier_kind(settings, pinned.labels)
    return pinned
