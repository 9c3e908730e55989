"""Kill the agents that Ray leaves when it is cut short. They would go on calling their dead head for a minute."""

import subprocess
import sys
from contextlib import suppress

import psutil


def start_sweeper() -> "subprocess.Popen[bytes]":
    """Ends this process's raylet and the raylet's children when its `with` block ends, or when this process dies."""
    raylets = [child for child in psutil.Process().children() if child.name() == "raylet"]
    ids = [str(process.pid) for raylet in raylets for process in (raylet, *raylet.children())]
    return subprocess.Popen([sys.executable, "-P", __file__, *ids], stdin=subprocess.PIPE, start_new_session=True)


if __name__ == "__main__":
    left = [process for process in psutil.process_iter() if str(process.pid) in sys.argv[1:]]
    sys.stdin.read()  # nothing is written, and the pipe closes when its writer ends
    for process in left:
        with suppress(psutil.NoSuchProcess):  # also raised if another process has its id by now
            for each in (*process.children(), process):
                each.kill()
