"""A user's own class as a judge or a sampler. docs/python.md gives the three methods that it may have."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from numbers import Real
from typing import Any

from rlaif_core.errors import InputError, RlaifError
from rlaif_core.messages import Messages, answer_of, as_dicts
from rlaif_core.protocols import CandidateSampler, Case, Completion, Draw, Judge
from rlaif_core.verdicts import Score, Verdict, verdict_from_labels, verdict_from_scores

_ARGUMENTS = {"score": ("prompt", "reply"), "compare": ("prompt", "a", "b"), "sample": ("prompt", "seed")}


def check_judge(judge: object) -> str:
    """The name of the method with which a class, or an object of it, judges."""
    found = [name for name in ("score", "compare") if hasattr(judge, name)]
    if len(found) != 1:
        raise InputError("A judge's class needs one of score(self, prompt, reply) and compare(self, prompt, a, b).")
    return _checked(judge, found[0])


def _checked(owner: Any, name: str) -> str:
    arguments, kind = _ARGUMENTS[name], owner if inspect.isclass(owner) else type(owner)
    try:
        unbound = inspect.isclass(owner) and inspect.isfunction(inspect.getattr_static(owner, name))
        signature = inspect.signature(getattr(owner, name))
        signature.bind(*["self"] * unbound, *arguments, **_reference(signature, ""))
    except (AttributeError, TypeError):
        raise InputError(f"{kind.__name__} needs the method {name}(self, {', '.join(arguments)}).") from None
    return name


def _reference(signature: inspect.Signature, reference: str) -> dict[str, str]:
    return {"reference": reference} if "reference" in signature.parameters else {}


def _caller(owner: object, name: str) -> Callable[..., object]:
    if inspect.isclass(owner):
        raise InputError(f"Give an object, {owner.__name__}(), and not its class.")
    signature = inspect.signature(method := getattr(owner, name))

    def call(prompt: Messages, *arguments: object, reference: str = "") -> object:
        try:
            return method(as_dicts(prompt), *arguments, **_reference(signature, reference))
        except OSError as error:  # as from a service that is down; it must not pass for a fault of the store's disk
            raise RlaifError(f"{type(owner).__name__}.{name} raised {error!r}") from error

    return call


def as_judge(judge: object) -> Judge:
    call = _caller(judge, name := check_judge(judge))

    def ask(prompt: Messages, reference: str, *replies: str) -> float | None:
        value = call(prompt, *replies, reference=reference)
        if value is not None and not (isinstance(value, Real) and 0 <= float(value) <= 1):
            raise InputError(
                f"{type(judge).__name__}.{name} must give a number from 0 to 1, or None, not {value!r:.80}."
            )
        return None if value is None else float(value)

    def by_scores(cases: Sequence[Case]) -> Iterator[tuple[Case, Verdict]]:
        score = cache(ask)  # a reply is in many of its prompt's cases
        for case in cases:
            values = (score(case.prompt, case.reference, reply) for reply in case.replies)
            yield case, verdict_from_scores(*(Score(value, str(value)) for value in values))

    def by_comparison(cases: Sequence[Case]) -> Iterator[tuple[Case, Verdict]]:
        for case in cases:
            p = ask(case.prompt, case.reference, *case.replies)
            yield case, Verdict.junk("the judge gave None", "None") if p is None else verdict_from_labels(p, 1 - p)

    return by_scores if name == "score" else by_comparison


def as_sampler(sampler: object) -> CandidateSampler:
    """Its replies count as finished, and their tokens are not known."""
    call = _caller(sampler, _checked(sampler, "sample"))

    def sample(draws: Sequence[Draw]) -> Iterator[tuple[Draw, Completion]]:
        for draw in draws:
            if not isinstance(text := call(draw.prompt, draw.seed), str):
                raise InputError(f"{type(sampler).__name__}.sample must give text, not {text!r:.80}.")
            yield draw, Completion(text, answer_of(text), "stop", 0)

    return sample
