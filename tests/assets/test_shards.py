import threading

import pytest
from pydantic import TypeAdapter

from rlaif_assets import shards
from rlaif_assets.shards import Stored
from rlaif_assets.store.rows import Rows
from rlaif_core.errors import InputError, RlaifError
from rlaif_core.messages import as_messages
from rlaif_core.protocols import Draw

DRAWS = [Draw(as_messages(f"Prompt {seed // 2}"), seed) for seed in range(12)]
SQUARES = [(draw, draw.seed**2) for draw in DRAWS]


def squares(draws):
    return [(draw, draw.seed**2) for draw in reversed(draws)]


@pytest.fixture
def stored(tmp_path):
    return lambda engine: Stored("Squaring", Rows(tmp_path / "rows.sqlite"), lambda: engine, TypeAdapter(int), 1)


def test_answers_join_their_requests_in_any_order_and_a_prompt_stays_in_one_shard(stored):
    asked = []
    stored(squares)(DRAWS[:7])

    assert stored(lambda draws: asked.append([draw.seed for draw in draws]) or squares(draws))(DRAWS) == SQUARES
    assert asked == [[7], [8, 9], [10, 11]]


def test_scattered_failures_leave_only_their_own_shards(stored):
    def flaky(draws):
        if draws[0].seed % 4 == 0:
            raise RlaifError("The call timed out.")
        return squares(draws)

    with pytest.raises(RlaifError, match=r"timed out\. 6 of 12"):
        stored(flaky)(DRAWS)
    again = stored(squares)

    assert again(DRAWS) == SQUARES
    assert {draw.seed for draw in again.computed} == {0, 1, 4, 5, 8, 9}


@pytest.mark.parametrize(("error", "calls", "status"), [(RlaifError, 3, 1), (InputError, 1, 2)])
def test_an_engine_that_always_fails_is_given_up(stored, error, calls, status):
    asked = []

    def broken(draws):
        asked.append(draws)
        raise error("No.")

    with pytest.raises(RlaifError) as raised:
        stored(broken)(DRAWS)
    assert (len(asked), raised.value.exit_status) == (calls, status)


def test_a_slow_shard_is_committed_while_it_runs(stored, monkeypatch):
    assert shards.COMMIT_SECONDS <= 30
    monkeypatch.setattr(shards, "COMMIT_SECONDS", 0.01)
    committed, put = threading.Event(), Rows.put
    monkeypatch.setattr(Rows, "put", lambda *arguments: (put(*arguments), committed.set()))

    def slow(draws):
        yield SQUARES[0]
        assert committed.wait(60)
        assert stored(None)(DRAWS[:1]) == SQUARES[:1]
        yield SQUARES[1]

    assert stored(slow)(DRAWS[:2]) == SQUARES[:2]
