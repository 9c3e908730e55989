"""Loaders that misbehave in a Ray worker. As a script, `rlaif` with workers that never answer."""

import os
import signal
import threading
from functools import partial
from pathlib import Path

from rlaif_core.errors import RlaifError


def dying_once(load, folder):
    """Notes each load. The first worker to be halfway through a shard of each kind is killed."""
    engine = load()
    with (folder / "loads").open("a") as loads:
        print(os.getpid(), load.func.__name__, load.args[0].identity, file=loads)

    def answer(shard):
        for number, item in enumerate(engine(shard)):
            mark = folder / f"killed at a {type(shard[0]).__name__}"
            if number == len(shard) // 2 and not mark.exists():
                mark.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            yield item

    return answer


def squaring(fails, dies):
    def answer(draws):
        if draws[0].seed == fails:
            raise RlaifError("It does not fit.")
        if draws[0].seed == dies:
            os.kill(os.getpid(), signal.SIGKILL)
        return [(draw, draw.seed**2) for draw in draws]

    return answer


def hanging(mark):
    mark.touch()
    threading.Event().wait()


if __name__ == "__main__":
    from rlaif_assets.cli.app import main
    from rlaif_assets.cluster.workers import Workers
    from tests.assets import faults

    usual = Workers.spread
    Workers.spread = lambda self, _, shards: usual(self, partial(faults.hanging, Path("hanging").resolve()), shards)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it as ignored
    main()
