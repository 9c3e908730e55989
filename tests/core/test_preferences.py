import json

import pandas as pd
import pytest

from rlaif_core.errors import InputError
from rlaif_core.preferences import export_preferences, weight_figures
from rlaif_core.reading.pairs import read_preferences
from rlaif_core.verdicts import Verdict
from tests.core.scripted import Judged, completion, prefers_stars, read_jsonl, turns, write_jsonl

TRAIN = {"one": ["no", "oui, café**"], "two": ["swayed", "firm"], "three": [completion("cut*", "length"), "whole"]}
PAIR = {"prompt": "q", "chosen": "a", "rejected": "b"}


def decide(a, b):
    return Verdict("A", len(a) / 10) if "swayed" in (a, b) else prefers_stars(a, b)


def export(path, train=TRAIN, **settings):
    preferences = Judged(train, decide, heldout={"four": ["*", "x"]}, **settings).preferences
    export_preferences(preferences, path)
    return preferences


def read(folder, *rows):
    return read_preferences(write_jsonl(folder / "mine.jsonl", rows))


def test_rlaif_generated_pairs_match_existing_dpo_pair_schema_exactly(tmp_path):
    export(tmp_path / "x.jsonl")
    assert read_jsonl(tmp_path / "x.jsonl") == [
        {"prompt": "one", "chosen": "oui, café**", "rejected": "no"},
        {"prompt": "two", "chosen": "swayed", "rejected": "firm"},
        {"prompt": "three", "chosen": "cut*", "rejected": "whole"},
    ]


def test_the_three_files_hold_the_same_rows(tmp_path):
    export(tmp_path / "x.jsonl")
    plain, table = read_jsonl(tmp_path / "x.jsonl"), pd.read_parquet(tmp_path / "x.parquet")
    assert read_jsonl(tmp_path / "x.chat.jsonl") == [
        {"prompt": turns(user=prompt), "chosen": turns(assistant=chosen), "rejected": turns(assistant=rejected)}
        for prompt, chosen, rejected in map(dict.values, plain)
    ]
    assert table[list(PAIR)].to_dict("records") == plain
    assert table["weight"].tolist() == [1, 0.25, 1]
    assert table["provenance"].tolist() == ["rlaif_judge"] * 3
    assert table["chosen_finished"].tolist() == [True, True, False]
    assert table["pair_id"].nunique() == 3


def test_one_prompt_of_several_messages_turns_every_row_into_messages(tmp_path):
    mixed = read(tmp_path, PAIR, PAIR | {"prompt": turns(system="s", user="q")}).preferences
    mixed.to_parquet(tmp_path / "stored.parquet")
    export_preferences(pd.read_parquet(tmp_path / "stored.parquet"), tmp_path / "x.jsonl")
    rows = read_jsonl(tmp_path / "x.jsonl")
    assert rows == read_jsonl(tmp_path / "x.chat.jsonl")
    assert [row["prompt"] for row in rows] == [turns(user="q"), turns(system="s", user="q")]


def test_the_disagreements_share_of_all_weight_is_reported():
    assert weight_figures(Judged(TRAIN, decide).preferences) == {"down_weighted": 1, "disagreement_weight_share": 1 / 9}


@pytest.mark.parametrize("system", [None, "Be kind."])
@pytest.mark.parametrize("name", ["x.jsonl", "x.chat.jsonl", "x.parquet"])
def test_each_exported_file_reads_back_as_the_same_table(tmp_path, name, system):
    preferences = export(tmp_path / "x.jsonl", TRAIN | {"twins": ["same*", "same*", "other"]}, system=system)
    found = read_preferences(tmp_path / name)
    pd.testing.assert_frame_equal(found.preferences, preferences)
    assert found.unmatched == 0


@pytest.mark.parametrize("name", ["x.jsonl", "filtered.jsonl"])
def test_a_filtered_file_gets_its_weights_back_and_other_rows_are_counted(tmp_path, name):
    export(tmp_path / "x.jsonl")
    first, second, _ = read_jsonl(tmp_path / "x.jsonl")
    found = read_preferences(write_jsonl(tmp_path / name, [second, PAIR, first, second | {"chosen": "edited"}]))
    assert found.preferences["weight"].tolist() == [0.25, 1, 1, 1]
    assert (found.exports, found.unmatched) == ([tmp_path / "x.parquet"], 2)


def test_a_rows_own_weight_wins_over_the_exported_one(tmp_path):
    export(tmp_path / "x.jsonl")
    assert read(tmp_path, read_jsonl(tmp_path / "x.jsonl")[1] | {"weight": 2}).preferences["weight"].item() == 2


def test_rows_joined_from_two_exports_get_the_weights_of_each(tmp_path):
    export(tmp_path / "x.jsonl")
    export(tmp_path / "y.jsonl", {"five": ["*", "x"]}, agreement_margin=0.5)
    found = read(tmp_path, *read_jsonl(tmp_path / "x.jsonl"), *read_jsonl(tmp_path / "y.jsonl"))
    assert (found.preferences["weight"].tolist(), len(found.exports)) == ([1, 0.25, 1, 0.25], 2)


def test_between_exports_that_weigh_a_pair_differently_there_is_no_guess(tmp_path):
    export(tmp_path / "x.jsonl")
    export(tmp_path / "y.jsonl", agreement_margin=0.9, discard_disagreements=True)
    in_both, only_in_x, _ = read_jsonl(tmp_path / "x.jsonl")
    assert read_preferences(tmp_path / "y.chat.jsonl").preferences["weight"].tolist() == [0.5, 0.25]
    assert read(tmp_path, in_both, only_in_x).preferences["weight"].tolist() == [1, 0.25]
    with pytest.raises(InputError, match=r"x\.parquet and y\.parquet give a pair of mine\.jsonl different weights"):
        read(tmp_path, in_both)


def test_other_parquet_files_in_the_folder_are_ignored(tmp_path):
    pd.DataFrame([PAIR | {"weight": 0.5}]).to_parquet(tmp_path / "mine.parquet")
    (tmp_path / "broken.parquet").write_text("no table")
    found = read(tmp_path, PAIR)
    assert (found.preferences["weight"].item(), found.exports, found.unmatched) == (1, [], 1)


@pytest.mark.parametrize(
    ("prompt", "lead", "whole"),
    [
        ("q", turns(user="q"), turns(user="q")),
        ("q", turns(system="s", user="q"), turns(system="s", user="q")),
        (turns(system="s", user="q"), turns(user="q"), turns(system="s", user="q")),
        (turns(system="s"), turns(user="q"), turns(system="s", user="q")),
        ("q", turns(assistant="r", user="t"), turns(user="q") + turns(assistant="r", user="t")),
    ],
)
def test_replies_may_repeat_the_prompt_or_go_on_from_it(tmp_path, prompt, lead, whole):
    row = {"prompt": prompt, "chosen": lead + turns(assistant="a"), "rejected": lead + turns(assistant="b")}
    assert read(tmp_path, row).preferences[list(PAIR)].to_numpy().tolist() == [[whole, "a", "b"]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"chosen": None}, "chosen is missing"),
        ({"prompt": " "}, "the prompt is empty"),
        ({"chosen": 4}, "expected text"),
        ({"chosen": turns(user="a")}, "must each end with the assistant's reply"),
        ({"chosen": turns(user="q", assistant="a")}, "differ before their last message"),
        ({side: turns(user="z", assistant=side) for side in ("chosen", "rejected")}, "open with another prompt"),
        *(({"weight": weight}, "weight must be a number") for weight in (-1, "n/a", float("nan"), 10**400)),
        ({"weight": "1,000"}, "could mark decimals or thousands"),
        ({"chosen_finished": "maybe"}, "chosen_finished must be true or false"),
    ],
)
def test_an_unusable_pair_is_refused_with_its_line(tmp_path, change, message):
    with pytest.raises(InputError, match=f"line 2: .*{message}"):
        read(tmp_path, PAIR, PAIR | change)


def test_a_file_of_other_columns_is_refused(tmp_path):
    with pytest.raises(InputError, match="needs the columns chosen and rejected"):
        read(tmp_path, {"prompt": "q", "good": "a", "bad": "b"})


def test_an_export_of_no_pairs_is_three_empty_files(tmp_path):
    export(tmp_path / "x.jsonl", {"tied": ["a", "b"]})
    assert read_jsonl(tmp_path / "x.jsonl") == read_jsonl(tmp_path / "x.chat.jsonl") == []
    assert pd.read_parquet(tmp_path / "x.parquet").empty


def test_an_export_is_readable_in_any_script_and_keeps_a_row_on_one_line(tmp_path):
    (tmp_path / "in.jsonl").write_text(json.dumps({"prompt": "日本", "chosen": "é\u2028b", "rejected": "c"}))
    export_preferences(read_preferences(tmp_path / "in.jsonl").preferences, tmp_path / "out.jsonl")
    (line,) = (tmp_path / "out.jsonl").read_text(encoding="utf-8").splitlines()
    assert "日本" in line and json.loads(line)["chosen"] == "é\u2028b"
