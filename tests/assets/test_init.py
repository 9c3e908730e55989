import tomllib
from pathlib import Path

import pytest

from rlaif_assets.experiment import Experiment
from rlaif_assets.starter import FILES
from tests.assets.project import contents


@pytest.mark.parametrize("name", ["quickstart", "smoke"])
def test_a_new_project_holds_all_that_its_experiments_read(project, name):
    assert project.rlaif("init", "deep/new", "--json").json == {"path": str(project.folder / "deep/new")}
    prompts = Experiment.from_file(Path(f"deep/new/experiments/{name}.yaml")).load().prompts
    assert all(path.is_file() and project.folder in path.parents for path in (prompts.path, prompts.heldout))


@pytest.mark.parametrize("name", ["new/experiments/smoke.yaml", "new/experiments", "new"])
def test_nothing_is_replaced_or_half_written(project, name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("mine")
    before = contents(project.folder)
    assert project.rlaif("init", "new").refused(2, name) and contents(project.folder) == before


def test_the_wheel_carries_every_file():
    build = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    assert build["targets"]["wheel"]["force-include"] == {name: f"rlaif_assets/starter_files/{name}" for name in FILES}
