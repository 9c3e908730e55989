"""Shorten a case until it fits a judge's context, never touching the judge's own question."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace

from rlaif_core.errors import InputError
from rlaif_core.messages import Message, transcript
from rlaif_core.protocols import Case

MIN_REPLY_CHARACTERS = 400  # the prompt gives way before the replies get shorter than this
CUT = " [...] "


def fit(case: Case, fits: Callable[[Case], bool]) -> Case:
    """Both replies get one length limit, which is the same in both orders."""

    def fits_either_way(shown: Case) -> bool:
        return all(fits(replace(shown, replies=order)) for order in {shown.replies, shown.replies[::-1]})

    def cut_replies(limit: int) -> Case:
        return replace(case, replies=tuple(_cut(reply, limit) for reply in case.replies))

    def cut_all(limit: int) -> Case:
        prompt = (Message("user", _cut(transcript(case.prompt), limit)),)
        return Case(prompt, cut_replies(limit).replies, _cut(case.reference, limit))

    if fits_either_way(case):
        return case
    longest = max(map(len, (transcript(case.prompt), case.reference, *case.replies)))
    for cut, least in ((cut_replies, MIN_REPLY_CHARACTERS), (cut_all, 1)):
        if fits_either_way(cut(least)):
            # Token counts grow only roughly with length, so the search's result is checked.
            limit = bisect_left(range(longest + 1), True, lo=least, key=lambda n: not fits_either_way(cut(n)))
            return next(cut(n) for n in range(max(limit - 1, least), 0, -1) if fits_either_way(cut(n)))
    raise InputError(
        "The judge's context is too short for its template alone. "
        "Shorten the template or the principles, lower judge.max_tokens, or use another judge."
    )


def _cut(text: str, limit: int) -> str:
    """Keep the start and the end."""
    if len(text) <= limit + len(CUT):
        return text
    tail = limit // 3
    return text[: limit - tail] + CUT + text[len(text) - tail :]
