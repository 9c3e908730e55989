import logging
import traceback
from collections import Counter
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from rlaif_core.errors import InputError, RlaifError
from rlaif_core.messages import as_messages
from rlaif_core.served.dialect import Request
from rlaif_core.served.judge import judge_on
from rlaif_core.served.keys import key_for
from rlaif_core.served.server import Server, Usage
from tests.core.served.loopback import CUT, HANG, asked, case, fails, judge_settings, judging, prefers_star, says

KEY = "sk-marker/0123456789"
CASES = [case(*order) for n in range(20) for order in ((f"{n}*", f"{n}"), (f"{n}", f"{n}*"))]
SETBACKS = {
    "429": fails(429, headers={"retry-after": "0"}),
    "500": fails(500),
    "cut": CUT,
    "time-out": HANG,
    "half a body": (200, '{"choi', {"content-length": 99}),
    "a web page": (200, "<html>", {}),
    "no choices": (200, {"choices": []}, {}),
    "aborted": says("{", "abort"),
}


def test_through_every_setback_each_verdict_joins_its_own_pair(serve):
    tries, setbacks = Counter(), list(SETBACKS.values())

    def script(body):
        tries[asked(body)] += 1
        number = int(asked(body).partition("~")[0].strip("*"))
        return setbacks[number % len(setbacks)] if tries[asked(body)] == 1 else prefers_star(body)

    verdicts = list(judging(serve(script), CASES, timeout=0.5))
    assert Counter(judged for judged, _ in verdicts) == Counter(CASES)
    for judged, verdict in verdicts:
        assert (verdict.reason, verdict.preferred) == ("~".join(judged.replies), "AB"["*" in judged.replies[1]])


@pytest.mark.parametrize("setback", [*SETBACKS, "400"])
def test_a_failed_call_is_no_verdict_and_the_rest_still_come(serve, setback):
    mock = serve(lambda body: SETBACKS.get(setback, fails(400)) if asked(body) == "0*~0" else prefers_star(body))
    verdicts = {}
    with pytest.raises(RlaifError, match="1 of 8 calls have no answer") as raised:
        verdicts.update(judging(mock, CASES[:8], retries=1, timeout=1))
    assert set(verdicts) == set(CASES[1:8])
    assert raised.value.exit_status == 1
    assert [asked(body) for body in mock.bodies].count("0*~0") == (1 if setback == "400" else 2)


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(serve, as_date):
    class Waits(list):
        wait = list.append

    header = format_datetime(datetime.now(UTC) + timedelta(seconds=200), usegmt=True) if as_date else "200"
    replies, waits = iter([fails(429, headers={"retry-after": header}), says("hello")]), Waits()
    server = Server(judge_settings(serve(lambda body: next(replies)).url))
    assert server.ask(Request(as_messages("hi"), 5, {}), waits).content == "hello"
    assert waits == [pytest.approx(200, abs=60 * as_date)]


@pytest.mark.parametrize(
    ("reply", "status", "cause"),
    [
        (fails(401, "Invalid API Key"), 2, "Invalid API Key.*api_key_env"),
        (fails(404, "no such model"), 2, "no such model.*'judge'.*served_name"),
        (fails(429, "quota", code="insufficient_quota"), 1, "Add credit"),
        (fails(429, headers={"retry-after": "3600"}), 1, "3600 s"),
        (fails(400, "Invalid model"), 2, "Invalid model.*served_name"),
        (fails(400, "The model `judge` does not exist"), 2, "served_name"),
        (fails(400, "Invalid value for this model"), 1, "extra_body"),
    ],
)
def test_what_would_fail_every_call_stops_the_rest(serve, reply, status, cause):
    mock = serve(lambda body: reply)
    with pytest.raises(RlaifError, match=cause) as raised:
        list(judging(mock, [case(str(n), "b") for n in range(2000)], concurrency=4))
    assert raised.value.exit_status == status
    assert len(mock.bodies) < 200


def test_a_server_that_dies_is_named(serve):
    mock = serve(prefers_star)
    settings = judge_settings(mock.url, retries=100)
    server = Server(settings)
    assert len(list(judge_on(server, settings, CASES[:1]))) == 1
    mock.close()
    for client in (server, Server(settings)):
        with pytest.raises(RlaifError, match=f"^Cannot reach {mock.url}"):
            list(judge_on(client, settings, CASES))


def test_usage_is_what_the_server_counted_also_in_a_run_that_fails(serve):
    settings = judge_settings(serve(lambda body: fails(400) if asked(body) == "0*~0" else prefers_star(body)).url)
    server = Server(settings)
    with pytest.raises(RlaifError):
        list(judge_on(server, settings, CASES))
    assert server.usage == Usage(39, 390, 117, {"real"})


@pytest.mark.parametrize(
    "reply",
    [
        *(fails(status, f"{'x' * 285} {KEY}") for status in (400, 401, 404, 429, 500)),
        (200, f"bad {KEY}", {}),
        (401, '{"detail": "sk-marker\\/0123456789"}', {}),
        says(f"Your key is {KEY}"),
    ],
)
def test_a_key_that_the_server_repeats_is_shown_nowhere(serve, monkeypatch, caplog, reply):
    monkeypatch.setenv("JUDGE_KEY", KEY)
    caplog.set_level(logging.DEBUG)
    try:
        shown = repr(list(judging(serve(lambda body: reply), CASES[:1], api_key_env="JUDGE_KEY", retries=0)))
    except RlaifError as error:
        assert error.__context__ is None
        shown = "".join(traceback.format_exception(error))
    assert "[key]" in shown
    assert "marker" not in shown + caplog.text


def test_a_server_gets_only_the_key_that_was_named_for_it(serve, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: private\nX-Token: private")
    monkeypatch.setenv("JUDGE_KEY", KEY + "\n")
    mock, proxy = serve(prefers_star), serve(prefers_star)
    monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
    monkeypatch.setenv("no_proxy", "")
    list(judging(mock, CASES[:1]))
    list(judging(mock, CASES[:1], api_key_env="JUDGE_KEY"))
    assert [headers.get("authorization") for headers in mock.headers] == [None, f"Bearer {KEY}"]
    assert "private" not in str(mock.headers)
    assert not proxy.bodies


def test_a_redirect_is_not_followed(serve):
    other = serve(prefers_star)
    with pytest.raises(InputError, match=f"redirects to {other.url}"):
        list(judging(serve(lambda body: (307, "", {"location": f"{other.url}/chat/completions"})), CASES))
    assert not other.bodies


@pytest.mark.parametrize(
    ("endpoint", "key"),
    [("https://api.openai.com/v1", KEY), ("http://api.openai.com/v1", ""), ("https://api.openai.com.example/v1", "")],
)
def test_only_openai_gets_its_key_unasked(monkeypatch, endpoint, key):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert key_for(endpoint, None) == key


@pytest.mark.parametrize(("variable", "cause"), [("UNSET", "UNSET is not set"), ("ODD", "characters")])
def test_an_unusable_key_is_explained_and_not_shown(monkeypatch, variable, cause):
    monkeypatch.setenv("ODD", f"{KEY}\n{KEY}")
    with pytest.raises(InputError, match=cause) as raised:
        key_for("http://127.0.0.1/v1", variable)
    assert "marker" not in str(raised.value)


@pytest.mark.parametrize(
    ("listing", "calls"),
    [
        ((200, {"data": [{"id": "judge"}]}, {}), 0),
        (fails(404), 0),
        ((200, "<html>", {}), 0),
        ((200, {"data": [{"id": "any.gguf"}]}, {}), 1),
        (fails(403, "This key may not list models"), 1),
    ],
)
def test_a_working_server_passes_its_check_with_a_call_only_in_doubt(serve, listing, calls):
    mock = serve(lambda body: says("Hi"))
    mock.listing = listing
    Server(judge_settings(mock.url)).check()
    assert [body["max_tokens"] for body in mock.bodies] == [1] * calls
