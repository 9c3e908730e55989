"""A user's own class as a judge or a sampler. docs/python.md gives the three methods that it may have."""

import inspect
import runpy
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from modulefinder import ModuleFinder
from numbers import Real
from pathlib import Path
from typing import Any, Self

from rlaif_core.digests import digest, file_digest
from rlaif_core.errors import InputError
from rlaif_core.messages import Messages, answer_of, as_dicts
from rlaif_core.protocols import CandidateSampler, Case, Completion, Draw, Judge
from rlaif_core.verdicts import Score, Verdict, verdict_from_scores


def source_files(name: str) -> list[Path]:
    """The file of `FILE.py:Class`, and those beside it that it imports. Nothing is run."""
    file = Path(name.rpartition(":")[0])
    finder = ModuleFinder([str(file.parent)])
    try:
        finder.run_script(str(file))
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None
    except (SyntaxError, ImportError, ValueError) as error:
        raise InputError(f"{file} cannot be run as a script: {error}.") from None
    return [Path(path) for module in finder.modules.values() if (path := vars(module)["__file__"])]


@dataclass(frozen=True)
class PinnedClass:
    name: str  # FILE.py:Class
    revision: str  # the same for the same code, wherever it lies

    @classmethod
    def pin(cls, name: str) -> Self:
        return cls(name, digest(name.rpartition(":")[2], [file_digest(file) for file in source_files(name)]))

    def load(self) -> Any:
        """The class itself. Its file imports its neighbours as a script would."""
        file, _, attribute = self.name.rpartition(":")
        if self != self.pin(self.name):
            raise InputError(f"{file} changed during the run. Run again.")
        if (folder := str(Path(file).parent)) not in sys.path:
            sys.path.append(folder)
        if not inspect.isclass(found := runpy.run_path(file).get(attribute)):
            raise InputError(f"{file} has no class {attribute}.")
        try:
            inspect.signature(found).bind()
        except TypeError as error:
            raise InputError(f"{attribute} is made without arguments, so it is {error}.") from None
        return found


def judging_method(judge: object) -> Callable[..., object]:
    methods: list[Callable[..., object]] = [
        getattr(judge, name) for name in ("score", "compare") if hasattr(judge, name)
    ]
    if len(methods) != 1:
        raise InputError("A judge's class needs one of score(self, prompt, reply) and compare(self, prompt, a, b).")
    return methods[0]


def as_judge(judge: object) -> Judge:
    method = judging_method(judge)
    wants_reference = "reference" in inspect.signature(method).parameters

    def ask(prompt: Messages, reference: str, *replies: str) -> float | None:
        value = method(as_dicts(prompt), *replies, **{"reference": reference} if wants_reference else {})
        if value is not None and not (isinstance(value, Real) and 0 <= float(value) <= 1):
            raise InputError(f"{method.__qualname__} must give a number from 0 to 1, or None, not {value!r:.80}.")
        return None if value is None else float(value)

    def by_scores(cases: Sequence[Case]) -> Iterator[tuple[Case, Verdict]]:
        score = cache(ask)  # a reply is in many of its prompt's cases
        for case in cases:
            values = (score(case.prompt, case.reference, reply) for reply in case.replies)
            yield case, verdict_from_scores(*(Score(value, str(value)) for value in values))

    def by_comparison(cases: Sequence[Case]) -> Iterator[tuple[Case, Verdict]]:
        for case in cases:
            share = ask(case.prompt, case.reference, *case.replies)
            if share is None:
                yield case, Verdict.junk("the judge gave None", "None")
            else:
                yield case, Verdict.leaning(2 * share - 1, f"A is better with probability {share:.3f}", str(share))

    return by_scores if hasattr(judge, "score") else by_comparison


def as_sampler(sampler: Any) -> CandidateSampler:
    """Its replies count as finished, and their tokens are not known."""
    if not hasattr(sampler, "sample"):
        raise InputError("A sampler's class needs sample(self, prompt, seed).")

    def sample(draws: Sequence[Draw]) -> Iterator[tuple[Draw, Completion]]:
        for draw in draws:
            text = sampler.sample(as_dicts(draw.prompt), draw.seed)
            if not isinstance(text, str):
                raise InputError(f"{sampler.sample.__qualname__} must give text, not {text!r:.80}.")
            yield draw, Completion(text, answer_of(text), "stop", 0)

    return sample
