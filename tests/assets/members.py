"""Work for `in_processes`, in a module that is quick to import."""

import os
import signal
import time
from pathlib import Path

from rlaif_core.errors import InputError


def refuse_or_wait(rank, meeting):
    if rank:
        raise InputError("The pairs are bad.")
    time.sleep(600)


def die_or_wait(rank, meeting):
    if rank:
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(600)


def announce_and_wait(rank, meeting):
    Path(f"pid{os.getpid()}").touch()
    time.sleep(600)
