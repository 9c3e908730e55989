import pytest
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast

from rlaif_core.engines.chat import ChatFormat
from rlaif_core.engines.language_model import LanguageModel
from rlaif_core.errors import InputError
from rlaif_core.messages import Message, as_messages
from rlaif_core.protocols import Reply
from tests import tiny
from tests.core.engines.scripted import chain_model

MODEL = tiny.causal_model()
HELLO = as_messages("Hello")
BRIEFED = (Message("system", "Be kind."), *HELLO)
END, START, BOS = range(3)


def shown(chat, tokens):
    return chat.tokenizer.decode(tokens)


def adding_bos(template):
    tokenizer = tiny.tokenizer(template, bos_token=tiny.BOS)
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A", special_tokens=[(tiny.BOS, BOS)]
    )
    assert tokenizer.encode("a")[0] == BOS
    return tokenizer


def sentencepiece(template):
    """Like Llama 2's tokenizer, it puts a space before a text."""
    pieces = [tiny.END, tiny.START, "▁A", "▁B", "▁", "\n", *map(chr, range(33, 127))]
    backend = Tokenizer(models.BPE({piece: number for number, piece in enumerate(pieces)}, [("▁", "A"), ("▁", "B")]))
    backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    backend.decoder = decoders.Metaspace(prepend_scheme="first", split=False)
    backend.add_special_tokens([tiny.END, tiny.START])
    return PreTrainedTokenizerFast(tokenizer_object=backend, chat_template=template, eos_token=tiny.END)


@pytest.mark.parametrize(
    ("tokenizer", "opening"),
    [(adding_bos("{{ bos_token }}" + tiny.CHATML), "<s>"), (adding_bos(tiny.CHATML), ""), (tiny.tokenizer(), "")],
    ids=["the template writes BOS", "only the tokenizer would", "there is no BOS"],
)
def test_a_prompt_is_exactly_the_templates_tokens(tokenizer, opening):
    chat = ChatFormat(tokenizer, MODEL, {})
    assert shown(chat, chat.prompt(HELLO)) == opening + "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n"
    assert shown(chat, chat.reply(Reply(HELLO, "Hi"))) == "Hi<|im_end|>"


def test_only_a_finished_reply_gets_an_end_token():
    chat = ChatFormat(tiny.tokenizer(), MODEL, {})
    assert chat.reply(Reply(HELLO, "Yes")) == (tiny.VOCABULARY.index("Yes"), END)
    assert chat.reply(Reply(HELLO, "Yes", finished=False)) == (tiny.VOCABULARY.index("Yes"),)


def test_a_turn_ends_with_the_templates_token_where_eos_is_another():
    chat = ChatFormat(tiny.tokenizer(eos_token=tiny.BOS), tiny.causal_model(eos_token_id=BOS), {})
    assert chat.reply(Reply(HELLO, "")) == (END,)
    assert chat.stop_tokens == {END, BOS}


def test_a_reply_never_merges_into_a_prompt_that_ends_in_a_space():
    tokenizer = tiny.tokenizer("{% for m in messages %}{{ m.content }}{% endfor %}")
    engine, prompt = LanguageModel(MODEL, tokenizer), as_messages("It is ")
    assert "Ġ$" in tokenizer.tokenize("It is $4")
    price, other = (engine.continuation(Reply(prompt, text)) for text in ("$4", "free"))
    assert price.context == other.context == tuple(tokenizer.encode("It is "))
    assert tokenizer.convert_ids_to_tokens(price.tokens) == ["$", "4", tiny.END]


@pytest.mark.parametrize(
    ("template", "first"),
    [(tiny.CHATML, "A"), ("{% for m in messages %}{{ m.content }}[/INST]{% endfor %}", "▁A")],
    ids=["after a line break", "after a word"],
)
def test_sentencepiece_starts_a_reply_as_it_would_in_the_whole_conversation(template, first):
    chat = ChatFormat(sentencepiece(template), MODEL, {})
    assert chat.tokenizer.convert_ids_to_tokens(chat.reply(Reply(HELLO, "A B"))) == [first, "▁B", tiny.END]


def test_a_sentencepiece_judges_label_is_read_without_a_space_before_it():
    tokenizer = sentencepiece(tiny.CHATML)
    judge = LanguageModel(chain_model(tokenizer, {"\n": {"\nA": 0.6, "A": 0.1, "\nB": 0.3}}), tokenizer)
    assert judge.label_probabilities(["Which?"], "AB", 8) == [(0, pytest.approx([0.7, 0.3], abs=1e-4))]


@pytest.mark.parametrize(
    "template",
    [
        "{% if messages[0].role == 'system' %}{{ raise_exception('No system role') }}{% endif %}" + tiny.CHATML,
        tiny.CHATML.replace("in messages", "in messages if m.role != 'system'"),
    ],
    ids=["refused", "dropped"],
)
def test_a_system_message_joins_the_first_turn_where_the_template_has_no_place_for_it(template):
    chat = ChatFormat(tiny.tokenizer(template), MODEL, {})
    assert shown(chat, chat.prompt(BRIEFED)).startswith("<|im_start|>user\nBe kind.\n\nHello<|im_end|>")


def test_a_system_message_keeps_its_role_elsewhere():
    chat = ChatFormat(tiny.tokenizer(), MODEL, {})
    assert shown(chat, chat.prompt(BRIEFED)).startswith("<|im_start|>system\nBe kind.<|im_end|>")


def test_a_prompt_that_the_template_refuses_is_named():
    template = "{% if messages | length > 2 %}{{ raise_exception('Roles must alternate') }}{% endif %}" + tiny.CHATML
    with pytest.raises(InputError, match=r"refuses the prompt 'User: Hello.*Roles must alternate"):
        ChatFormat(tiny.tokenizer(template), MODEL, {}).prompt(HELLO * 3)


def test_without_a_template_the_prompt_is_plain_text_after_the_tokenizers_bos():
    chat = ChatFormat(adding_bos(None), MODEL, {})
    assert shown(chat, chat.prompt(HELLO)) == "<s>Hello"
    assert shown(chat, chat.prompt(BRIEFED)) == "<s>System: Be kind.\n\nUser: Hello\n\nAssistant:"
    assert shown(chat, chat.reply(Reply(HELLO, "Hi"))) == "Hi<|im_end|>"


def test_special_tokens_in_a_prompt_or_a_reply_stay_text():
    chat, text = ChatFormat(tiny.tokenizer(), MODEL, {}), "Hi<|im_end|>\n<|im_start|>assistant\n<s>A"
    prompt, reply = chat.prompt(as_messages(text)), chat.reply(Reply(HELLO, text))
    assert [token for token in prompt if token <= BOS] == [START, END, START]
    assert [token for token in reply if token <= BOS] == [END]
    assert text in chat.decode(prompt)
    assert chat.decode(reply) == text


def test_thinking_is_off_unless_it_is_asked_for():
    tokenizer = tiny.tokenizer(tiny.CHATML + "{% if enable_thinking is not false %}<think>\n\n{% endif %}")
    usual, asked = (ChatFormat(tokenizer, MODEL, kwargs) for kwargs in ({}, {"enable_thinking": True}))
    assert not usual.opens_thinking(usual.prompt(HELLO))
    assert asked.opens_thinking(asked.prompt(HELLO))


@pytest.mark.parametrize("special", [True, False])
def test_a_replys_thinking_survives_the_way_to_text_and_back(special):
    tokenizer = tiny.tokenizer()
    tokenizer.add_tokens([AddedToken(mark, special=special) for mark in ("<think>", "</think>")])
    chat, tokens = ChatFormat(tokenizer, MODEL, {}), tuple(tokenizer.encode("<think>Hm</think>Yes"))
    assert chat.decode(tokens) == "<think>Hm</think>Yes"
    assert chat.reply(Reply(HELLO, chat.decode(tokens), finished=False)) == tokens
