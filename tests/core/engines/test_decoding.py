import pytest
import torch
from scipy.stats import chisquare
from transformers import TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from rlaif_core.engines import decoding
from rlaif_core.engines.decoding import decode
from rlaif_core.engines.drawing import DrawRule, Job
from rlaif_core.errors import RlaifError
from tests.core.engines.architectures import ALL, FAST, build

PROMPTS = [(5,), (5, 6, 7), (5, 6, 8, 9), (5, 6, 7, 10, 11), tuple(range(20, 38))]
STOPS = frozenset(range(0, 263, 9))  # so many that replies end at different steps
SAMPLING = DrawRule(0.9, 20, 0.9)


def replies(model, jobs, rule, stops=STOPS, budget=2048):
    found = dict(decode(model, dict(enumerate(jobs)), rule, stops, budget))
    return [found[key] for key in range(len(jobs))]


def generated(model, job):
    prompt = torch.tensor([job.prompt])
    options = {"do_sample": False, "max_new_tokens": job.limit, "eos_token_id": sorted(STOPS)}
    tokens = model.generate(prompt, attention_mask=torch.ones_like(prompt), **options)
    return tuple(tokens[0, len(job.prompt) :].tolist())


def transformers_distribution(logits, rule):
    logits = TemperatureLogitsWarper(rule.temperature)(None, logits)
    logits = TopKLogitsWarper(rule.top_k)(None, logits) if rule.top_k else logits
    return TopPLogitsWarper(rule.top_p)(None, logits).softmax(-1)[0]


@pytest.mark.parametrize("name", ALL)
def test_greedy_replies_equal_those_of_generate(name):
    model, jobs = build(name), [Job(prompt, 0, limit) for prompt in PROMPTS for limit in (7, 12)]
    assert replies(model, jobs, DrawRule()) == [generated(model, job) for job in jobs]


@pytest.mark.parametrize("name", ALL)
def test_a_reply_does_not_depend_on_its_batch_or_the_order(name):
    model = build(name)
    jobs = [Job(prompt, seed, 7) for number, prompt in enumerate(PROMPTS) for seed in range(number % 3 + 1)]
    alone = [replies(model, [job], SAMPLING)[0] for job in jobs]
    assert len(set(alone)) > len(PROMPTS)
    assert replies(model, jobs, SAMPLING) == alone
    assert replies(model, jobs[::-1], SAMPLING, budget=4) == alone[::-1]


@pytest.mark.parametrize("name", FAST)
def test_the_shared_cache_samples_what_generate_would_and_reads_a_prompt_once(name, monkeypatch):
    model, jobs, read = build(name), [Job(PROMPTS[-1], seed, 8) for seed in range(6)], []
    model.get_input_embeddings().register_forward_pre_hook(lambda _module, inputs: read.append(inputs[0].numel()))
    shared = replies(model, jobs, SAMPLING)
    assert sum(read) == len(PROMPTS[-1]) + sum(len(reply) - 1 for reply in shared)
    monkeypatch.setattr(decoding, "tree_reach", lambda _model: 0)
    assert replies(model, jobs, SAMPLING) == shared


def test_batches_are_split_to_fit_the_budget_and_give_the_same_replies(monkeypatch):
    model, jobs, rows = build("llama"), [Job(PROMPTS[2], seed, 6) for seed in range(7)], []
    together = replies(model, jobs, SAMPLING, stops=frozenset())
    # A token's keys and values: 2 layers of 2 heads of 8 floats, twice. 16 tokens hold the prompt and two replies.
    monkeypatch.setattr(decoding, "BYTES_PER_TOKEN", 2 * 2 * 8 * 4 * 2)
    model.get_input_embeddings().register_forward_pre_hook(lambda _module, inputs: rows.append(len(inputs[0])))
    assert replies(model, jobs, SAMPLING, stops=frozenset(), budget=16) == together
    assert max(rows) == 2


@pytest.mark.parametrize(
    "rule", [DrawRule(1.0), DrawRule(0.5), DrawRule(2.0, 5), DrawRule(1.5, 0, 0.6), DrawRule(0.8, 8, 0.9)], ids=str
)
def test_evenly_spread_numbers_draw_transformers_distribution(rule):
    logits, count = torch.randn(1, 30, generator=torch.Generator().manual_seed(0)) * 2, 20_000
    tokens = rule.draw(logits.expand(count, -1), (torch.arange(count) + 0.5) / count)
    expected = transformers_distribution(logits, rule)
    torch.testing.assert_close(tokens.bincount(minlength=30) / count, expected, atol=2 / count, rtol=0)


def test_the_ends_of_the_random_range_draw_no_excluded_token():
    logits = torch.tensor([[0.1, 0.5, 0.3, 0.1]]).log().expand(2, -1)
    assert DrawRule(1.0, 3, 0.7).draw(logits, torch.tensor([0.0, 1 - 2**-24])).tolist() == [1, 2]


@pytest.mark.parametrize("name", ["llama", "alibi"])
@torch.no_grad()
def test_replies_from_consecutive_seeds_follow_the_models_joint_distribution(name):
    model, rule, count = build(name), DrawRule(0.7, 4, 0.85), 2000

    def after(*tokens):
        found = transformers_distribution(model(torch.tensor([PROMPTS[1] + tokens])).logits[:, -1], rule)
        return {token: p for token, p in enumerate(found.tolist()) if p}

    expected = {(first, second): p * q for first, p in after().items() for second, q in after(first).items()}
    drawn = replies(model, [Job(PROMPTS[1], seed, 2) for seed in range(count)], rule, stops=frozenset())
    assert set(drawn) == set(expected)
    counts = [drawn.count(reply) for reply in expected]
    assert chisquare(counts, [count * p for p in expected.values()], sum_check=False).pvalue > 1e-3


@pytest.mark.parametrize("name", ["llama", "alibi"])
def test_a_wrecked_model_is_named_and_not_sampled(name):
    model = build(name).requires_grad_(False)
    model.get_output_embeddings().weight[7] = torch.nan
    with pytest.raises(RlaifError, match="logits are not finite"):
        replies(model, [Job(PROMPTS[1], 0, 3)], SAMPLING)
