import math
from itertools import chain, islice

import pytest
import torch

from rlaif_core.errors import RlaifError
from rlaif_core.training import saves
from tests import tiny
from tests.core.engines import architectures
from tests.core.training.runs import PAIRS, Run, preferences

LN_2 = pytest.approx(math.log(2), abs=1e-6)


def first_gradients(folder, table, **options):
    run = Run(folder, table, **options)
    list(run.trainer.score_reference())
    run.trainer.backward(run.trainer.steps[0], run.policy.engine.budget.tokens)
    return torch.cat([gradient.flatten() for gradient in run.gradients().values()])


@pytest.mark.parametrize("rank", [0, 4])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_the_first_loss_is_ln_2_whatever_the_dtype_and_dropout(tmp_path, rank, dtype):
    run = Run(tiny.save(tmp_path, tiny.causal_model(attention_dropout=0.5)), lora_rank=rank, dtype=dtype, epochs=3)
    assert run.train().losses[0] == LN_2
    assert run.losses[-1] < 0.6


@pytest.mark.parametrize("name", ["gpt2", "phi3", "gemma3_short_window", "alibi", "soft_capped", "recurrent_hybrid"])
def test_other_architectures_train_with_lora(tmp_path, name):
    run = Run(tiny.save(tmp_path, architectures.build(name)), epochs=3).train()
    assert run.losses[0] == LN_2
    assert run.losses[0] > run.losses[1] > run.losses[2]


def test_a_batch_at_weight_a_quarter_has_a_quarter_of_the_gradient(tiny_policy):
    full, quarter = (first_gradients(tiny_policy, preferences(weight=weight)) for weight in (1.0, 0.25))
    assert full.norm() > 0.1
    torch.testing.assert_close(quarter, full / 4)


def test_each_pair_pulls_by_its_own_weight(tiny_policy):
    first, second = (first_gradients(tiny_policy, preferences([pair])) for pair in PAIRS[:2])
    both = first_gradients(tiny_policy, preferences(PAIRS[:2], weight=[1.0, 0.25]))
    torch.testing.assert_close(both, (first + second / 4) / 2)


def test_reported_losses_are_unweighted(tiny_policy):
    assert Run(tiny_policy, preferences(weight=0.25)).train().losses == [LN_2]


def test_the_token_budget_does_not_change_the_gradient(tiny_policy):
    small, large = (first_gradients(tiny_policy, preferences(), budget=budget) for budget in (1, 2048))
    torch.testing.assert_close(small, large)


def test_the_end_token_is_trained_though_it_is_also_the_pad_token(tiny_policy):
    run = Run(tiny_policy, preferences([("Q", "a", "a")], rejected_finished=False), lora_rank=0, epochs=3)
    (ended, unended), before = run.replies, run.scores()
    assert ended.tokens == (*unended.tokens, run.policy.engine.chat.tokenizer.pad_token_id)
    after = run.train().scores()
    assert after[0] - after[1] > before[0] - before[1] + 1


def test_an_empty_reply_trains_to_a_finite_loss(tiny_policy):
    losses = Run(tiny_policy, preferences([("Q", "a", "")]), epochs=2).train().losses
    assert 0 < losses[1] < losses[0] == LN_2


def test_each_reply_passes_through_the_policy_once_in_a_step(tiny_policy):
    texts = ["1111", "2222", "3333", "4444"]
    run, read = Run(tiny_policy, preferences([("Q", a, b) for a in texts for b in texts if a < b]), epochs=2), []
    run.model.get_input_embeddings().register_forward_pre_hook(lambda _, inputs: read.append(inputs[0][0].tolist()))
    run.train()
    row = "<|im_start|>user\nQ<|im_end|>\n<|im_start|>assistant\n1111222233334444"
    assert run.policy.engine.chat.tokenizer.batch_decode(read) == [row] * 3  # the reference, then two steps


def test_each_epoch_takes_every_pair_once_while_the_rate_decays(tiny_policy):
    trainer = Run(tiny_policy, epochs=2, prompts_per_step=2, learning_rate=0.004).train().trainer
    for epoch in (trainer.steps[:2], trainer.steps[2:]):
        assert sorted(pair.row for step in epoch for group in step for pair in group.pairs) == [0, 1, 2, 3, 4]
    assert [step["learning_rate"] for step in trainer.history] == pytest.approx([0.004, 0.003, 0.002, 0.001])


def test_a_loss_that_is_not_finite_stops_training(tiny_policy):
    with pytest.raises(RlaifError, match=r"Lower train\.learning_rate"):
        Run(tiny_policy, lora_rank=0, learning_rate=1e37, epochs=3).train()


@pytest.mark.parametrize("rank", [0, 4])
@pytest.mark.parametrize("done", [1, 3, 5, 9], ids=["in the reference", "before step 1", "mid-epoch", "at the end"])
def test_a_restored_trainer_repeats_the_unbroken_run_exactly(tiny_policy, tmp_path, rank, done):
    unbroken, broken, resumed = (Run(tiny_policy, lora_rank=rank, epochs=2, prompts_per_step=1) for _ in range(3))
    list(islice(chain(broken.trainer.score_reference(), broken.trainer.train()), done))
    saves.save(broken.trainer, tmp_path / "save")
    assert saves.restore(resumed.trainer, tmp_path / "save")
    assert len(list(chain(resumed.trainer.score_reference(), resumed.trainer.train()))) == 9 - done
    assert resumed.trainer.history == unbroken.train().trainer.history
    assert torch.equal(resumed.scores(), unbroken.scores())


def test_a_missing_or_damaged_save_is_not_restored(tiny_policy, tmp_path):
    trained, fresh, path = Run(tiny_policy).train(), Run(tiny_policy), tmp_path / "save"
    assert not saves.restore(fresh.trainer, path)
    saves.save(trained.trainer, path)
    whole = path.read_bytes()
    weights = next(iter(trained.trainer.state()["parameters"].values())).numpy().tobytes()
    for damaged in (whole[:-100], whole.replace(weights, bytes(len(weights))), whole.replace(b"PK\1\2", b"????")):
        path.write_bytes(damaged)
        assert not saves.restore(fresh.trainer, path)
    assert fresh.losses == []
