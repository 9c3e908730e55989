import json

import pytest

from rlaif_core.cost import Cost, sampling_cost
from rlaif_core.errors import RlaifError
from rlaif_core.messages import Message, as_messages
from rlaif_core.protocols import Completion, Draw
from rlaif_core.served.sampler import sample_on
from rlaif_core.served.server import Server
from rlaif_core.settings import PolicySettings, SamplingSettings
from tests.core.served.loopback import asked, at, fails, says

DRAW = Draw(as_messages("hi"), 7)


def sample(mock, draws=(DRAW,)):
    server = Server(at(mock.url, PolicySettings(model="base")))
    return dict(sample_on(server, SamplingSettings(), draws)), server


def test_each_draw_is_one_call_with_its_seed_and_the_experiments_settings(serve):
    mock = serve(lambda body: says(f"{asked(body)} {body['seed']}"))
    draws = [Draw(as_messages(prompt), seed) for prompt in "ba" for seed in range(3)]
    completions, _ = sample(mock, draws)
    assert [completions[draw].text for draw in draws] == ["b 0", "b 1", "b 2", "a 0", "a 1", "a 2"]
    expected = {"temperature": 0.8, "top_k": 50, "top_p": 0.95, "min_p": 0, "repetition_penalty": 1, "max_tokens": 256}
    assert all(body.items() >= expected.items() and "n" not in body for body in mock.bodies)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (says(" Hi", "length"), Completion(" Hi", "Hi", "length", 3)),
        (says("Hi", reasoning="so"), Completion("<think>\nso\n</think>\n\nHi", "Hi", "stop", 3)),
        (says(None, "length", reasoning_content="so"), Completion("<think>\nso", "", "length", 3)),
        (says("Hi", "content_filter"), Completion("Hi", "Hi", "refused", 3)),
        (fails(400, "This model's maximum context length is 8 tokens"), Completion("", "", "prompt_too_long", 0)),
        ((200, {"choices": [{"message": {"content": "Hi"}}], "usage": None}, {}), Completion("Hi", "Hi", "stop", 0)),
    ],
)
def test_a_reply_records_why_it_ended(serve, reply, expected):
    assert sample(serve(lambda body: reply))[0] == {DRAW: expected}


def test_a_refused_seed_is_recorded_and_a_refused_temperature_is_an_error(serve):
    _, server = sample(serve(lambda body: fails(422, "unknown field seed") if "seed" in body else says("Hi")))
    assert server.dialect.refused == {"seed"}
    with pytest.raises(RlaifError, match=r"'temperature'.*extra_body"):
        sample(serve(lambda body: fails(400, "Unsupported value: 'temperature'")))


def test_a_refused_system_message_joins_the_first_turn(serve):
    mock = serve(lambda body: fails(500, "System role not supported") if body["messages"][1:] else says(asked(body)))
    draw = Draw((Message("system", "Be brief"), Message("user", "hi")), 0)
    assert sample(mock, [draw])[0][draw].text == "Be brief\n\nhi"


def test_the_estimate_allows_each_reply_its_limit():
    assert sampling_cost(SamplingSettings(max_new_tokens=9), [DRAW, DRAW]) == Cost(2, 62, 18)


def test_a_passing_fault_that_echoes_the_request_drops_no_field(serve):
    mock = serve(lambda body: says("Hi") if mock.bodies[1:] else fails(500, f"Crashed on {json.dumps(body)}"))
    _, server = sample(mock)
    assert mock.bodies[0] == mock.bodies[1] and not server.dialect.refused
