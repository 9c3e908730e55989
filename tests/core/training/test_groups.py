from itertools import combinations

from rlaif_core.engines.scoring import Continuation
from rlaif_core.training.groups import Group, Pair, merge


def all_pairs(replies, prompt_tokens):
    made = [Continuation((0,) * prompt_tokens, (number,) * 10) for number in range(replies)]
    return Group([Pair(a, b, 1.0, row) for row, (a, b) in enumerate(combinations(made, 2))])


def test_a_prompt_with_very_many_replies_is_split_to_the_budget():
    group = all_pairs(20, prompt_tokens=5)
    pieces = list(merge([group], budget=50))
    assert [pair for piece in pieces for pair in piece.pairs] == group.pairs
    assert max(len(piece.replies) for piece in pieces) == 5


def test_a_long_prompt_is_not_read_again_for_each_pair():
    assert len(list(merge([all_pairs(4, prompt_tokens=500)], budget=50))) == 1
