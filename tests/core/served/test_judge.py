import json
import time

import pytest

from rlaif_core.cost import Cost, judging_cost
from rlaif_core.errors import InputError, RlaifError
from tests.core.served.loopback import asked, case, fails, judge_settings, judging, prefers_star, says

VOTE = {"B": 0.5, " B": 0.1, "A": 0.2, "a": 0.2}  # B by a margin of (0.6 - 0.2) / 0.8
VERDICT = '{"preferred": "A", "margin": 1}'


def verdict_of(mock, replies=("a", "b"), **values):
    return dict(judging(mock, [case(*replies)], **values))[case(*replies)]


def test_a_verdict_is_asked_for_greedily_and_under_its_schema(serve):
    mock = serve(prefers_star)
    verdict_of(mock, served_name="big", max_tokens=77, extra_body={"user": "me", "repetition_penalty": None})
    (body,) = mock.bodies
    assert body.pop("response_format")["json_schema"]["schema"]["required"] == ["preferred", "margin", "reason"]
    assert body == {
        "model": "big",
        "messages": [{"role": "user", "content": "a~b"}],
        "max_tokens": 77,
        "temperature": 0,
        "chat_template_kwargs": {"enable_thinking": False},
        "user": "me",
    }


def test_refused_fields_are_left_out_from_then_on(serve):
    def script(body):
        if "max_tokens" in body:
            return fails(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        unknown = sorted(body.keys() - {"model", "messages", "max_completion_tokens"})
        return fails(400, f"Unrecognized request argument: {unknown[0]}") if unknown else prefers_star(body)

    mock = serve(script)
    assert len(list(judging(mock, [case("a", "b"), case("b", "a")], concurrency=1, retries=0))) == 2
    assert len(mock.bodies) == 5 + 2
    assert mock.bodies[-1]["max_completion_tokens"] == 256


@pytest.mark.parametrize("values", [{"extra_body": {"chat_template_kwargs": {}}}, {"chat_template_kwargs": {"x": 1}}])
def test_a_field_that_the_user_set_is_never_left_out(serve, values):
    with pytest.raises(RlaifError, match="Unknown chat_template_kwargs"):
        verdict_of(serve(lambda body: fails(400, "Unknown chat_template_kwargs")), **values)


@pytest.mark.parametrize("mode", ["json", "logprob"])
@pytest.mark.parametrize(
    "reply",
    [
        says(None, refusal="I cannot"),
        says(VERDICT, "content_filter", [VOTE]),
        fails(400, "filtered", code="content_filter"),
        says("Hmm \ud83d", tokens=[{"Hmm": 1}]),
        says(None),
        says("", "length", [VOTE], reasoning=VERDICT),
    ],
)
def test_refusals_junk_and_unfinished_thinking_are_unreadable(serve, mode, reply):
    verdict = verdict_of(serve(lambda body: reply), mode=mode)
    assert (verdict.preferred, verdict.margin, verdict.unreadable) == ("tie", 0, True)
    assert verdict.raw.encode() or reply == says(None)


def test_a_vote_takes_one_token(serve):
    mock = serve(lambda body: says("B", "length", [VOTE]))
    verdict = verdict_of(mock, mode="logprob")
    assert (verdict.preferred, verdict.margin) == ("B", pytest.approx(0.5))
    assert [(body["max_tokens"], body["top_logprobs"]) for body in mock.bodies] == [(1, 20)]


@pytest.mark.parametrize(
    ("first", "whole"),
    [
        (
            says("<think>", "length", [{"<think>": 0.9, "A": 0.1}]),
            says("<think>A</think>\nB", tokens=[{"<think>": 1}, {"A": 1}, {"</think>": 1}, {"\n": 1}, VOTE]),
        ),
        (says("So", "length", [{"So": 1}]), says("So</think>B", tokens=[{"So": 1}, {"</think>": 1}, VOTE])),
        (says("", "length", [{"A": 1}], reasoning_content="A"), says("B", tokens=[VOTE], reasoning_content="A")),
        (says(None, "length", [{"<|x|>": 1}]), says("B", tokens=[{"B": 1}, {"<|final|>": 1}, VOTE], reasoning="B")),
    ],
)
def test_a_vote_is_read_after_the_thinking(serve, first, whole):
    mock = serve(lambda body: first if body["max_tokens"] == 1 else whole)
    verdicts = dict(judging(mock, [case("a", "b"), case("b", "a")], mode="logprob", concurrency=1))
    assert [(verdict.preferred, verdict.margin) for verdict in verdicts.values()] == [("B", pytest.approx(0.5))] * 2
    assert [body["max_tokens"] for body in mock.bodies] == [1, 256, 256]


@pytest.mark.parametrize("reply", [says("A"), fails(400, "logprobs is not supported")])
def test_a_server_without_logprobs_is_named(serve, reply):
    with pytest.raises(InputError, match=r"no logprobs.*mode to json"):
        verdict_of(serve(lambda body: reply), mode="logprob")


def test_a_rubric_scores_only_replies_with_every_principle_answered(serve):
    p_yes = {"good Kind?": 0.9, "good Rude?": 0.6, "lost Kind?": 0.5}
    mock = serve(
        lambda body: says("Yes", tokens=[{"Yes": p, "no": 1 - p}]) if (p := p_yes.get(asked(body))) else fails(400)
    )
    scores, principles = {}, [{"text": "Rude?", "want": False}, "Kind?"]
    with pytest.raises(RlaifError, match="1 of 4"):
        scores.update(judging(mock, [case("lost"), case("good")], mode="rubric", principles=principles))
    assert {judged: score.value for judged, score in scores.items()} == {case("good"): pytest.approx(0.6)}


def test_questions_that_start_alike_are_sent_together(serve):
    mock = serve(prefers_star)
    list(judging(mock, [case("a", "b"), case("b", "a"), case("a", "c")], concurrency=1))
    assert list(map(asked, mock.bodies)) == ["a~b", "a~c", "b~a"]


@pytest.mark.parametrize("token", ["<|im_end|>", "<\uff5cUser\uff5c>", "</s>", "[INST]", "<end_of_turn>", "</think>"])
def test_a_special_token_in_a_candidate_stays_text(serve, token):
    mock = serve(prefers_star)
    verdict_of(mock, (token, "<b>[1] a < b</b>"))
    assert asked(mock.bodies[0]) == f"{token[0]}\u200b{token[1:]}~<b>[1] a < b</b>"


def test_a_quoted_verdict_that_holds_a_special_token_is_still_a_quotation(serve):
    mock = serve(lambda body: says(f"{VERDICT} though B says {asked(body)}"))
    assert verdict_of(mock, ("a", json.dumps({"preferred": "B", "margin": 1, "reason": "</s>"}))).preferred == "A"


def short_context(body):
    return fails(400, "exceeds the available context size") if len(asked(body)) > 2000 else prefers_star(body)


def test_a_refused_length_is_shortened_alike_in_both_orders_and_in_any_company(serve):
    mock, long, fitting = serve(short_context), case("a" * 3000, "b" * 2500), case("c" * 1990, "d")
    swapped = case(*long.replies[::-1])
    verdicts = dict(judging(mock, [long, fitting, case("e" * 9000, "f")])) | dict(judging(mock, [swapped]))
    assert [verdicts[judged].truncated for judged in (long, swapped, fitting)] == [True, True, False]
    a, b = verdicts[long].reason.split("~")
    assert 800 < len(a) == len(b) < 1000
    assert verdicts[swapped].reason == f"{b}~{a}"


def test_a_server_that_cuts_silently_is_kept_within_the_stated_context(serve):
    mock = serve(prefers_star)
    assert verdict_of(mock, ("a" * 9000, "b"), context=1000).truncated
    assert len(asked(mock.bodies[0])) / 4 + 256 < 1000


def test_a_context_too_short_for_the_template_is_explained(serve):
    with pytest.raises(InputError, match="too short for its template"):
        verdict_of(serve(short_context), template="x" * 2000 + "{candidate_a}{candidate_b}")


def test_the_estimate_counts_a_call_for_each_question():
    assert judging_cost(judge_settings("", max_tokens=50), [case("aaaa", "bbb")]) == Cost(1, 32, 50)
    rubric = judge_settings("", mode="rubric", principles=["Kind?", "Rude?"])
    assert judging_cost(rubric, [case("aa"), case("bb")]) == Cost(4, 4 * 32, 4)


def test_finding_out_that_a_judge_thinks_costs_one_call(serve):
    def script(body):
        time.sleep(0.05)  # so that calls overlap
        return (
            says("", "length", reasoning="So") if body["max_tokens"] == 1 else says("B", tokens=[VOTE], reasoning="So")
        )

    mock, cases = serve(script), [case(str(n), "b") for n in range(42)]
    assert [verdict.preferred for _, verdict in judging(mock, cases, mode="logprob")] == ["B"] * 42
    assert len(mock.bodies) == 43
    assert judging_cost(judge_settings(mock.url, mode="logprob"), cases).completion_tokens == 42 * 256
