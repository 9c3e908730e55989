import pytest

from rlaif_core.engines.language_model import LanguageModel
from rlaif_core.errors import InputError
from rlaif_core.training.groups import group_by_prompt, merge
from tests import tiny
from tests.core.training.runs import preferences

ENGINE = LanguageModel(tiny.causal_model(), tiny.tokenizer())


def grouped(table, max_length=None):
    return group_by_prompt(table, lambda reply: ENGINE.continuation(reply, max_length))


def texts(group):
    return [ENGINE.chat.tokenizer.decode(reply.tokens) for reply in group.replies]


def test_a_prompts_pairs_share_their_replies():
    groups, skipped = grouped(preferences())
    assert [[pair.row for pair in group.pairs] for group in groups] == [[0, 1, 2], [3], [4]]
    assert texts(groups[0]) == ["Sorry!<|im_end|>", "Wait.<|im_end|>", "Go away<|im_end|>"]
    assert skipped == {}


def test_a_reply_that_was_cut_off_gets_no_end_token():
    table = preferences([("Q", "abc", "a"), ("Q", "abcdefg", "")], rejected_finished=[False, True])
    (group,), _ = grouped(table, max_length=25)  # the prompt takes 20
    assert texts(group) == ["abc<|im_end|>", "a", "abcde", "<|im_end|>"]


def test_pairs_that_teach_nothing_are_left_out_and_counted():
    pairs = [("Q", "a", "b"), ("Q", "same, then 1", "same, then 2"), ("Q", "a", ""), ("Q" * 9, "a", "b")]
    table = preferences([*pairs, ("Q", "c", "d")], rejected_finished=False, weight=[1, 1, 1, 1, 0])
    (group,), skipped = grouped(table, max_length=25)
    assert [pair.row for pair in group.pairs] == [0]
    assert skipped == {
        "the replies are equal within the length limit": 1,
        "a reply has no token within the length limit": 2,
        "weight 0": 1,
    }


def test_having_no_pair_left_is_an_error():
    with pytest.raises(InputError, match=r"No pair can be trained on.*equal"):
        grouped(preferences([("Q", "a", "a")]))


def test_groups_are_joined_up_to_the_budget():
    groups, _ = grouped(preferences([(prompt, "a", "b") for prompt in "PQR"]))  # 20 + 2 + 2 tokens each
    sizes = [[len(group.pairs) for group in merge(groups, budget)] for budget in (1, 47, 48, 72)]
    assert sizes == [[1, 1, 1], [1, 1, 1], [2, 1], [3]]
