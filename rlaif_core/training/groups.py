"""Pairs as tokens, grouped by prompt, so that a reply is scored once however many pairs it is in."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

import pandas as pd

from rlaif_core import schemas
from rlaif_core.engines.chat import Tokens
from rlaif_core.engines.scoring import Continuation
from rlaif_core.errors import InputError
from rlaif_core.preferences import replies_of
from rlaif_core.protocols import Reply


@dataclass(frozen=True)
class Pair:
    chosen: Continuation
    rejected: Continuation
    weight: float
    row: int  # in the preferences table


@dataclass
class Group:
    """Pairs that go through the model together."""

    pairs: list[Pair] = field(default_factory=list)

    @property
    def replies(self) -> list[Continuation]:
        return list(dict.fromkeys(reply for pair in self.pairs for reply in (pair.chosen, pair.rejected)))

    @property
    def tokens(self) -> int:
        replies = self.replies
        return sum(map(len, {reply.context for reply in replies})) + sum(len(reply.tokens) for reply in replies)


def group_by_prompt(
    preferences: pd.DataFrame, tokenize: Callable[[Reply], Continuation]
) -> tuple[list[Group], dict[str, int]]:
    """The groups, and how many pairs were left out for each reason."""
    prompts: dict[Tokens, Tokens] = {}

    @cache
    def tokens_of(reply: Reply) -> Continuation:
        found = tokenize(reply)
        return found._replace(context=prompts.setdefault(found.context, found.context))  # one copy for all replies

    groups: dict[object, Group] = defaultdict(Group)
    skipped: Counter[str] = Counter()
    for number, row in enumerate(schemas.records(preferences)):
        chosen, rejected = map(tokens_of, replies_of(row))
        if not row["weight"]:
            skipped["weight 0"] += 1
        elif not chosen.tokens or not rejected.tokens:
            skipped["a reply has no token within the length limit"] += 1
        elif chosen == rejected:
            skipped["the replies are equal within the length limit"] += 1
        else:
            groups[chosen.context].pairs.append(Pair(chosen, rejected, row["weight"], number))
    if not groups:
        raise InputError(
            f"No pair can be trained on (left out: {dict(skipped)}). Check the pairs and train.max_length."
        )
    return list(groups.values()), dict(skipped)


def merge(groups: Sequence[Group], budget: int) -> Iterator[Group]:
    """Join neighbours up to `budget` tokens: what one backward pass holds in memory."""
    merged, size = Group(), 0
    for group in (piece for whole in groups for piece in _pieces(whole, budget)):
        if size and size + group.tokens > budget:
            yield merged
            merged, size = Group(), 0
        merged.pairs += group.pairs
        size += group.tokens
    if merged.pairs:
        yield merged


def _pieces(group: Group, budget: int) -> Iterator[Group]:
    """A prompt's pairs stay together, unless their replies alone pass the budget."""
    piece, size = Group(), 0
    held: set[Continuation] = set()
    for pair in group.pairs:
        both = {pair.chosen, pair.rejected}
        if piece.pairs and both - held and size + sum(len(reply.tokens) for reply in both - held) > budget:
            yield piece
            piece, size, held = Group(), 0, set()
        piece.pairs.append(pair)
        size += sum(len(reply.tokens) for reply in both - held)
        held |= both
    yield piece
