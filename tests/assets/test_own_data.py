"""The commands on folders, spreadsheets and data sets."""

from pathlib import Path

import pytest

from tests.assets.project import contents
from tests.core.reading.mock_hub import NAME, serving
from tests.core.reading.saved import encode, save

PAIRS = [{"prompt": f"Pair {number}?", "chosen": "Yes", "rejected": "No"} for number in range(3)]
MAKE_PAIRS = ["pairs", "--base=policy", "--judge=judge", "--set=judge.mode=classifier", "--max-new-tokens=4", "--json"]


def prompts(project, *overrides):
    found = project.run(*overrides, until="prompts").assets["prompts"]
    return found["computed"], found["train"], found["heldout"]


def test_a_folder_is_read_again_only_when_one_of_its_files_changes(project):
    save(Path("data/a.xlsx"), [{"Question": "a"}])
    save(Path("data/more/b.txt"), "b")
    assert [prompts(project, "prompts.path=data") for _ in range(2)] == [(5, 2, 3), (0, 2, 3)]
    save(Path("data/more/b.txt"), "b\nc")
    assert prompts(project, "prompts.path=data") == (6, 3, 3)


def test_a_data_set_serves_wherever_a_file_does_and_a_new_commit_is_noticed(project, monkeypatch):
    files = {"train.txt": "a\nPair 0?", "test.txt": "c", "val.csv": encode(PAIRS, "val.csv")}
    labelled = f"hf:{NAME}:validation"
    named = [f"prompts.path=hf:{NAME}", f"prompts.heldout=hf:{NAME}:test", f"eval.labelled_pairs={labelled}"]
    with serving(project.folder / "cache", monkeypatch) as hub:
        hub.publish(files)
        assert [prompts(project, *named) for _ in range(2)] == [(2, 1, 1), (0, 1, 1)]
        hub.publish(files | {"train.txt": "a\nb"})
        assert prompts(project, *named) == (3, 2, 1)
        assert project.rlaif(*MAKE_PAIRS, f"--prompts=hf://datasets/{NAME}", "--output=x.jsonl").computed[1] == 8
        assert project.rlaif("audit", project.file, f"--pairs={labelled}", "--json").json["pairs"] == 3
        trained = project.rlaif("dpo", "--base=policy", f"--pairs={labelled}", "--output=tuned", "--json")
        assert trained.assets["dpo_checkpoint"]["pairs"] == 3


def test_a_link_is_read_by_its_own_name(project):
    Path("linked.txt").symlink_to(save(project.folder / "blob", "a"))
    assert prompts(project, "prompts.path=linked.txt")[1] == 1


def test_a_folder_that_holds_the_store_is_refused(project):
    assert project.run("prompts.path=.").refused(2, "prompts.path", "holds the store")


@pytest.mark.parametrize(
    "command",
    [
        [*MAKE_PAIRS, "--prompts=data", "--output=data/p.jsonl"],
        [*MAKE_PAIRS, "--prompts=data", "--output=data/new/x.jsonl"],
        ["dpo", "--base=policy", "--pairs=data", "--output=data/tuned"],
    ],
)
def test_no_command_writes_into_a_folder_that_it_reads(project, command):
    save(Path("data/p.jsonl"), PAIRS)
    before = contents(Path("data"))
    assert project.rlaif(*command).refused(2, "is an input")
    assert contents(Path("data")) == before


def test_a_checkpoint_may_go_below_its_base_model(project):
    save(Path("p.csv"), PAIRS)
    assert project.rlaif("dpo", "--base=policy", "--pairs=p.csv", "--output=policy/tuned").status == 0
