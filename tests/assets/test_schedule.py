import dagster as dg
import pytest

from rlaif_assets import build_definitions
from rlaif_assets.experiment import Experiment
from rlaif_assets.schedule import build_schedule
from rlaif_core.engines.language_model import LanguageModel
from rlaif_core.errors import RlaifError
from tests.assets.project import UNREADABLE_JUDGE

NIGHTLY = "0 3 * * *"


def tick(project):
    """The reason to skip, or "run"."""
    schedule = build_schedule(Experiment.from_file(project.file), NIGHTLY, project.store)
    with project.instance() as instance:
        decision = schedule.evaluate_tick(dg.build_schedule_context(instance))
    return "run" if decision.run_requests else decision.skip_message


def test_a_cron_line_gives_a_stopped_schedule_of_the_experiments_job(project):
    project.configure(schedule=NIGHTLY)
    definitions = build_definitions(project.file)
    dg.Definitions.validate_loadable(definitions)
    (schedule,) = definitions.schedules

    assert (schedule.cron_schedule, schedule.job_name) == (NIGHTLY, "support_job")
    assert schedule.default_status == dg.DefaultScheduleStatus.STOPPED


def test_it_runs_then_skips_then_runs_when_the_prompts_grow(project):
    assert tick(project) == "run"
    project.run()
    assert "No setting, prompt file or model has changed" in tick(project)
    project.write_prompts(7)
    assert tick(project) == "run"


def test_a_partial_run_neither_finishes_the_work_nor_undoes_it(project):
    project.run(until="dpo_checkpoint")
    assert tick(project) == "run"
    project.run()
    project.run(until="candidates")
    assert "has changed" in tick(project)


def test_it_restores_the_files_settings_after_a_run_with_an_override(project):
    project.run()
    project.run("train.beta=0.5")
    assert tick(project) == "run"


@pytest.mark.parametrize("until", [None, "raw_verdicts"])
def test_it_repeats_a_failed_check_only_on_other_inputs(project, until):
    project.configure(judge=UNREADABLE_JUDGE)
    project.run(until=until)
    assert "failed its check verdicts_readable" in tick(project)
    project.write_prompts(7)
    assert tick(project) == "run"


def test_it_waits_for_a_live_run_and_retries_one_that_broke(project, monkeypatch):
    meanwhile = []

    def sample(*arguments, **options):
        meanwhile.append(tick(project))
        raise RlaifError("The device is gone.")

    monkeypatch.setattr(LanguageModel, "sample", sample)
    assert project.run().status == 1
    assert "still working" in meanwhile[0]
    assert tick(project) == "run"
