import os

import pandas as pd
import pytest

from rlaif_core.digests import file_digest
from rlaif_core.errors import InputError
from rlaif_core.preferences import export_preferences
from rlaif_core.reading.pairs import read_preferences
from rlaif_core.reading.sources import version_of
from tests.core.reading.saved import pairs, prompts, save, texts
from tests.core.scripted import read_jsonl

PAIRS = [{"prompt": text, "chosen": "a", "rejected": "b", "weight": 0.5} for text in ("one", "two", "three")]


@pytest.fixture
def exported(tmp_path):
    preferences = read_preferences(save(tmp_path / "in.jsonl", PAIRS)).preferences
    (tmp_path / "out").mkdir()
    export_preferences(preferences, tmp_path / "out/x.jsonl")
    return tmp_path / "out", preferences


def test_a_folder_gives_its_data_files_in_order_and_nothing_else(tmp_path):
    for name in ("README.txt", "LICENSE.txt", ".a.txt", "~$b.xlsx", ".git/c.txt", "dataset_info.json", "notes.md"):
        save(tmp_path / "data" / name, "not a prompt")
    save(tmp_path / "data/more/latest.txt.gz", "c")
    save(tmp_path / "data/b.csv", [{"question": "b"}])
    save(tmp_path / "data/a.jsonl", [{"prompt": "a"}])
    assert texts(tmp_path / "data") == ["a", "b", "c"]
    assert prompts(tmp_path / "data")[2].source == "data/more/latest.txt.gz, line 1"


def test_a_table_about_licences_is_data(tmp_path):
    save(tmp_path / "data/billing.csv", [{"prompt": "a"}])
    save(tmp_path / "data/license_questions.csv", [{"prompt": "b"}])
    assert texts(tmp_path / "data") == ["a", "b"]


def test_an_exports_three_files_count_once_and_keep_their_weights(exported):
    folder, preferences = exported
    assert texts(folder) == ["one", "two", "three"]
    pd.testing.assert_frame_equal(read_preferences(folder).preferences, preferences)


@pytest.mark.parametrize(("name", "message"), [("x.jsonl", "whose rows differ"), ("best.jsonl", "the same pairs")])
def test_a_folder_with_an_export_and_a_filtered_copy_is_refused(exported, name, message):
    folder, _ = exported
    save(folder / name, read_jsonl(folder / "x.jsonl")[:1])
    with pytest.raises(InputError, match=message):
        pairs(folder)


def test_the_parts_of_a_set_of_pairs_are_joined(tmp_path):
    save(tmp_path / "train-0.parquet", PAIRS[:2])
    save(tmp_path / "train-1.parquet", PAIRS[2:])
    assert len(pairs(tmp_path)) == 3


@pytest.mark.parametrize("other", ["test.txt", "data_val.txt", "test/0.txt", "held-out.txt"])
def test_a_folder_of_several_splits_is_refused_unless_the_other_is_held_out(tmp_path, other):
    save(tmp_path / "train.txt", "a")
    heldout = save(tmp_path / other, "b")
    with pytest.raises(InputError, match=f"several splits, such as .*{other}"):
        texts(tmp_path)
    assert texts(tmp_path, heldout=heldout) == ["a"]


@pytest.mark.parametrize(("name", "message"), [("README.md", r"holds no \.jsonl"), ("p.zip", r"p\.zip, which cannot")])
def test_a_folder_without_readable_data_is_refused(tmp_path, name, message):
    save(tmp_path / name, "a")
    with pytest.raises(InputError, match=message):
        texts(tmp_path)


def test_a_folders_version_follows_its_data_files_alone(tmp_path):
    versions = []
    for name, text in [("a.txt", "a"), ("README.md", "r"), ("a.txt", "b"), ("sub/c.txt", "c")]:
        save(tmp_path / name, text)
        versions.append(version_of(tmp_path, file_digest)["hash"])
    assert versions[0] == versions[1]
    assert len(set(versions)) == 3


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.jsonl: No such file or directory\.$"):
        texts(tmp_path / "absent.jsonl")


def test_a_pipe_is_refused_and_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "p.jsonl")
    with pytest.raises(InputError, match="is a pipe"):
        texts(tmp_path / "p.jsonl")


def test_weights_and_switches_are_read_from_a_tables_text(tmp_path):
    text = "prompt;chosen;rejected;weight;chosen_finished\nq;a;b;0,25;FALSE\nq;a;;;\nq;c;d;2;1"
    found = read_preferences(save(tmp_path / "p.csv", text)).preferences
    assert found[["rejected", "weight", "chosen_finished"]].to_numpy().tolist() == [
        ["b", 0.25, False],
        ["", 1, True],
        ["d", 2, True],
    ]
