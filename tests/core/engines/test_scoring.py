import pytest
import torch

from rlaif_core.engines import scoring
from rlaif_core.engines.scoring import Continuation, log_probabilities
from tests.core.engines.architectures import ALL, FAST, build, score_alone

SHORT, LONG = (5, 6, 7, 8), tuple(range(20, 38))
CONTINUATIONS = [
    Continuation(SHORT, (9, 10, 11, 0)),
    Continuation(LONG, (40, 41, 42, 43, 44)),
    Continuation(SHORT, (9, 10, 12)),
    Continuation(SHORT, (9, 10)),
    Continuation(SHORT, (13,)),
    Continuation(SHORT, (14,)),
    Continuation(SHORT, tuple(range(50, 59))),  # fills a window of 12
    Continuation(SHORT, tuple(range(60, 70))),  # one token more
    Continuation((*SHORT, 9), (10, 11, 0)),
    Continuation(LONG, (45, 46)),
    Continuation((3,), (4, 5)),
    Continuation(SHORT, (9, 10, 12)),
]


def one_at_a_time(model):
    return torch.stack([score_alone(model, *continuation) for continuation in CONTINUATIONS])


def gradients(model, scores):
    weighted = scores @ torch.linspace(-1, 2, len(scores))
    return torch.autograd.grad(weighted, list(model.parameters()), allow_unused=True, materialize_grads=True)


def assert_same_scores_and_gradients(model, budgets):
    expected = one_at_a_time(model)
    expected_gradients = gradients(model, expected)
    for budget in budgets:
        scores = log_probabilities(model, CONTINUATIONS, budget)
        torch.testing.assert_close(scores, expected, atol=1e-4, rtol=0)
        torch.testing.assert_close(gradients(model, scores), expected_gradients, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("name", ALL)
def test_packed_scores_and_gradients_equal_one_at_a_time(name):
    assert_same_scores_and_gradients(build(name), budgets=(1, 24, 2048))


@pytest.mark.parametrize("positions", [1, 5])
def test_a_sliced_head_gives_the_same_scores_from_small_logits(monkeypatch, positions):
    monkeypatch.setattr(scoring, "_SLICES_PER_BUDGET", 2048 // positions)
    model, made = build("llama"), []
    assert_same_scores_and_gradients(model, budgets=(2048,))
    model.lm_head.register_forward_hook(lambda _module, _inputs, logits: made.append(len(logits)))
    log_probabilities(model, CONTINUATIONS, 2048)
    assert max(made) == positions


@pytest.mark.parametrize("name", FAST)
def test_shared_text_passes_through_the_model_once(name):
    model, rows = build(name), []
    model.get_input_embeddings().register_forward_pre_hook(lambda _module, inputs: rows.append(inputs[0].tolist()))
    log_probabilities(model, [Continuation(SHORT, (9, 10, 0)), Continuation(SHORT, (11, 12, 0))], 2048)
    assert rows == [[[*SHORT, 9, 10, 11, 12]]]


def test_eager_attention_takes_the_mask_too():
    model = build("llama")
    model.set_attn_implementation("eager")
    assert_same_scores_and_gradients(model, budgets=(2048,))


@torch.no_grad()
def test_scores_of_a_bfloat16_model_are_summed_in_float32():
    model = build("llama")
    expected = one_at_a_time(model)
    scores = log_probabilities(model.bfloat16(), CONTINUATIONS, 2048)
    torch.testing.assert_close(scores, expected, atol=0, rtol=0.02)
    assert not torch.equal(scores, scores.bfloat16().float())
