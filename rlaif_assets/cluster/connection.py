"""This process's one connection to Ray: to an instance of its own on loopback, or to a cluster."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import ray
from ray._private import ray_constants
from ray._private.node import Node

import rlaif_assets
import rlaif_core
from rlaif_assets.cluster.sweeper import start_sweeper
from rlaif_core.errors import InputError, RlaifError

REACH_SECONDS = 10

_address: str | None = None
_closing = ExitStack()


def connect(address: str) -> None:
    """One Dagster run may hold several experiments, each with its own address."""
    global _address
    if address == _address:
        return
    disconnect()
    if ray.is_initialized():
        raise RlaifError("Other code has connected this process to Ray. Run the experiment in a process of its own.")
    try:
        if address == "local":
            _start()
        else:
            _join(address)
    finally:  # a start may be cut short halfway
        _closing.callback(ray.shutdown, wait_for_processes=True)
    _address = address


def disconnect() -> None:
    global _address
    _address = None
    _closing.close()


def _start() -> None:
    environment = {
        "RAY_USAGE_STATS_ENABLED": "0",
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",  # keeps Ray's other processes on loopback too
        "RAY_enable_worker_prestart": "0",  # else one idle process for each core
    }
    try:
        # Ray starts its API server even without a dashboard, and that asks cloud metadata addresses where it runs,
        # even with usage statistics off. No option prevents either. A TPU that Ray detects has it ask them too.
        with patch.dict(os.environ, environment), patch.object(Node, "start_api_server"):
            _init("local", include_dashboard=False, resources={"TPU": 0}, object_store_memory=2**28)
    except (OSError, RuntimeError, ValueError) as error:
        raise RlaifError(f"Ray did not start: {gist(error)}. To work without it, remove compute.ray.") from error
    finally:
        _closing.enter_context(start_sweeper())


def _join(address: str) -> None:
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), REACH_SECONDS).close()  # Ray would try for minutes
        with patch.dict(os.environ, RAY_gcs_server_port_wait_time_s="1"):  # one attempt
            # The workers get this process's code, so that another version's answers are not stored under its keys.
            code = [*rlaif_core.__path__, *rlaif_assets.__path__]
            _init(address, runtime_env={"py_modules": code, "env_vars": {"HF_HUB_DISABLE_TELEMETRY": "1"}})
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(
            f"Cannot join a Ray cluster at {address}: {gist(error)}. Set compute.ray to the address that "
            "`ray start --head` printed, and run rlaif on one of that cluster's nodes."
        ) from error


def _init(address: str, **options: Any) -> None:
    # Ray would find this machine's address by way of a public one and listen there, and under `uv run` it would
    # copy the working folder, store and all, to each worker.
    with patch.multiple(ray_constants, ENABLE_RAY_CLUSTER=False, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False), _same_sigterm():
        ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL, **options)


@contextmanager
def _same_sigterm() -> Iterator[None]:
    """Ray's handler would exit without ending the Dagster run."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def gist(error: BaseException) -> str:
    """Ray's messages may hold a traceback, whose last line is the cause."""
    return str(error).strip().rpartition("\n")[2].strip().rstrip(".")
