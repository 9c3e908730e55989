"""The GPU against the CPU. `pytest tests/assets/test_gpu.py` runs these where there is one."""

import math

import pytest
import torch

from rlaif_core.engines.decoding import decode
from rlaif_core.engines.devices import pick_device
from rlaif_core.engines.drawing import DrawRule, Job
from rlaif_core.engines.language_model import LanguageModel
from rlaif_core.engines.scoring import Continuation, log_probabilities
from rlaif_core.messages import as_messages
from rlaif_core.protocols import Reply
from rlaif_core.settings import ComputeSettings
from tests import tiny
from tests.assets.project import losses
from tests.core.engines import architectures

DEVICE = pick_device(ComputeSettings())
pytestmark = pytest.mark.skipif(DEVICE.type == "cpu", reason="needs a CUDA or MPS GPU")


@pytest.fixture(autouse=True)
def without_gpu(project):
    project.configure(compute={"device": "auto"})


@pytest.mark.parametrize("name", architectures.ALL)
def test_scores_and_greedy_replies_equal_the_cpus(name):
    prompts = [(5, 6, 7), (5, 6, *range(20, 35))]
    continuations = [Continuation(prompt, reply) for prompt in prompts for reply in [(8, 9), (8, 10, 11)]]
    jobs = dict(enumerate(Job(prompt, 0, 6) for prompt in prompts * 2))

    def on(device):
        model = architectures.build(name).to(device)
        replies = dict(decode(model, jobs, DrawRule(), frozenset(), 64))
        return log_probabilities(model, continuations, 64).tolist(), replies

    (scores, replies), (expected_scores, expected_replies) = on(DEVICE), on("cpu")
    assert scores == pytest.approx(expected_scores, abs=1e-3) and replies == expected_replies


def test_a_run_in_float32_gives_the_cpus_candidates_and_losses(project):
    ours = project.run("compute.dtype=float32")
    project.move_home("cpu")
    expected = project.run("compute.device=cpu")
    assert ours.versions["candidates"] == expected.versions["candidates"]
    assert losses(ours) == pytest.approx(losses(expected), abs=1e-3)


@pytest.mark.parametrize("rank", [0, 4])
def test_training_in_the_default_dtype_starts_at_ln_2_and_learns(project, rank):
    found = losses(project.run(f"train={{lora_rank: {rank}, epochs: 4, learning_rate: 0.001}}", until="dpo_checkpoint"))
    assert found[0] == pytest.approx(math.log(2), abs=1e-3) and found[-1] < found[0]


@pytest.mark.skipif(DEVICE.type != "cuda", reason="needs CUDA")
def test_really_running_out_of_memory_gives_the_same_scores():
    engine = LanguageModel(tiny.causal_model(intermediate_size=2**14).to(DEVICE), tiny.tokenizer(), budget=2**14)
    replies = [Reply(as_messages(f"{number} " * 60), "Yes") for number in range(64)]
    expected = dict(engine.score(replies))
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 2**28) / torch.cuda.mem_get_info()[1])
    try:
        assert dict(engine.score(replies)) == pytest.approx(expected, abs=1e-4)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert engine.budget.tokens < 2**14


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA GPUs")
def test_two_gpus_give_one_gpus_losses(project):
    two = project.run("compute={workers: 2, dtype: float32}", until="dpo_checkpoint")
    project.move_home("one")
    assert losses(two) == pytest.approx(losses(project.run("compute.dtype=float32", until="dpo_checkpoint")), abs=1e-4)
