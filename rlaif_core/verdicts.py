"""A judge's verdict on one ordering, and the three ways to get one: JSON, label probabilities, scores."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal, Self

from rlaif_core.settings import Principle

Preferred = Literal["A", "B", "tie"]

MIN_LABEL_MASS = 0.01  # below this, the judge was about to say something other than a label
_PREFERRED: dict[str, Preferred] = {"a": "A", "b": "B", "tie": "tie"}


@dataclass(frozen=True)
class Verdict:
    preferred: Preferred
    margin: float
    reason: str = ""
    raw: str = ""
    unreadable: bool = False
    truncated: bool = False  # the judge saw shortened text

    @classmethod
    def junk(cls, reason: str, raw: str) -> Self:
        return cls("tie", 0.0, reason, raw, unreadable=True)

    @classmethod
    def leaning(cls, toward_a: float, reason: str, raw: str) -> Self:
        """From a signed margin, which is positive for A."""
        return cls("A" if toward_a > 0 else "B" if toward_a < 0 else "tie", abs(toward_a), reason, raw)


@dataclass(frozen=True)
class Score:
    """A pointwise judge's view of one reply."""

    value: float | None  # None is unreadable
    raw: str = ""
    scale: Literal["probability", "reward"] = "probability"
    truncated: bool = False


def parse_verdict(answer: str, shown: Sequence[str] = ()) -> Verdict:
    """Read the judge's own JSON verdict: the last one that it is not merely quoting from the texts it was shown."""
    whole = re.sub(r"^```\w*|```$", "", answer.strip()).strip()
    quoted = [found for source in shown for _, found in _verdict_objects(source, nested=True)]
    own = [found for text, found in _verdict_objects(answer) if text == whole or found not in quoted]
    if not own:
        return Verdict.junk("no JSON verdict", answer)
    fields = own[-1]
    preferred = _PREFERRED.get(str(fields["preferred"]).strip().lower())
    if preferred is None:
        return Verdict.junk("`preferred` is not A, B or tie", answer)
    try:
        margin = float(str(fields.get("margin")))
    except ValueError:
        margin = math.nan
    if not math.isfinite(margin):
        return Verdict.junk("`margin` is not a finite number", answer)
    reason = str(fields.get("reason") or "").encode(errors="replace").decode()  # JSON can spell a lone surrogate
    return Verdict(preferred, min(max(margin, 0.0), 1.0), reason, answer)


def _verdict_objects(text: str, *, nested: bool = False) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each JSON object that has a `preferred` key, beside its own text. Only outermost ones, unless `nested`."""
    decoder, end = json.JSONDecoder(strict=False), 0
    while (start := text.find("{", end)) >= 0:
        try:
            found, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            end = start + 1
            continue
        fields = {key.lower(): value for key, value in found.items()}
        if "preferred" in fields:
            yield text[start:end], fields
        if nested:
            end = start + 1


def letter_cases(label: str) -> set[str]:
    """The ways to write a label. "a" is a word, so a letter keeps its case."""
    return {label, label.lower(), label.upper()} if len(label) > 1 else {label}


def label_share(first: float, second: float) -> float | None:
    """P(first label) given that one of the two is said, or None if neither was likely."""
    return first / (first + second) if first + second >= MIN_LABEL_MASS else None


def verdict_from_labels(p_a: float, p_b: float) -> Verdict:
    raw = f"P(A)={p_a:.4g} P(B)={p_b:.4g}"
    share = label_share(p_a, p_b)
    if share is None:
        return Verdict.junk("the labels A and B got almost no probability", raw)
    return Verdict.leaning(2 * share - 1, f"A is better with probability {share:.3f}", raw)


def rubric_score(principles: Sequence[Principle], p_yes: Sequence[float | None]) -> Score:
    """The weighted geometric mean of P(wanted answer), so that a reply must meet every principle."""
    answers = list(zip(principles, p_yes, strict=True))
    raw = json.dumps({principle.text: p if p is None else round(p, 4) for principle, p in answers}, ensure_ascii=False)
    total, value = sum(principle.weight for principle in principles), 1.0
    for principle, p in answers:
        if p is None or not math.isfinite(p):
            return Score(None, raw)
        value *= (p if principle.want else 1 - p) ** (principle.weight / total)
    return Score(value, raw)


def verdict_from_scores(a: Score, b: Score) -> Verdict:
    raw = f"A: {a.raw}\nB: {b.raw}"
    if a.value is None or b.value is None:
        return Verdict.junk("a reply got no readable score", raw)
    difference = a.value - b.value
    toward_a = math.tanh(difference / 2) if a.scale == "reward" else difference  # tanh(x / 2) = 2 sigmoid(x) - 1
    return Verdict.leaning(toward_a, f"A scores {a.value:.3f}, B scores {b.value:.3f}", raw)


def principle_means(raws: Iterable[str]) -> dict[str, float]:
    """Each principle's mean P(yes), from the raw output of verdicts on rubric scores. Each reply is A equally often."""
    seen = defaultdict(list)
    for raw in raws:
        if (first := raw.partition("\n")[0]).startswith("A: {"):
            for principle, p in json.loads(first.removeprefix("A: ")).items():
                if p is not None and math.isfinite(p):
                    seen[principle].append(p)
    return {principle: fmean(values) for principle, values in seen.items()}
