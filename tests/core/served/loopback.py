"""An OpenAI-compatible server on loopback that follows a script."""

import json
import math
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from rlaif_core.messages import as_messages
from rlaif_core.protocols import Case
from rlaif_core.served.judge import judge_on
from rlaif_core.served.server import Server
from rlaif_core.settings import JudgeSettings

CUT, HANG = "cut", "hang"


def says(content, finish="stop", tokens=None, **message):
    """`tokens` gives each position's probabilities; the first of them was drawn."""
    choice = {
        "message": {"role": "assistant", "content": content, **message},
        "finish_reason": finish,
        "logprobs": None,
    }
    if tokens:
        tops = [[{"token": token, "logprob": math.log(p)} for token, p in top.items()] for top in tokens]
        choice["logprobs"] = {"content": [top[0] | {"top_logprobs": top} for top in tops]}
    return 200, {"model": "real", "choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 3}}, {}


def fails(status, message="no", headers=None, **more):
    return status, {"error": {"message": message, **more}}, headers or {}


def asked(body):
    return body["messages"][-1]["content"]


def prefers_star(body):
    """For the questions of `judge_settings`: the starred reply wins, and the reason repeats the question."""
    preferred = "A" if "*" in asked(body).partition("~")[0] else "B"
    return says(json.dumps({"preferred": preferred, "margin": 1, "reason": asked(body)}))


class Loopback(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.bodies, self.headers, self.closed = script, [], [], threading.Event()
        self.listing, self.listings = fails(404), 0
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.closed.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.listings += 1
        self._send(*self.server.listing)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.bodies.append(body)
        self.server.headers.append({name.lower(): value for name, value in self.headers.items()})
        reply = self.server.script(body)
        if reply == HANG:
            self.server.closed.wait()
        if reply in (CUT, HANG):
            return
        self._send(*reply)

    def _send(self, status, content, headers):
        data = (content if isinstance(content, str) else json.dumps(content)).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {"content-length": len(data), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *_):
        pass


def at(url, settings):
    return settings.model_copy(update={"endpoint": url})


def judge_settings(url, **values):
    template = "{candidate} {principles}" if values.get("mode") == "rubric" else "{candidate_a}~{candidate_b}"
    return at(url, JudgeSettings(**{"model": "judge", "mode": "json", "template": template} | values))


def case(*replies):
    return Case(as_messages("q"), replies)


def judging(mock, cases, **values):
    settings = judge_settings(mock.url, **values)
    return judge_on(Server(settings), settings, cases)
