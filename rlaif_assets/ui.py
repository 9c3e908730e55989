"""Dagster's web server and daemon on loopback, reloaded when an experiment's files change."""

import json
import os
import signal
import socket
import subprocess
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path

from rlaif_assets import locations
from rlaif_assets.experiment import Experiment
from rlaif_assets.history import history
from rlaif_assets.progress import note
from rlaif_core.errors import InputError
from rlaif_core.reading.folders import walk

HOST, WATCH_SECONDS = "127.0.0.1", 2


def serve(port: int) -> int:
    folder = locations.experiments_folder()
    if not locations.experiment_files(folder):
        raise InputError(f"{folder} holds no experiment. Start from the project's folder, or set RLAIF_EXPERIMENTS.")
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise InputError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from None

    with history():
        pass  # made once here, as the server and the daemon would race to
    environment = os.environ | {
        "DAGSTER_HOME": str(locations.dagster_home()),
        "DAGSTER_DISABLE_TELEMETRY": "1",
        "PYTHONWARNINGS": "ignore:Function `dev_command`",
    }
    command = [sys.executable, "-m", "dagster", "dev", "-m", "rlaif_assets.definitions", "-h", HOST, "-p", str(port)]
    note(f"Starting Dagster's UI at http://{HOST}:{port}. Ctrl-C stops it.")
    loaded = _state(folder)
    # A background job inherits SIGINT as ignored, and Dagster would then ignore SIGTERM too.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen([*command, "--log-level", "warning"], env=environment) as server:
        try:
            while True:
                with suppress(subprocess.TimeoutExpired):
                    return server.wait(WATCH_SECONDS)
                # Dagster fixes code versions when it loads, so without this it would show nothing as stale.
                if (state := _state(folder)) != loaded and _reload(port):
                    loaded = state
        except KeyboardInterrupt:
            return 0
        finally:
            server.terminate()


def _state(folder: Path) -> dict[Path, int]:
    paths = locations.experiment_files(folder)
    for file in list(paths):
        with suppress(InputError):
            paths += Experiment.from_file(file).sources()
    state: dict[Path, int] = {}
    for path in paths:
        with suppress(OSError):
            state |= {file: file.stat().st_ctime_ns for file in (walk(path) if path.is_dir() else [path])}
    return state


def _reload(port: int) -> bool:
    body = json.dumps({"query": "mutation { reloadWorkspace { __typename } }"}).encode()
    request = urllib.request.Request(f"http://{HOST}:{port}/graphql", body, {"Content-Type": "application/json"})
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=120).close()
    except OSError:  # the server is still starting
        return False
    return True
