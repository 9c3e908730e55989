import pytest

from rlaif_core.served import server
from tests.core.served.loopback import Loopback


@pytest.fixture
def serve(monkeypatch):
    """Starts a server that follows a script. Waits between retries are short."""
    monkeypatch.setattr(server, "FIRST_WAIT_SECONDS", 0.001)
    started = []

    def start(script):
        started.append(Loopback(script))
        return started[-1]

    yield start
    for mock in started:
        mock.close()
