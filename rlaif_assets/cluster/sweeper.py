"""Kill the processes that Ray leaves when this one is killed. Its agents would call their dead head for a minute."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def sweeping() -> Iterator[None]:
    """Enter once Ray runs. If this process dies within the block, the raylet's present children end too."""
    raylets = [child for child in psutil.Process().children() if child.name() == "raylet"]
    agents = [str(agent.pid) for raylet in raylets for agent in raylet.children()]
    command = [sys.executable, "-P", __file__, *agents]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as sweeper:
        try:
            yield
        finally:
            sweeper.kill()


if __name__ == "__main__":
    left = [process for process in psutil.process_iter() if str(process.pid) in sys.argv[1:]]
    sys.stdin.read()  # nothing is written, and the pipe closes when its writer ends
    for process in left:
        with suppress(psutil.NoSuchProcess):  # also raised if another process has its id by now
            process.kill()
