"""python -m benchmarks.request_rate: a run against a loopback server that takes 200 ms for each call."""

import json
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from benchmarks.ours import rlaif

LATENCY, CONCURRENCY, PROMPTS = 0.2, 64, 320


class Slow(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self) -> None:
        seed = json.loads(self.rfile.read(int(self.headers["content-length"]))).get("seed")
        content = '{"preferred": "A", "margin": 1}' if seed is None else f"Reply {seed}"
        body = json.dumps({"choices": [{"message": {"content": content}, "finish_reason": "stop"}]}).encode()
        time.sleep(LATENCY)
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *arguments: object) -> None:
        """Says nothing."""


class Server(ThreadingHTTPServer):
    request_queue_size = 4 * CONCURRENCY


if __name__ == "__main__":
    with Server(("127.0.0.1", 0), Slow) as server, tempfile.TemporaryDirectory() as name:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        folder = Path(name)
        (folder / "in.jsonl").write_text(
            "".join(json.dumps({"prompt": f"Question {n}"}) + "\n" for n in range(PROMPTS))
        )
        served = {"model": "slow", "endpoint": f"http://127.0.0.1:{server.server_port}/v1", "concurrency": CONCURRENCY}
        settings = {"prompts": {"path": "in.jsonl", "heldout": 0}, "policy": served, "judge": served}
        (folder / "rate.yaml").write_text(json.dumps(settings))
        assets, _ = rlaif(folder, "run", folder / "rate.yaml", "--until", "raw_verdicts")
        server.shutdown()
    for asset in ("candidates", "raw_verdicts"):
        rate = assets[asset]["calls"] / assets[asset]["seconds"]
        print(f"{asset}: {assets[asset]['calls']} calls, {rate * LATENCY / CONCURRENCY:.0%} of the ideal rate")
