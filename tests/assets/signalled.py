"""`signalled.py SIGNAL WORK N ARGUMENTS...` runs `rlaif`, and signals itself after N items of that work."""

import itertools
import os
import signal
import sys

from rlaif_assets import shards, training
from rlaif_assets.cli.app import main
from rlaif_core.engines import local_judge
from rlaif_core.engines.language_model import LanguageModel
from rlaif_core.training.trainer import Trainer

name, work, limit = (sys.argv.pop(1) for _ in range(3))
owner = {"sample": LanguageModel, "judge_by_classifier": local_judge, "train": Trainer}[work]
real, count = getattr(owner, work), itertools.count()


def until_signalled(*arguments, **options):
    for item in real(*arguments, **options):
        if next(count) == int(limit):
            os.kill(os.getpid(), signal.Signals[name])
        yield item


setattr(owner, work, until_signalled)
shards.SHARD_COMMIT_SECONDS = 0
training.SAVE_SECONDS, training.MAX_SAVING_SHARE = 0, float("inf")  # a save after every step
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it as ignored
main()
