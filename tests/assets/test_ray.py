import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from functools import partial
from ipaddress import ip_address
from pathlib import Path

import psutil
import pytest
from pydantic import TypeAdapter

from rlaif_assets.cluster.shares import share_of
from rlaif_assets.cluster.workers import Workers
from rlaif_assets.loaders import Loaders
from rlaif_assets.shards import Stored
from rlaif_assets.store.rows import Rows
from rlaif_core.engines.pinning import pin
from rlaif_core.errors import InputError, RlaifError
from rlaif_core.messages import as_messages
from rlaif_core.protocols import Draw
from rlaif_core.settings import ComputeSettings, JudgeSettings
from tests.assets import faults
from tests.assets.project import save_reward_model, wait

ON_RAY = ("compute.ray=local", "compute.workers=2", "compute.device=cpu")
HEAD = """
import sys, ray
from rlaif_assets.cluster.connection import connect
connect("local")
print(ray.get_runtime_context().gcs_address, file=open(int(sys.argv[1]), "w"), flush=True)
sys.stdin.read()
"""


@pytest.fixture(scope="module", autouse=True)
def ray_environment():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_ENABLE_AUTO_CONNECT", "0")  # a stray call must not start Ray with its defaults
        patch.setenv("RAY_AUTH_TOKEN", os.urandom(32).hex())  # else Ray writes one into the home folder
        patch.setenv("RAY_OVERRIDE_RESOURCES", '{"CPU": 2}')
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
        yield


@pytest.fixture(scope="module")
def head():
    """A cluster's address. It is started as `local` is, since `ray start` would not stay on loopback."""
    reading, writing = os.pipe()
    with subprocess.Popen([sys.executable, "-c", HEAD, str(writing)], stdin=subprocess.PIPE, pass_fds=[writing]):
        os.close(writing)
        with os.fdopen(reading) as pipe:
            yield pipe.readline().strip()


def eventually(holds, seconds=120):
    for _ in range(10 * seconds):
        if holds():
            return True
        time.sleep(0.1)
    return False


def living(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found += [process] * (process.status() != psutil.STATUS_ZOMBIE)
    return found


def is_loopback(host):
    return ip_address(host.removeprefix("::ffff:")).is_loopback


def test_two_workers_give_one_process_s_results_also_when_one_is_killed(project, monkeypatch):
    project.write_prompts(44)  # two shards of candidates
    project.configure(train={"prompts_per_step": 1})  # which one process trains
    alone, usual, before = project.run(), Workers.spread, set(psutil.Process().children(recursive=True))
    assert "Ray" not in project.run(*ON_RAY).err  # no answer is missing

    def spread(self, load, shards):
        return usual(self, partial(faults.dying_once, load, project.folder), shards)

    project.move_home("on_ray")
    monkeypatch.setattr(Workers, "spread", spread)
    on_ray = project.run(*ON_RAY)

    assert on_ray.versions == alone.versions and on_ray.computed == alone.computed
    assert {mark.name.split()[-1] for mark in project.folder.glob("killed*")} == {"Draw", "Case", "Reply"}
    loads = (project.folder / "loads").read_text().splitlines()
    assert len(loads) == len(set(loads))
    assert len({line.split()[0] for line in loads}) >= 3 * 2  # each of three assets has new workers
    assert eventually(lambda: set(living(psutil.Process().children(recursive=True))) <= before)


@pytest.mark.parametrize(("name", "status"), [("SIGTERM", 130), ("SIGKILL", -signal.SIGKILL)])
def test_local_stays_on_loopback_and_ends_with_the_command(project, monkeypatch, name, status):
    with socket.create_server(("127.0.0.1", 0)) as other:
        monkeypatch.setenv("RAY_ADDRESS", f"127.0.0.1:{other.getsockname()[1]}")
        command = project.start(faults.__file__, "run", project.file, "--json", *(f"--set={each}" for each in ON_RAY))
        try:
            assert eventually((project.folder / "hanging").exists)
            started = psutil.Process(command.pid).children(recursive=True)
            lines = " ".join(word for process in started for word in process.cmdline())
            sockets = [
                each for process in (psutil.Process(command.pid), *started) for each in process.net_connections()
            ]
        finally:
            command.send_signal(signal.Signals[name])
            ended = wait(command)
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()

    assert "gcs_server" in lines and "dashboard.py" not in lines  # which would ask cloud metadata addresses
    assert sum(each.status == psutil.CONN_LISTEN for each in sockets) >= 4
    assert all(is_loopback(end.ip) for each in sockets for end in (each.laddr, each.raddr) if end)
    assert ended.status == status and (status < 0 or ended.refused(130, ended.json["error"], "Stopped"))
    assert eventually(lambda: not living(started), seconds=40)  # by themselves, Ray's agents stay for 60


def test_a_cluster_is_joined_by_its_address_and_outlives_the_run(project, head):
    alone = project.run(until="candidates")
    project.move_home("joined")

    assert project.run(f"compute.ray={head}", "compute.workers=3").refused(2, "workers is 3", "Ray has 2")
    joined = project.run(f"compute.ray={head}", until="candidates")
    assert joined.versions == alone.versions and "Ray workers: 1, each with 2 CPU" in joined.err


def test_a_workers_input_error_reads_as_in_one_process(project, head):
    (project.folder / "policy" / "model.safetensors").write_text("no weights")
    alone, joined = project.run(), project.run(f"compute.ray={head}")

    assert joined.refused(2, "Cannot load the model") and joined.json["error"] == alone.json["error"]


@pytest.fixture
def squares(head, tmp_path):
    draws = [Draw(as_messages(f"Prompt {seed}"), seed) for seed in range(6)]
    with closing(Workers(ComputeSettings(ray=head, workers=2))) as workers:

        def compute(fails=None, dies=None):
            load = partial(faults.squaring, fails, dies)
            stored = Stored("Squaring", Rows(tmp_path / "rows"), load, TypeAdapter(int), 1, spread=workers.spread)
            assert stored(draws) == [(draw, draw.seed**2) for draw in draws]
            return {draw.seed for draw in stored.computed}

        yield compute


def test_a_shard_that_fails_or_kills_every_worker_does_not_stop_the_others(squares):
    with pytest.raises(RlaifError, match=r"worker was lost.* 4 of 6 answers are stored"):
        squares(fails=0, dies=5)
    with pytest.raises(RlaifError, match=r"^Squaring failed: It does not fit\. 1 of 2"):
        squares(fails=0)
    assert squares() == {0}


def test_a_cluster_that_others_hold_is_not_awaited_for_ever(squares, head, monkeypatch):
    from ray.util import placement_group

    from rlaif_assets.cluster import actors, connection

    connection.connect(head)
    assert placement_group([{"CPU": 1}]).wait(60)
    monkeypatch.setattr(actors, "ROOM_SECONDS", 1)

    with pytest.raises(RlaifError, match=r"no room for the workers \(2, each with 1 CPU\)"):
        squares()


def test_an_address_where_nothing_listens_is_refused(project):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        assert project.run(f"compute.ray={address}").refused(2, f"Cannot join a Ray cluster at {address}")


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("compute.ray=auto", "HOST:PORT"),
        ("compute.ray=127.0.0.1:99999", "HOST:PORT"),
        ("compute.device=cuda:1", "VISIBLE"),
    ],
)
def test_settings_that_ray_cannot_honour_are_refused_before_any_work(project, override, words):
    ended = project.run(*ON_RAY, override)

    assert ended.refused(2, words) and not ended.json["assets"]


def test_without_the_extra_asking_for_ray_says_how_to_install_it(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    ended = project.run(*ON_RAY)

    assert ended.refused(2, "pip install '.[ray]'") and not ended.json["assets"]
    assert project.run(until="candidates").assets


@pytest.mark.parametrize("change", [shutil.rmtree, partial(save_reward_model, seed=2)], ids=["missing", "other"])
def test_a_worker_says_that_it_cannot_see_a_model_folder(project, change):
    pinned = pin(str(project.folder / "judge"))
    change(project.folder / "judge")

    with pytest.raises(InputError, match=r"cannot see the model in .*judge.* every node mounts"):
        Loaders(ComputeSettings(ray="local")).judge(pinned, JudgeSettings(mode="classifier"))


@pytest.mark.parametrize(
    ("device", "workers", "share"),
    [
        ("auto", 2, {"CPU": 1, "GPU": 1}),
        ("cuda", 1, {"CPU": 1, "GPU": 1}),
        ("cpu", 1, {"CPU": 16}),
        ("cpu", 2, {"CPU": 8}),
        ("cpu", 5, {"CPU": 4}),
        ("cpu", 20, {"CPU": 1}),
    ],
)
def test_each_worker_gets_a_gpu_or_an_equal_share_of_the_cores(device, workers, share):
    nodes = [{}, {"CPU": 4.0}, {"CPU": 16.0, "GPU": 2.0}]

    assert share_of(nodes, ComputeSettings(device=device, workers=workers)) == share


@pytest.mark.parametrize(("device", "gpus"), [("auto", 1), ("cuda", 0)])
def test_more_workers_than_gpus_are_refused(device, gpus):
    with pytest.raises(InputError, match=f"needs a GPU, of which Ray has {gpus}"):
        share_of([{"CPU": 8.0, "GPU": gpus}], ComputeSettings(device=device, workers=2))
