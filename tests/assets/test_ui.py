import socket

from rlaif_assets import ui
from tests.assets.project import save_reward_model


def test_a_folder_without_experiments_is_refused(project):
    assert project.rlaif("ui").refused(2, "holds no experiment", "RLAIF_EXPERIMENTS")


def test_a_taken_port_is_refused(project, monkeypatch):
    monkeypatch.setenv("RLAIF_EXPERIMENTS", str(project.folder))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert project.rlaif("ui", "--port", taken.getsockname()[1]).refused(2, "--port")


def test_the_watch_sees_settings_prompts_and_models_but_not_runs(project):
    state = ui._state(project.folder)
    project.run(until="candidates")
    assert ui._state(project.folder) == state

    for change in (project.configure, lambda: project.write_prompts(7), lambda: save_reward_model("judge", seed=2)):
        change()
        assert state != (state := ui._state(project.folder))
