import pytest

from rlaif_core.engines import attention


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """So that short texts span several blocks of the tree's attention."""
    monkeypatch.setattr(attention, "BLOCK", 5)
