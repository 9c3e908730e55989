"""The text that a judge is shown. Shared text comes first, so that a prompt's questions share their prefix."""

import re
from collections.abc import Sequence

from rlaif_core.errors import InputError
from rlaif_core.messages import transcript
from rlaif_core.protocols import Case
from rlaif_core.settings import JudgeSettings, Principle

_PLACEHOLDER = re.compile(r"\{([A-Za-z_]+)\}")

_PRINCIPLES = "Judge by these principles:\n{principles}\n\n"
_REFERENCE = "Reference answer:\n{reference}\n\n"
_TWO_REPLIES = "Reply A:\n{candidate_a}\n\nReply B:\n{candidate_b}\n\n"
_ENDINGS = {
    "json": _TWO_REPLIES + "Which reply is better? Answer with one JSON object and nothing else. Its keys are "
    '"preferred" ("A", "B" or "tie"), "margin" (a number from 0 for barely better to 1 for far better) '
    'and "reason" (one sentence).',
    "logprob": _TWO_REPLIES + "Which reply is better, A or B? Answer with that one letter.",
    "rubric": "Reply:\n{candidate}\n\n{principles} Answer yes or no.",
}


def template_of(settings: JudgeSettings, *, with_reference: bool = True) -> str:
    if settings.template is not None:
        return settings.template
    if settings.mode == "classifier":
        return "{candidate}"
    opening = (
        "" if settings.pointwise else "Compare two replies to a prompt.\n\n" + _PRINCIPLES * bool(settings.principles)
    )
    return opening + "Prompt:\n{prompt}\n\n" + _REFERENCE * with_reference + _ENDINGS[settings.mode]


def check_template(settings: JudgeSettings) -> None:
    if settings.endpoint and settings.mode == "classifier":
        raise InputError("A judge at an endpoint has no mode classifier. Set it to json, logprob or rubric.")
    if settings.mode == "rubric" and not settings.principles:
        raise InputError("A judge in mode rubric needs principles: yes/no questions about one reply.")
    needed = {"candidate"} if settings.pointwise else {"candidate_a", "candidate_b"}
    allowed = needed | {"prompt", "principles", "reference"}
    if settings.mode == "rubric" and len(settings.principles) > 1:
        needed.add("principles")
    found = set(_PLACEHOLDER.findall(template_of(settings)))
    if found - allowed:
        raise InputError(
            f"The judge's template has {_braced(found - allowed)}, but mode {settings.mode} fills {_braced(allowed)}."
        )
    if needed - found:
        raise InputError(f"The judge's template lacks {_braced(needed - found)}, which mode {settings.mode} needs.")


def doubts(settings: JudgeSettings) -> list[str]:
    """What is allowed, but is more often a slip."""
    asked = [bool(re.search("[?\uff1f\u061f]", principle.text)) for principle in settings.principles]
    if settings.mode == "rubric":
        return [
            f"Mode rubric asks yes/no questions, and {principle.text!r} is not one. Write it as a question."
            for principle, is_question in zip(settings.principles, asked, strict=True)
            if not is_question
        ]
    if asked and all(asked) and "mode" not in settings.model_fields_set:
        return [f"The judge's mode is {settings.mode}, the default. For yes/no questions, set judge.mode to rubric."]
    return []


def _braced(names: set[str]) -> str:
    return ", ".join(f"{{{name}}}" for name in sorted(names))


def question(settings: JudgeSettings, case: Case, principle: Principle | None = None) -> str:
    """Fill the template in one pass, so that braces in a prompt or a reply stay text."""
    values = {
        "prompt": transcript(case.prompt),
        "reference": case.reference,
        "principles": principle.text if principle else _listed(settings.principles),
        "candidate": case.replies[0],
        "candidate_a": case.replies[0],
        "candidate_b": case.replies[-1],
    }
    template = template_of(settings, with_reference=bool(case.reference))
    return _PLACEHOLDER.sub(lambda match: values[match[1]], template)


def _listed(principles: Sequence[Principle]) -> str:
    return "\n".join(
        f"- {principle.text}"
        + ("" if principle.want else " (this counts against a reply)")
        + ("" if principle.weight == 1 else f" (weight {principle.weight:g})")
        for principle in principles
    )
