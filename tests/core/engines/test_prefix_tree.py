import math
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlaif_core.engines import attention
from rlaif_core.engines.prefix_tree import pack, tree_reach
from tests.core.engines import architectures

SEQUENCES = st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=7).map(tuple), max_size=12)


@given(SEQUENCES, st.integers(1, 40), st.sampled_from([0, 4, math.inf]), st.integers(1, 9))
def test_each_node_sees_exactly_its_own_prefix(sequences, budget, reach, block):
    packs = list(pack(sequences, budget=budget, reach=reach))
    assert sorted(sequence for packed in packs for sequence in packed.paths) == sorted(set(sequences))
    for packed in packs:
        prefixes = {sequence[: n + 1] for sequence in packed.paths for n in range(len(sequence))}
        assert len(packed.tokens) == len(prefixes)
        assert len(packed.paths) == 1 or (len(packed.tokens) <= budget and max(map(len, packed.paths)) <= reach)
        with patch.object(attention, "BLOCK", block):
            seen, visible = attention.blocks(packed)
        for sequence, path in packed.paths.items():
            assert [(packed.tokens[node], packed.depths[node]) for node in path] == [
                (t, d) for d, t in enumerate(sequence)
            ]
            for depth, node in enumerate(path):
                assert seen[node // block][visible[divmod(node, block)]].tolist() == path[: depth + 1]


def test_shared_text_is_held_once():
    (packed,) = pack([(1, 2, 4, 5), (1, 2, 3), (1, 2), (1, 2, 3)], budget=100, reach=math.inf)
    assert (packed.tokens, packed.depths) == ([1, 2, 3, 4, 5], [0, 1, 2, 2, 3])


def test_attention_reads_no_more_keys_in_a_longer_pack():
    (packed,) = pack([(first,) * 100 for first in range(20)], budget=2000, reach=math.inf)
    assert attention.blocks(packed)[0].shape[1] < 100 + attention.BLOCK


@pytest.mark.parametrize(
    ("name", "reach"),
    [
        *((name, math.inf) for name in ("llama", "qwen2", "qwen3", "gpt2", "phi3")),
        ("gemma3_text", 64),
        *((name, 12) for name in architectures.MIXED),
        *((name, 0) for name in architectures.PLAIN),
    ],
)
def test_a_tree_is_used_as_far_as_it_is_exact(name, reach):
    assert tree_reach(architectures.build(name)) == reach
