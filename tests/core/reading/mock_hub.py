"""As much of the Hugging Face hub as a data set needs, on loopback."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from huggingface_hub import constants, hf_api

NAME = "acme/support"


def _sha(value):
    return hashlib.sha1(repr(value).encode()).hexdigest()


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.commits, self.main, self.requests = {}, None, []

    def publish(self, files):
        self.main = _sha(files)
        self.commits[self.main] = {name: text.encode() for name, text in files.items()}
        return self.main


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        hub.requests.append(path)
        if re.fullmatch(f"/api/datasets/{NAME}(/revision/main)?", path):
            return self._send(json.dumps({"id": NAME, "sha": hub.main}).encode())
        if asked := re.fullmatch(f"/api/datasets/{NAME}/tree/(\\w+)", path):
            files = hub.commits[asked[1]].items()
            tree = [{"type": "file", "path": name, "size": len(data), "oid": _sha(data)} for name, data in files]
            return self._send(json.dumps(tree).encode())
        if asked := re.fullmatch(f"/datasets/{NAME}/resolve/(\\w+)/(.+)", path):
            data = hub.commits[asked[1]][asked[2]]
            return self._send(data, {"ETag": f'"{_sha(data)}"', "X-Repo-Commit": asked[1]})
        return self._send(b"{}", {"X-Error-Code": "RevisionNotFound" if NAME in path else "RepoNotFound"}, 404)

    do_HEAD = do_GET

    def _send(self, body, headers=None, status=200):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    def log_message(self, *_):
        pass


@contextmanager
def serving(cache, monkeypatch):
    with MockHub() as hub:
        url = f"http://127.0.0.1:{hub.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(hf_api.api, "endpoint", url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
