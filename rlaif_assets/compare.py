"""The user's own prompt, answered by the starting model and by the checkpoint."""

from rlaif_assets.run import Run
from rlaif_assets.stages.pipeline import evaluations
from rlaif_core.digests import derive_seed
from rlaif_core.errors import InputError
from rlaif_core.messages import as_messages
from rlaif_core.prompts import prompt_id, with_system
from rlaif_core.protocols import Completion, Draw


def answer_with_both(run: Run, prompt: str) -> dict[str, Completion]:
    """Both draw from one random stream, with the experiment's system message and sampling settings."""
    if not prompt.strip():
        raise InputError("The prompt is empty.")
    settings, messages = run.settings, as_messages(prompt)
    draw = Draw(with_system(messages, settings.prompts.system), derive_seed(settings.seed, prompt_id(messages)))
    sides = {
        "base": (run.models.policy, "the starting model"),
        "tuned": (run.model(evaluations(settings.rounds)[-1].checkpoint), "the checkpoint"),
    }
    replies = {}
    for side, (model, whose) in sides.items():
        ((_, completion),) = run.models.sampler(model, whose)([draw])
        if completion.finish_reason == "prompt_too_long":
            raise InputError("The prompt fills the model's context. Shorten it.")
        replies[side] = completion
    return replies
