"""One call to a server: its key, its retries, and what each kind of failure means."""

import json
import random
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

import httpx2
import openai

from rlaif_core.errors import InputError, RlaifError
from rlaif_core.messages import as_messages
from rlaif_core.served.answers import Answer
from rlaif_core.served.calls import FailedCall
from rlaif_core.served.dialect import Dialect, Request
from rlaif_core.served.keys import is_openai, key_for
from rlaif_core.settings import JudgeSettings, PolicySettings

CONNECT_SECONDS, LISTING_SECONDS = 5.0, 10.0
FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 0.5, 30.0
MAX_RETRY_AFTER_SECONDS = 300.0
RECONNECTIONS = 3  # to a server that has answered before
MIN_SECRET_LENGTH = 12  # a shorter key is a placeholder such as "EMPTY", which a reply may hold by chance

_HEADERS = {"host", "accept", "accept-encoding", "connection", "content-length", "content-type", "user-agent"}
_TOO_LONG = re.compile(r"context[ _](length|size|window)|maximum model length|prompt is too long", re.IGNORECASE)
_NO_MODEL = re.compile(
    r"(invalid|unknown|no such|not a valid) model\b|\bmodel( \S+)? (is )?(invalid|not found|does not exist)",
    re.IGNORECASE,
)
_POLICY = re.compile(r"content[ _](filter|policy|management policy)|invalid_prompt", re.IGNORECASE)


@dataclass
class Usage:
    """Of the calls that were answered, as the server counted it."""

    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    models: set[str] = field(default_factory=set)  # llama.cpp answers to any name, so this says who did


@dataclass(frozen=True)
class _Setback:
    """A failure that may pass."""

    problem: str
    retry_after: float = 0.0
    unreachable: bool = False


class Server:
    def __init__(self, settings: PolicySettings | JudgeSettings) -> None:
        self.settings, self.url = settings, str(settings.endpoint)
        self.name = str(settings.served_name or settings.model)
        self.dialect, self.usage = Dialect(settings), Usage()
        self._key, self._counting = key_for(self.url, settings.api_key_env), threading.Lock()
        self._client = openai.OpenAI(
            base_url=self.url,
            api_key="unused",
            max_retries=0,  # its retries cannot be called off, and take any status 200 for an answer
            timeout=httpx2.Timeout(settings.timeout, connect=CONNECT_SECONDS),
            http_client=httpx2.Client(
                follow_redirects=False,
                trust_env=urlsplit(self.url).hostname not in ("localhost", "127.0.0.1", "::1"),  # no proxy for these
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=settings.concurrency),
                event_hooks={"request": [self._set_credentials]},
            ),
        )

    def ask(self, request: Request, stop: threading.Event) -> Answer:
        """Raises FailedCall where this call failed, and another RlaifError where every call would."""
        failures = 0
        while True:
            outcome = self._post(request, body := self.dialect.body(request))
            if isinstance(outcome, Answer):
                return outcome
            if outcome.unreachable and (not self.usage.calls or failures >= RECONNECTIONS):
                raise RlaifError(outcome.problem)
            if self.dialect.body(request) != body and not stop.is_set():
                continue
            if outcome.retry_after > MAX_RETRY_AFTER_SECONDS:
                raise RlaifError(f"{outcome.problem} It asks for {outcome.retry_after:.0f} s of rest. Run again then.")
            backoff = min(FIRST_WAIT_SECONDS * 2**failures, LONGEST_WAIT_SECONDS) * random.uniform(0.5, 1)
            if failures == self.settings.retries or stop.wait(max(backoff, outcome.retry_after)):
                raise FailedCall(outcome.problem)
            failures += 1

    def check(self) -> None:
        """Raise if the server is dead, or its list of models shows the key or the name to be wrong."""
        try:
            response = self._client.get("/models", cast_to=httpx2.Response, options={"timeout": LISTING_SECONDS})
        except openai.APIStatusError as error:
            response = error.response
        except openai.APIConnectionError as error:
            if (setback := self._no_response(error.__cause__)).unreachable:
                raise RlaifError(setback.problem) from None
            return
        listed = _listed(response)
        # Only a call is proof: a key may lack the right to list, and llama.cpp answers to any name.
        if response.status_code in (401, 403) or (listed and self.name not in listed):
            with suppress(FailedCall):
                self.ask(Request(as_messages("Hi"), 1, {}), threading.Event())

    def _set_credentials(self, request: httpx2.Request) -> None:
        """The client adds headers from OPENAI_* variables, which are no other server's business."""
        if not is_openai(self.url):
            for name in request.headers.keys() - _HEADERS:
                del request.headers[name]
        if self._key:
            request.headers["authorization"] = f"Bearer {self._key}"

    def _post(self, request: Request, body: dict[str, Any]) -> Answer | _Setback:
        try:
            response = self._client.post("/chat/completions", body=body, cast_to=httpx2.Response)
        except openai.APIStatusError as error:
            response = error.response  # explained outside this block, so that no error chains to the server's words
        except openai.APIConnectionError as error:
            return self._no_response(error.__cause__)
        if not response.is_success:
            return self._rejection(request, body, response)
        try:
            answer = Answer.parse(json.loads(self._hide(response.text, MIN_SECRET_LENGTH)))
        except (ValueError, RecursionError):
            return _Setback(f"{self.url} sent no finished chat completion, but: {self._quote(response.text)}")
        with self._counting:
            self.usage.calls += 1
            self.usage.prompt_tokens += answer.prompt_tokens
            self.usage.completion_tokens += answer.completion_tokens
            self.usage.models |= {answer.model} - {""}
        return answer

    def _no_response(self, cause: BaseException | None) -> _Setback:
        said = self._quote(str(cause))
        if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
            return _Setback(f"Cannot reach {self.url}: {said} Start the server or correct endpoint.", unreachable=True)
        if isinstance(cause, httpx2.TimeoutException):
            seconds = self.settings.timeout
            return _Setback(f"{self.url} did not answer within {seconds:g} s. Raise timeout or lower concurrency.")
        return _Setback(f"The connection to {self.url} broke: {said}")

    def _rejection(self, request: Request, body: dict[str, Any], response: httpx2.Response) -> Answer | _Setback:
        status, text = response.status_code, response.text
        said = f"{self.url} answered with status {status}: {self._quote(text)}"
        if status in (400, 403, 413, 422):
            if _POLICY.search(text):
                return Answer("", "refused")
            if status == 413 or _TOO_LONG.search(text):
                return Answer("", "prompt_too_long")
        if status in (400, 422, 500):
            # llama.cpp gives 500 where the chat template refuses, but a passing fault may echo every field.
            self.dialect.learn(request, text, fields=status != 500)
            if self.dialect.body(request) != body:
                return _Setback(said)
        if status == 402 or "insufficient_quota" in text:
            raise RlaifError(f"{said} Add credit to the account.")
        if status in (408, 409, 429) or status >= 500:
            return _Setback(said + " Lower concurrency." * (status == 429), _retry_after(response))
        if status < 400:
            target = self._quote(response.headers.get("location", ""))
            raise InputError(f"{self.url} redirects to {target} No redirect is followed, so correct endpoint.")
        if "logprobs" in text:
            raise InputError(f"{said} If it gives no logprobs, set the judge's mode to json.")
        if status in (401, 403):
            raise InputError(f"{said} Set api_key_env to the name of a variable that holds a valid key for it.")
        if status in (404, 405) or "model_not_found" in text or _NO_MODEL.search(said):
            raise InputError(
                f"{said} Check that endpoint ends in /v1, and that it serves {body.get('model')!r}; "
                "served_name gives the server's name for the model."
            )
        raise FailedCall(f"{said} extra_body can change a field of the request, or remove it with null.")

    def _hide(self, text: str, shortest: int = 1) -> str:
        if len(self._key) < shortest:
            return text
        for spelling in (self._key, json.dumps(self._key)[1:-1], self._key.replace("/", "\\/")):
            text = text.replace(spelling, "[key]")
        return text

    def _quote(self, text: str) -> str:
        """A server's own words, which may repeat the key, as one short sentence."""
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            text = str(json.loads(text)["error"]["message"])
        shown = "".join(filter(str.isprintable, " ".join(self._hide(text).split())))
        return (shown[:300].rstrip(".") or "(nothing)") + "."


def _listed(response: httpx2.Response) -> list[str]:
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        return [model["id"] for model in response.json()["data"]]
    return []


def _retry_after(response: httpx2.Response) -> float:
    """The header holds seconds or a date."""
    value = response.headers.get("retry-after", "")
    with suppress(ValueError):
        return float(value)
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(value).timestamp() - time.time()
    return 0.0
