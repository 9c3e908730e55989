import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from rlaif_core.errors import InputError
from rlaif_core.served.calls import call_all
from tests.core.served.loopback import HANG, asked, case, judging, prefers_star


def test_as_many_calls_run_at_once_as_allowed_and_no_more(serve):
    together, running, peaks = threading.Barrier(64, timeout=30), [], []

    def script(body):
        running.append(body)
        peaks.append(len(running))
        together.wait()
        running.pop()
        return prefers_star(body)

    assert len(list(judging(serve(script), [case(str(n), "b") for n in range(128)], concurrency=64, retries=0))) == 128
    assert max(peaks) == 64


def test_a_verdict_does_not_wait_for_an_earlier_call(serve):
    mock = serve(lambda body: HANG if asked(body) == "a~b" else prefers_star(body))
    assert next(judging(mock, [case("a", "b"), case("b", "a")]))[0] == case("b", "a")


def test_calls_under_way_still_count_when_the_rest_are_given_up():
    started, results = threading.Event(), {}

    def call(item, stop):
        if item == "fatal":
            started.wait(30)
            raise InputError("wrong key")
        started.set()
        stopped = stop.wait(30)
        time.sleep(2.5)  # a slow answer
        return stopped

    with pytest.raises(InputError, match="wrong key"):
        results.update(call_all(call, ["paid", "fatal"], 2))
    assert results == {"paid": True}


def test_a_bug_in_a_call_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(call_all(lambda item, stop: 1 / item, [1, 0], 2))


def test_ctrl_c_waits_for_no_call_and_torch_is_never_loaded(serve):
    called = threading.Event()
    mock = serve(lambda body: called.set() or HANG)
    code = (
        "import signal, sys, types; from tests.core.served.loopback import case, judging;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        "print('torch' in sys.modules or 'transformers' in sys.modules, flush=True);"
        f"list(judging(types.SimpleNamespace(url={mock.url!r}), [case(str(n), 'b') for n in range(99)], timeout=900))"
    )
    root = Path(__file__).parents[3]
    with subprocess.Popen([sys.executable, "-c", code], cwd=root, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert called.wait(120)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[0] == "False\n"
            assert process.returncode == -signal.SIGINT
        finally:
            process.kill()
