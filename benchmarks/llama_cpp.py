"""The peer for sampling: llama.cpp's server on loopback, with parallel slots and its prompt cache."""

import json
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import requests

from benchmarks.processes import Timing, reap, run_python
from benchmarks.workloads import Workload
from rlaif_core.settings import SamplingSettings

_SLOT_CONTEXT = 256  # beyond the workload's own lengths


def sampling(workload: Workload, folder: Path, precision: str, slots: int) -> Timing:
    """Each request asks for all of a prompt's candidates, so the server reads the prompt once."""
    model = folder / f"{precision}.gguf"
    if not model.exists():
        run_python("-m", "benchmarks.gguf_file", workload.policy, model, precision)
    prompts = [json.loads(line)["prompt"] for line in (folder / "train.jsonl").read_text().splitlines()]
    slots = max(min(slots, len(prompts) * workload.candidates), workload.candidates)
    context = slots * ((workload.prompt_tokens or 0) + workload.tokens + _SLOT_CONTEXT)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    session, url = requests.Session(), f"http://127.0.0.1:{port}"
    session.trust_env = False
    rule = SamplingSettings().model_dump(include={"temperature", "top_k", "top_p"})

    def tokens(prompt: str) -> int:
        turns = {"messages": [{"role": "user", "content": prompt}]}
        text = session.post(f"{url}/apply-template", json=turns).json()["prompt"]
        options = {"n_cmpl": workload.candidates, "n_predict": workload.tokens, "min_p": 0, "cache_prompt": True}
        response = session.post(f"{url}/completion", json={"prompt": text, **rule, **options})
        response.raise_for_status()
        return sum(completion["tokens_predicted"] for completion in response.json())

    started = time.perf_counter()
    command = (
        f"--host 127.0.0.1 --port {port} --parallel {slots} --ctx-size {context} --kv-unified --cache-ram 0".split()
    )
    server = subprocess.Popen(
        ["llama-server", "-m", model, "--no-webui", "--offline", *command],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        while not _ready(session, url):
            if time.perf_counter() - started > 120:
                raise SystemExit("llama-server did not start.")
            time.sleep(0.05)
        with ThreadPoolExecutor(slots // workload.candidates) as pool:
            work = sum(pool.map(tokens, prompts))
        seconds = time.perf_counter() - started
    finally:
        server.terminate()
        peak = reap(server)
    return Timing(seconds, work, peak)


def _ready(session: requests.Session, url: str) -> bool:
    try:
        return session.get(f"{url}/health").ok
    except requests.ConnectionError:
        return False
