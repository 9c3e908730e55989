from rlaif_core.candidates import sample_candidates
from tests.core.scripted import prompts_table, sampler


def sample(train, heldout=(), *, n_candidates=3, seed=42, round_number=1):
    echo = sampler(lambda draw: f"{draw.prompt[-1].content} {draw.seed}")
    prompts = prompts_table(train, heldout)
    return sample_candidates(prompts, echo, n_candidates=n_candidates, seed=seed, round_number=round_number)


def test_heldout_prompts_get_two_candidates_in_the_first_round_only():
    assert sample("a", "b")["split"].tolist() == ["train"] * 3 + ["heldout"] * 2
    assert sample("a", "b", round_number=2)["split"].tolist() == ["train"] * 3


def test_seeds_count_up_from_the_prompts_base():
    candidates = sample("a")
    assert (candidates["seed"] - candidates["seed"][0]).tolist() == candidates["index"].tolist() == [0, 1, 2]


def test_a_seed_depends_on_no_other_prompt_nor_on_the_number_of_candidates():
    assert set(sample("ab")["text"]) < set(sample("cba", n_candidates=5)["text"])


def test_the_prompt_the_seed_and_the_round_each_change_every_seed():
    tables = [sample("a"), sample("b"), sample("a", seed=43), sample("a", round_number=2)]
    assert len({seed for table in tables for seed in table["seed"]}) == 12


def test_replies_that_arrive_out_of_order_join_their_own_prompt():
    candidates = sample("ab", n_candidates=2)
    expected = [f"{prompt} {seed}" for prompt, seed in zip("aabb", candidates["seed"], strict=True)]
    assert candidates["text"].tolist() == expected
