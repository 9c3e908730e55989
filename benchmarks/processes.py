"""Each side runs in a process of its own, so that its peak memory is its own."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from typing import Any

QUIET = {"DAGSTER_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


@dataclass(frozen=True)
class Timing:
    seconds: float  # with model loading and without imports
    work: float  # tokens, orderings, pairs or 1
    peak_bytes: int
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def rate(self) -> float:
        return self.work / self.seconds


def reap(process: "subprocess.Popen[bytes]") -> int:
    """Wait for a process, and give its peak resident memory in bytes."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def run_python(*arguments: object, **environment: str) -> tuple[Any, int]:
    """The JSON that a Python process prints, and its peak memory."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as log:
        command = [sys.executable, *map(str, arguments)]
        peak = reap(subprocess.Popen(command, stdout=output, stderr=log, env=os.environ | QUIET | environment))
        if not output.tell():
            log.seek(0)
            raise SystemExit(f"{' '.join(command)} failed:\n{log.read().decode()[-3000:]}")
        output.seek(0)
        return json.load(output), peak
