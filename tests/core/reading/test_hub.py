from pathlib import Path

import pytest
from huggingface_hub import constants

from rlaif_core.errors import InputError
from rlaif_core.reading import limits
from rlaif_core.reading.sources import version_of
from tests.core.reading.mock_hub import NAME, serving
from tests.core.reading.saved import pairs, texts

PLAIN = {"README.md": "# Support", "en/train.csv": "prompt\nNA", "en/test.txt": "b", "fr/train.txt": "c"}
CARD = """---
configs:
- config_name: main
  data_files:
  - {split: train_prefs, path: data/a-*}
  - {split: test_prefs, path: [data/b-*]}
- {config_name: extra, data_dir: more}
- {config_name: top, data_files: "*.txt"}
---
"""
CARDED = {"README.md": CARD, "data/a-0.txt": "a", "data/a-1.txt": "b", "data/b-0.txt": "c", "more/x.txt": "d"}
CARDED |= {"top.txt": "e"}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with serving(tmp_path / "cache", monkeypatch) as hub:
        yield hub


@pytest.mark.parametrize(
    ("files", "name", "expected"),
    [
        (PLAIN, f"hf:{NAME}", ["NA", "c"]),
        (PLAIN, f"hf://datasets/{NAME}@main:test", ["b"]),
        (PLAIN, f"hf:{NAME}/fr", ["c"]),
        (PLAIN, f"hf:{NAME}/en/test.txt", ["b"]),
        ({"test.txt": "a"}, f"hf:{NAME}", ["a"]),
        (CARDED, f"hf:{NAME}/main:train_prefs", ["a", "b"]),
        (CARDED, f"hf:{NAME}/main:test_prefs", ["c"]),
        (CARDED, f"hf:{NAME}/extra", ["d"]),
        (CARDED, f"hf:{NAME}/top", ["e"]),
    ],
)
def test_a_data_set_gives_the_subset_and_split_that_its_name_asks_for(hub, files, name, expected):
    hub.publish(files)
    assert texts(Path(name)) == expected


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (NAME, "has the subsets main, extra, top"),
        (f"{NAME}/main", "no split 'train'. End the name with one of :train_prefs, :test_prefs"),
        (f"{NAME}/mian", "no subset or folder 'mian'"),
        (f"{NAME}@absent", "did not provide .*RevisionNotFound"),
        ("acme/absent", "did not provide .*RepositoryNotFound"),
        ("support", "not of the form hf:OWNER/NAME"),
    ],
)
def test_a_name_that_leaves_a_doubt_is_refused(hub, name, message):
    hub.publish(CARDED)
    with pytest.raises(InputError, match=message):
        texts(Path(f"hf:{name}"))


def test_pairs_come_from_a_data_set_too(hub):
    hub.publish({"train.csv": "prompt,chosen,rejected\nq,a,b"})
    assert [row[1:] for row in pairs(Path(f"hf:{NAME}"))] == [["a", "b"]]


def test_the_version_is_the_commit_and_costs_one_request(hub):
    old, new = hub.publish({"p.txt": "old"}), hub.publish({"p.txt": "new"})
    assert version_of(Path(f"hf:{NAME}"), None)["revision"] == new
    assert len(hub.requests) == 1
    assert (texts(Path(f"hf:{NAME}@{old}")), texts(Path(f"hf:{NAME}"))) == (["old"], ["new"])


@pytest.mark.parametrize("card", [{}, {"README.md": "# Support"}])
def test_offline_the_cache_serves_what_it_holds_and_no_more(hub, monkeypatch, card):
    hub.publish({"train.txt": "a", "test.txt": "b"} | card)
    texts(Path(f"hf:{NAME}"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert texts(Path(f"hf:{NAME}")) == ["a"]
    with pytest.raises(InputError, match="did not provide"):
        texts(Path(f"hf:{NAME}:test"))


def test_a_split_over_the_size_limit_is_not_downloaded(hub, monkeypatch):
    hub.publish({"train.txt": "abc"})
    monkeypatch.setattr(limits, "BYTES", 2)
    with pytest.raises(InputError, match="over the limit"):
        texts(Path(f"hf:{NAME}"))
    assert not [path for path in hub.requests if "train.txt" in path]


def test_a_missing_path_never_reaches_the_hub(hub, tmp_path, monkeypatch):
    hub.publish(PLAIN)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=f"No such file.* is named hf:{NAME}"):
        texts(Path(NAME))
    assert not hub.requests
