import shutil
import signal

import pytest
from huggingface_hub import constants

from tests.assets.project import Project, save_reward_model


@pytest.fixture(scope="session")
def tiny_reward_model(tmp_path_factory):
    return save_reward_model(tmp_path_factory.mktemp("tiny_reward_model"), seed=1)


@pytest.fixture
def project(tmp_path, tiny_policy, tiny_reward_model, capsys, monkeypatch):
    shutil.copytree(tiny_policy, tmp_path / "policy")
    shutil.copytree(tiny_reward_model, tmp_path / "judge")
    monkeypatch.chdir(tmp_path)
    for name in ("RLAIF_STORE", "RLAIF_EXPERIMENTS", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("TRANSFORMERS_VERBOSITY", "error")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    handler = signal.getsignal(signal.SIGTERM)
    yield Project(tmp_path, capsys, monkeypatch)
    signal.signal(signal.SIGTERM, handler)
