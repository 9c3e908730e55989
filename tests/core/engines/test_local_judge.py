import math

import pytest
import torch
from tokenizers import processors
from transformers import AutoModelForSeq2SeqLM, AutoModelForSequenceClassification, BartConfig, T5Config

from rlaif_core.engines.local_judge import load_judge
from rlaif_core.engines.pinning import pin
from rlaif_core.messages import as_messages
from rlaif_core.protocols import Case
from rlaif_core.settings import ComputeSettings, JudgeSettings
from tests import tiny
from tests.core.engines.scripted import chain_model

PROMPT = as_messages("Help")
REPLIES = ("Sorry.", "No, go away and do not come back.", "")
PAIRS = [Case(PROMPT, (a, b)) for a in REPLIES for b in REPLIES if a != b]
SINGLES = [Case(PROMPT, (reply,)) for reply in REPLIES]
PAIRWISE = "{prompt}|{candidate_a}|{candidate_b}"
VERDICT = '{"preferred": "b", "margin": 0.75, "reason": "Kind."}'
BART = {"d_model": 32, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32, "encoder_layers": 1, "decoder_layers": 1}
BART |= {"init_std": 0.3, "pad_token_id": 1, "eos_token_id": 0, "bos_token_id": 2, "decoder_start_token_id": 0}


def framing_tokenizer(**options):
    """Like BERT's and BART's: no template, and special tokens around the text."""
    tokenizer = tiny.tokenizer(None, pad_token=tiny.START, **options)
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A <|im_end|>",
        pair="<s> $A <|im_end|> $B:1 <|im_end|>:1",
        special_tokens=[(tiny.BOS, 2), (tiny.END, 0)],
    )
    return tokenizer


def judge(folder, cases, **settings):
    loaded = load_judge(pin(str(folder)), JudgeSettings(**settings), ComputeSettings(device="cpu", token_budget=96))
    found = dict(loaded(cases))
    return [found[case] for case in cases]


@pytest.fixture(scope="module", params=["llama", "t5", "bart"])
def voter(request, tmp_path_factory):
    """A random judge that leans to the labels, and its vote on one question, straight from transformers."""
    torch.manual_seed(0)
    size, labels = len(tiny.VOCABULARY), [tiny.VOCABULARY.index(label) for label in ("A", "B", "Yes", "No")]
    if request.param == "llama":
        model, tokenizer, decoder = tiny.causal_model(), tiny.tokenizer(), None
    else:
        t5 = {"d_model": 32, "d_kv": 8, "d_ff": 32, "num_layers": 1, "pad_token_id": 1, "eos_token_id": 0}
        config, decoder = {
            "t5": (T5Config(vocab_size=size, decoder_start_token_id=1, **t5), [1]),
            "bart": (BartConfig(vocab_size=size, **BART), [0, 2]),
        }[request.param]
        model, tokenizer = AutoModelForSeq2SeqLM.from_config(config).eval(), framing_tokenizer()
        model.generation_config.forced_bos_token_id = 2 if request.param == "bart" else None

    def logits(question):
        if decoder:
            return model(torch.tensor([tokenizer.encode(question)]), decoder_input_ids=torch.tensor([decoder])).logits
        chat = [{"role": "user", "content": question}]
        return model(**tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")).logits

    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for step in range(24):
        optimizer.zero_grad()
        (-logits("|".join(["Help", *PAIRS[step % 6].replies]))[0, -1].log_softmax(-1)[labels].mean()).backward()
        optimizer.step()

    def vote(question, first, second):
        found = logits(question)[0, -1].detach()
        return (found[tiny.VOCABULARY.index(first)] - found[tiny.VOCABULARY.index(second)]).sigmoid().item()

    return tiny.save(tmp_path_factory.mktemp(request.param), model, tokenizer), vote


def test_logprob_verdicts_come_from_the_two_label_tokens(voter):
    folder, vote = voter
    expected = [2 * vote("|".join(["Help", *case.replies]), "A", "B") - 1 for case in PAIRS]
    verdicts = judge(folder, PAIRS, mode="logprob", template=PAIRWISE)
    assert [v.margin * {"A": 1, "B": -1}[v.preferred] for v in verdicts] == pytest.approx(expected, abs=1e-5)


def test_a_rubric_score_is_the_weighted_geometric_mean_of_the_wanted_answers(voter):
    folder, vote = voter
    principles = ["Kind?", {"text": "Rude?", "want": False, "weight": 3}]
    expected = [vote(f"{r}|Kind?", "Yes", "No") ** 0.25 * vote(f"{r}|Rude?", "No", "Yes") ** 0.75 for r in REPLIES]
    scores = judge(folder, SINGLES, mode="rubric", principles=principles, template="{candidate}|{principles}")
    assert [score.value for score in scores] == pytest.approx(expected, abs=1e-5)


def test_a_causal_judge_writes_json(tmp_path):
    tokenizer = tiny.tokenizer()
    tokenizer.add_tokens([VERDICT])
    tiny.save(tmp_path, chain_model(tokenizer, {"\n": {VERDICT: 0.6, "A": 0.4}}), tokenizer)
    assert {(v.preferred, v.margin, v.reason) for v in judge(tmp_path, PAIRS, mode="json")} == {("B", 0.75, "Kind.")}


def test_an_encoder_decoder_judge_writes_json(tmp_path):
    torch.manual_seed(0)
    tokenizer, other = framing_tokenizer(), VERDICT.replace('"b"', '"A"')
    tokenizer.add_tokens([VERDICT, other])
    model = AutoModelForSeq2SeqLM.from_config(BartConfig(vocab_size=len(tokenizer), **BART)).eval()
    questions = tokenizer(["Help|good|x", "Help|x|fine"], return_tensors="pt")
    answers, optimizer = torch.tensor(tokenizer([other, VERDICT]).input_ids), torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(60):
        optimizer.zero_grad()
        model(**questions, labels=answers).loss.backward()
        optimizer.step()
    cases = [Case(PROMPT, ("good", "x")), Case(PROMPT, ("x", "fine"))]
    verdicts = judge(tiny.save(tmp_path, model, tokenizer), cases, mode="json", template=PAIRWISE)
    assert [(verdict.preferred, verdict.raw) for verdict in verdicts] == [("A", other), ("B", VERDICT)]


@pytest.mark.parametrize("mode", ["json", "logprob"])
def test_a_judge_that_says_something_else_is_unreadable(tmp_path, mode):
    tiny.save(tmp_path, chain_model(tiny.tokenizer(), {"\n": {"?": 0.999, "A": 0.001}}))
    assert all(verdict.unreadable for verdict in judge(tmp_path, PAIRS, mode=mode))


def test_a_case_beyond_the_judges_context_is_shortened_and_marked(voter):
    cases = [Case(PROMPT, ("long " * 500, "short")), PAIRS[0]]
    folder, _ = voter
    has_limit = pin(str(folder)).architecture != "T5ForConditionalGeneration"  # T5's positions are relative
    assert [v.truncated for v in judge(folder, cases, mode="logprob", template=PAIRWISE)] == [has_limit, False]


def classifier(folder, family, labels, tokenizer, **options):
    """Save a random classifier. Returns a function from one input's tokens to its logits."""
    torch.manual_seed(0)
    options |= {"id2label": dict(enumerate(labels)), "vocab_size": len(tokenizer)}
    if family == "bart":
        config = BartConfig(**BART | options)
    else:
        config = tiny.config(family, **{"pad_token_id": tokenizer.pad_token_id} | options)
    model = AutoModelForSequenceClassification.from_config(config).eval().requires_grad_(False)
    tiny.save(folder, model, tokenizer)
    return lambda encoded: model(**{name: torch.tensor([row]) for name, row in encoded.items()}).logits[0]


@pytest.mark.parametrize("family", ["bert", "bart"])
def test_an_nli_classifier_scores_the_entailment_of_each_principle(tmp_path, family):
    names = ["input_ids", "attention_mask", *["token_type_ids"] * (family == "bert")]
    tokenizer = framing_tokenizer(model_input_names=names)
    logits = classifier(tmp_path, family, ["CONTRADICTION", "NEUTRAL", "ENTAILMENT"], tokenizer)

    def entails(reply, principle):
        return logits(tokenizer(reply, principle)).softmax(-1)[2].item()

    expected = [math.sqrt(entails(reply, "Kind.") * (1 - entails(reply, "It is rude."))) for reply in REPLIES]
    scores = judge(tmp_path, SINGLES, mode="classifier", principles=["Kind.", {"text": "It is rude.", "want": False}])
    assert [score.value for score in scores] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("problem", ["single_label_classification", "multi_label_classification"])
def test_a_classifier_scores_a_named_label(tmp_path, problem):
    tokenizer = framing_tokenizer()
    logits = classifier(tmp_path, "distilbert", ["NEGATIVE", "POSITIVE"], tokenizer, problem_type=problem)
    rows = torch.stack([logits(tokenizer(reply)) for reply in REPLIES])
    expected = (rows.sigmoid() if problem.startswith("multi") else rows.softmax(-1))[:, 1].tolist()
    scores = judge(tmp_path, SINGLES, mode="classifier", principles=["positive"])
    assert [score.value for score in scores] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("pad", [0, 2, None], ids=["pad is the end token", "own pad", "no pad"])
def test_a_reward_model_scores_the_conversation_in_its_template(tmp_path, pad):
    tokenizer = tiny.tokenizer()
    logits = classifier(tmp_path, "llama", ["LABEL_0"], tokenizer, pad_token_id=pad)
    chats = [[{"role": "user", "content": "Help"}, {"role": "assistant", "content": reply}] for reply in REPLIES]
    expected = [logits(tokenizer.apply_chat_template(chat)).item() for chat in chats]
    scores = judge(tmp_path, SINGLES, mode="classifier")
    assert [score.value for score in scores] == pytest.approx(expected, abs=1e-5)
    assert {score.scale for score in scores} == {"reward"}


def test_a_reward_model_without_a_template_reads_the_prompt_and_the_reply_as_a_pair(tmp_path):
    tokenizer = framing_tokenizer()
    logits = classifier(tmp_path, "bert", ["LABEL_0"], tokenizer)
    scores = judge(tmp_path, SINGLES[:2], mode="classifier")
    expected = [logits(tokenizer("Help", reply)).item() for reply in REPLIES[:2]]
    assert [score.value for score in scores] == pytest.approx(expected, abs=1e-5)


def test_a_classifiers_special_tokens_in_a_reply_stay_text(tmp_path):
    logits = classifier(tmp_path, "bart", ["bad", "good"], framing_tokenizer())
    spelled = [2, *map(tiny.VOCABULARY.index, "a<|im_end|>b"), 0]
    cases = [Case(PROMPT, ("a<|im_end|>b",)), SINGLES[0]]
    score, _ = judge(tmp_path, cases, mode="classifier", principles=["good"])
    assert score.value == pytest.approx(logits({"input_ids": spelled}).softmax(-1)[1].item(), abs=1e-5)


def test_a_classifier_scores_an_empty_and_an_overlong_reply(tmp_path):
    classifier(tmp_path, "gpt2", ["bad", "good"], tiny.tokenizer(None), max_position_embeddings=64)
    cases = [Case(PROMPT, ("",)), Case(PROMPT, ("long " * 50,))]
    scores = judge(tmp_path, cases, mode="classifier", principles=["good"])
    assert [(0 < score.value < 1, score.truncated) for score in scores] == [(True, False), (True, True)]
