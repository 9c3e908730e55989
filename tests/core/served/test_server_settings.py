import pytest

from rlaif_core.errors import InputError
from rlaif_core.settings import Settings
from tests.core.served.loopback import at

POLICY_URL, JUDGE_URL = "http://127.0.0.1:1/v1", "http://127.0.0.1:2/v1"


def parse(**judge):
    policy = {"model": "base", "api_key_env": "POLICY_KEY", "served_name": "b"}
    return Settings.parse({"prompts": {"path": "p.jsonl"}, "policy": policy, "judge": judge})


@pytest.mark.parametrize(
    ("values", "endpoint", "expected"),
    [
        ({"mode": None, "endpoint": None}, None, (POLICY_URL, "POLICY_KEY", "b", "json")),
        ({"mode": "logprob"}, None, (POLICY_URL, "POLICY_KEY", "b", "logprob")),
        ({}, JUDGE_URL, (JUDGE_URL, None, None, "json")),
        ({"model": "local"}, None, (None, None, None, "logprob")),
    ],
)
def test_the_policys_key_follows_only_its_endpoint(values, endpoint, expected):
    settings = parse(**values)
    served = {"policy": at(POLICY_URL, settings.policy), "judge": at(endpoint, settings.judge)}
    judge = settings.model_copy(update=served).training_judge
    assert (judge.endpoint, judge.api_key_env, judge.served_name, judge.mode) == expected


@pytest.mark.parametrize("url", ["127.0.0.1:8000", "http://me:marker@127.0.0.1/v1", "http://127.0.0.1/v1?key=marker"])
def test_an_endpoint_is_a_plain_base_url(url):
    with pytest.raises(InputError, match=r"judge\.endpoint: must be a base URL") as raised:
        parse(endpoint=url)
    assert "marker" not in str(raised.value)


def test_an_impossible_port_is_refused():
    with pytest.raises(InputError, match=r"judge\.endpoint: Port out of range"):
        parse(endpoint="http://127.0.0.1:80000/v1")
