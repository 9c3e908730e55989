"""Call a function in several processes of this machine, which end together and never outlive their caller."""

import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TypeVar

from rlaif_core.errors import RlaifError, explained

Found = TypeVar("Found")


def in_processes(work: Callable[[int, Path], Found], count: int) -> Found:
    """Call `work(rank, meeting)` for each rank, and give rank 0's result. `meeting` is a free path that they share."""
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(count) as waiting, ExitStack() as stack:
        folder = Path(name)
        (folder / "work").write_bytes(pickle.dumps(work))
        ends = []
        for rank in range(count):
            # In a session of its own, as Ctrl-C is the caller's to handle; and standard output may be kept for JSON.
            command = [sys.executable, "-P", "-m", __name__, name, str(rank)]
            process = stack.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE, stdout=sys.__stderr__, start_new_session=True)
            )
            stack.callback(process.kill)
            ends.append(waiting.submit(process.wait))
        for status in (end.result() for end in as_completed(ends)):
            if status > 0 and (folder / "error").exists():
                raise pickle.loads((folder / "error").read_bytes())
            if status:
                raise RlaifError(
                    f"A process ended with status {status}. If it was killed for memory, lower compute.workers. "
                    "The next run goes on from the last save."
                )
        found: Found = pickle.loads((folder / "0").read_bytes())
        return found


def _end_with_caller() -> None:
    os.read(0, 1)  # the caller writes nothing, and its death closes the pipe
    os._exit(1)


def _serve(folder: Path, rank: int) -> None:
    threading.Thread(target=_end_with_caller, daemon=True).start()
    work = pickle.loads((folder / "work").read_bytes())
    try:
        with explained():
            (folder / str(rank)).write_bytes(pickle.dumps(work(rank, folder / "meeting")))
    except RlaifError as error:
        (folder / str(rank)).write_bytes(pickle.dumps(error))
        with suppress(FileExistsError):  # the first error is the cause, and the others follow from it
            (folder / "error").hardlink_to(folder / str(rank))
        os._exit(1)
    os._exit(0)  # the caller takes it from here, and a library's teardown could wait for a peer that has gone


if __name__ == "__main__":
    _serve(Path(sys.argv[1]), int(sys.argv[2]))
