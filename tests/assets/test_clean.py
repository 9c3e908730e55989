import io
import shutil
from pathlib import Path

import pytest

from rlaif_assets import cleaning
from rlaif_assets.store.store import Store
from rlaif_core.engines import local_judge
from rlaif_core.errors import RlaifError
from tests.assets.project import contents


def kinds(ended):
    return sorted(name.split("/")[1].split("-")[0] for name in ended.json["unused"])


@pytest.fixture
def outdated(project):
    """The candidates of an earlier seed, which nothing needs any more."""
    old = project.run("seed=1", until="candidates").assets["candidates"]["path"]
    project.run(until="candidates")
    return Path(old)


def test_it_frees_what_earlier_settings_left_and_keeps_all_that_is_current(project):
    project.run("sampling.temperature=1")
    project.run()
    before = contents(project.store)
    ended = project.rlaif("clean", "--yes", "--json")
    gone = before.keys() - contents(project.store).keys()

    results = "candidates dpo_checkpoint raw_verdicts resolved_pairs win_rate_eval"
    assert kinds(ended) == sorted(f"{results} replies replies scores".split())
    assert ended.json["freed"] == sum(len(before[name]) for name in gone) > 0
    assert project.run().computed == [0] * 6
    project.write_prompts(7)
    assert project.run(until="raw_verdicts").computed[1:] == [3, 6]


@pytest.mark.parametrize(("answer", "removed"), [("y\n", True), ("n\n", False), ("\n", False), ("", False)])
def test_it_shows_what_it_would_free_and_asks(project, outdated, monkeypatch, answer, removed):
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    ended = project.rlaif("clean")

    assert outdated.parent.name in ended.out and "Remove it?" in ended.err
    assert outdated.parent.exists() != removed


def test_a_dry_run_removes_nothing(project, outdated):
    assert kinds(project.rlaif("clean", "--dry-run", "--yes", "--json")) == ["candidates"]
    assert outdated.exists()


def test_it_leaves_files_that_it_did_not_write(project, outdated):
    names = ["notes.txt", "rows/mine.sqlite", "results/candidates/mine/x.parquet", f"results/prompts/{'0' * 32}/x"]
    foreign = [outdated.with_name("notes.txt"), *(project.store / name for name in names)]
    for file in foreign:
        file.parent.mkdir(exist_ok=True)
        file.write_text("precious")
    project.rlaif("clean", "--yes")

    assert not outdated.exists()
    assert [file.read_text() for file in foreign] == ["precious"] * 5


def test_it_removes_nothing_while_a_run_is_live(project, outdated):
    store = Store(project.store)
    agreed = cleaning.find_unused(store)
    with store.running("live"):
        assert project.rlaif("clean", "--yes").refused(1, "A run is using the store")
        with pytest.raises(RlaifError, match="A run is using"):
            cleaning.remove(store, agreed)
    assert outdated.exists()


def test_what_came_into_use_while_it_asked_stays(project, outdated):
    store = Store(project.store)
    agreed = cleaning.find_unused(store)
    project.configure(seed=1)
    assert agreed and cleaning.remove(store, agreed) == []


def test_it_removes_nothing_when_it_cannot_read_an_experiment(project, outdated):
    project.configure(sed=1)
    assert project.rlaif("clean", "--yes").refused(2, "support.yaml", "nothing was removed")
    assert outdated.exists()


def test_it_keeps_the_rows_of_an_unfinished_asset(project, monkeypatch):
    project.write_prompts(12)  # a shard holds eight
    real = local_judge.judge_by_classifier
    with monkeypatch.context() as patch:
        patch.setattr(local_judge, "judge_by_classifier", lambda *a: real(*a) if "Question 0" in str(a[2]) else 1 / 0)
        assert project.run().status == 1
    project.rlaif("clean", "--yes")
    assert project.run(until="raw_verdicts").assets["raw_verdicts"]["reused"] == 8 * 6


def test_it_keeps_a_checkpoint_that_another_experiment_starts_from(project):
    checkpoint = Path(project.run(until="dpo_checkpoint").assets["dpo_checkpoint"]["path"])
    project.configure(policy={"model": str(checkpoint)})
    (project.folder / "experiments").mkdir()
    for name in ("prompts.jsonl", "heldout.jsonl", "judge", "support.yaml"):
        shutil.move(name, "experiments")

    assert project.rlaif("clean", "--yes").status == 0
    assert (checkpoint / "adapter_model.safetensors").exists()

    shutil.rmtree("experiments")
    project.rlaif("clean", "--yes")
    assert not contents(project.store / "results") and not contents(project.store / "rows")
