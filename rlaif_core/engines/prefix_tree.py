"""Token sequences packed as a prefix tree, so that shared text passes through a model once.

The tree's nodes form one row of input. A node's position is its depth and it attends to its ancestors
alone, so it gets the state that it would get in each sequence that passes through it.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from rlaif_core.engines.chat import Tokens
from rlaif_core.engines.loading import Model

# Families that take every position from `position_ids`, mix tokens only through masked attention,
# and end in a plain linear head. ALiBi and recurrent layers would ignore the tree.
TREE_FAMILIES = {"gemma", "gemma3_text", "gpt2", "llama", "mistral", "olmo2", "phi3", "qwen2", "qwen3", "smollm3"}


def tree_reach(model: Model) -> float:
    """The longest sequence that a tree scores exactly; 0 for a model that cannot take the mask."""
    config = model.config
    if config.model_type not in TREE_FAMILIES or getattr(config, "final_logit_softcapping", None):
        return 0
    # Our mask replaces a sliding window, and longrope rescales every position once a row holds a long sequence.
    rope = getattr(config, "rope_parameters", None) or {}
    unscaled = rope["original_max_position_embeddings"] if rope.get("rope_type") == "longrope" else math.inf
    return min(getattr(config, "sliding_window", None) or math.inf, unscaled)


@dataclass
class Pack:
    """A tree in depth-first order, which adding sequences in sorted order produces."""

    tokens: list[int] = field(default_factory=list)
    depths: list[int] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)  # one past each node's last descendant
    paths: dict[Tokens, list[int]] = field(default_factory=dict)  # each sequence's nodes
    last: Tokens = ()

    def shared(self, sequence: Tokens) -> int:
        differences = (place for place, (a, b) in enumerate(zip(self.last, sequence, strict=False)) if a != b)
        return next(differences, min(len(self.last), len(sequence)))

    def add(self, sequence: Tokens) -> None:
        shared, start = self.shared(sequence), len(self.tokens)
        self.tokens += sequence[shared:]
        self.depths += range(shared, len(sequence))
        self.ends += [0] * (len(sequence) - shared)
        path = self.paths.get(self.last, [])[:shared] + list(range(start, len(self.tokens)))
        for node in path:
            self.ends[node] = len(self.tokens)
        self.paths[sequence], self.last = path, sequence


def pack(sequences: Iterable[Tokens], *, budget: int, reach: float) -> Iterator[Pack]:
    """Packs of at most `budget` tokens. A sequence that is longer than that, or than `reach`, gets its own."""
    current = Pack()
    for sequence in sorted(set(sequences)):
        size = len(current.tokens) + len(sequence) - current.shared(sequence)
        if current.tokens and (size > budget or max(len(sequence), len(current.last)) > reach):
            yield current
            current = Pack()
        current.add(sequence)
    if current.tokens:
        yield current
