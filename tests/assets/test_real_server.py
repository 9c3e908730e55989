"""Against llama.cpp's own server. `.ci/run` installs it; the model is downloaded."""

import shutil
import socket
import subprocess
import time
import urllib.request
from contextlib import suppress

import pytest
from huggingface_hub import constants

from benchmarks.gguf_file import write_gguf
from tests.assets.project import ASSETS

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

pytestmark = pytest.mark.skipif(not shutil.which("llama-server"), reason="llama-server is not on the PATH")


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    model = tmp_path_factory.mktemp("gguf") / "model.gguf"
    write_gguf(MODEL, str(model), "F16")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --parallel 4 --ctx-size 2048 --offline --no-webui".split()
    with subprocess.Popen(["llama-server", "-m", model, *options], stderr=subprocess.DEVNULL) as server:
        try:
            for _ in range(600):
                with suppress(OSError):
                    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                    opener.open(f"http://127.0.0.1:{port}/health").close()
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


@pytest.fixture
def served(project, endpoint, monkeypatch):
    monkeypatch.delenv("HF_HUB_OFFLINE")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    project.configure(
        policy={"model": MODEL, "endpoint": endpoint, "concurrency": 4},
        judge={"model": None, "mode": "logprob"},
        sampling={"max_new_tokens": 12},
        train={"learning_rate": 1e-4},
    )
    return project


def p_a(ended):
    verdicts = ended.table("raw_verdicts").query("not identical")
    assert not verdicts["unreadable"].any()
    return (1 + verdicts["margin"] * verdicts["preferred"].map({"A": 1, "B": -1, "tie": 0})) / 2


def test_it_samples_and_judges_a_whole_run_as_the_local_engine_judges(served):
    ended = served.run()
    assert list(ended.assets) == ASSETS and ended.assets["candidates"]["calls"] == 24
    differences = (p_a(ended) - p_a(served.run(f"judge.model={MODEL}", until="raw_verdicts"))).abs()
    print(f"{len(differences)} orderings differ by at most {differences.max():.4f}")
    assert len(differences) >= 20 and (differences <= 0.05).mean() >= 0.95
