import resource
import shutil
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from rlaif_assets import training
from rlaif_assets.experiment import Experiment
from rlaif_assets.run import Run
from rlaif_assets.stages.pipeline import pipeline
from rlaif_assets.store import store
from rlaif_assets.store.files import replacing
from rlaif_assets.store.rows import Rows
from rlaif_assets.store.store import Store
from rlaif_core.digests import file_digest
from rlaif_core.errors import RlaifError, explained
from tests.assets.project import contents, truncate


def materialize(project, root):
    with explained():
        run = Run(Experiment.from_file(project.file), Store(root))
        return [run.materialize(stage).result.data_version for stage in pipeline()]


@contextmanager
def room_for(size):
    """The operating system refuses to let any file grow past this size."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_every_truncated_file_of_a_result_is_made_again(project):
    versions = materialize(project, project.store)
    whole = contents(project.store / "results")

    assert {file.suffix for file in whole} >= {"", ".parquet", ".jsonl", ".safetensors", ".json", ".md"}
    for name in whole:
        truncate(project.store / "results" / name)
        assert materialize(project, project.store) == versions
        assert (project.store / "results" / name).stat().st_size > len(whole[name]) // 2


@pytest.mark.parametrize("kind", ["replies", "verdicts", "scores"])
def test_truncated_rows_are_named_and_their_removal_heals_the_store(project, kind):
    versions = materialize(project, project.store)
    shutil.rmtree(project.store / "results")
    truncate(damaged := next(project.store.glob(f"rows/{kind}-*")))

    assert project.run().refused(1, str(damaged), "Delete it")
    damaged.unlink()
    assert materialize(project, project.store) == versions


def test_a_row_whose_text_changed_is_not_served(tmp_path):
    rows = Rows(tmp_path / "rows.sqlite")
    rows.put({"a": "1", "b": "2"})
    with closing(sqlite3.connect(rows.path)) as database, database:
        assert database.execute("PRAGMA journal_mode").fetchone() == ("delete",)
        database.execute("UPDATE rows SET value = '3' WHERE key = 'b'")
    assert rows.get([*map(str, range(1200)), "a", "b"]) == {"a": "1"}


@pytest.mark.parametrize("name", ["history/runs.db", "history/runs/index.db"])
def test_a_truncated_history_gets_one_message_and_costs_no_result(project, name):
    project.run(until="candidates")
    truncate(project.home / name)

    assert project.run().refused(1, "history")
    shutil.rmtree(project.home / "history")
    assert project.run(until="candidates").computed == [0, 0]


@pytest.mark.parametrize(
    ("name", "words"), [("policy/model.safetensors", "policy"), ("judge/config.json", "config"), ("prompts.jsonl", "6")]
)
def test_a_truncated_input_gets_one_message(project, name, words):
    Path(name).write_bytes(Path(name).read_bytes()[:-5])
    assert project.run().refused(2, words)


def test_a_broken_dagster_yaml_gets_one_message(project):
    project.home.mkdir()
    (project.home / "dagster.yaml").write_text("telemetry: {enab")
    assert project.run().refused(2, "dagster.yaml")


@pytest.mark.parametrize("save_seconds", [0, 1000])
def test_a_full_disk_gets_a_message_and_the_next_run_is_right(project, monkeypatch, save_seconds):
    monkeypatch.setattr(training, "SAVE_SECONDS", save_seconds)
    versions = materialize(project, project.folder / "roomy")
    for size in (1, 1_000, 8_000, 40_000):  # too small for the marker, a table, the rows and the weights
        with pytest.raises(RlaifError, match="free space"), room_for(size):
            materialize(project, project.store)
    assert materialize(project, project.store) == versions


@pytest.mark.parametrize("used", [False, True])
def test_a_full_disk_under_dagsters_history_gets_one_message(project, used):
    if used:
        project.run(until="prompts")
    with room_for(40_000):
        ended = project.run()

    assert ended.refused(1, "free space") and "free space" in ended.json["error"]
    assert project.run().assets["win_rate_eval"]["computed"] == 3


def test_a_failed_write_leaves_the_old_file_alone(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(OSError, match="full"), replacing(tmp_path / "file") as draft:
        draft.write_text("ne")
        raise OSError("full")
    assert contents(tmp_path) == {Path("file"): b"old"}


@pytest.mark.parametrize(("marker", "words"), [("2\n", "has format 2"), ("", "is damaged")])
def test_a_newer_or_unknown_format_is_refused_and_left_untouched(project, marker, words):
    project.store.mkdir(parents=True)
    (project.store / "RLAIF_FORMAT").write_text(marker)

    for ended in (project.run(), project.rlaif("clean", "-y"), project.rlaif("explain", project.file, "0" * 16)):
        assert ended.refused(2, str(project.store), words)
    assert contents(project.store) == {Path("RLAIF_FORMAT"): marker.encode()}


def test_a_large_file_is_hashed_once_until_it_changes(tmp_path, monkeypatch):
    reads = []
    monkeypatch.setattr(store, "_REMEMBER_HASHES_FROM", 1)
    monkeypatch.setattr(store, "file_digest", lambda path: reads.append(path) or file_digest(path))
    for text in ("old", "newer"):
        (weights := tmp_path / "weights").write_text(text)
        assert [Store(tmp_path / "store").hash_file(weights) for _ in range(2)] == [file_digest(weights)] * 2
    assert len(reads) == 2


def test_the_store_may_lie_apart_from_the_history(project, monkeypatch):
    monkeypatch.setenv("RLAIF_STORE", "elsewhere")
    project.run(until="prompts")
    project.move_home("other")
    assert project.run(until="prompts").computed == [0]
    assert Path("elsewhere/RLAIF_FORMAT").exists() and not project.store.exists()
