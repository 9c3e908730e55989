"""Each page's examples, in order, in a new project. Tiny models stand in for the named ones."""

import re
import shlex
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
import yaml

from rlaif_assets.experiment import Experiment
from rlaif_core.settings import Section, ServerSettings, Settings
from tests import tiny
from tests.assets.project import write_lines

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
TESTED_ELSEWHERE = ("rlaif ui", "compute.ray")  # .ci/wheel and test_ray.py


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    """A hidden unit that is always on makes it likely enough to answer with a label."""
    model = tiny.causal_model()
    with torch.no_grad():
        model.model.embed_tokens.weight[:, 0] = 3
        model.lm_head.weight[[tiny.VOCABULARY.index(label) for label in ("Yes", "No", "A", "B")], 0] = 1
    folder = tiny.save(tmp_path_factory.mktemp("stand_in"), model)
    return lambda text: re.sub(r"HuggingFaceTB/[\w.-]+|google/flan-t5-base", str(folder), text)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_the_examples_run(page, project, stand_in, monkeypatch):
    def start_in(folder):
        monkeypatch.chdir(folder)
        for file in Path("experiments").glob("*.yaml"):
            file.write_text(stand_in(file.read_text()))
        Path("experiments/mine.yaml").write_text(Path("experiments/smoke.yaml").read_text())
        prompts = [f"Where is order {number}?" for number in range(12)]
        pd.DataFrame({"prompt": prompts}).to_excel("experiments/prompts.xlsx", index=False)
        write_lines(
            Path("labelled.jsonl"), ({"prompt": text, "chosen": "Sorry.", "rejected": "No."} for text in prompts)
        )

    project.rlaif("init", "start")
    start_in("start")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "experiments", raising=False)
    for language, text in BLOCK.findall(stand_in(page.read_text())):
        if named := re.match(r"# (experiments/\S+)\n", text):
            Path(named[1]).write_text(text)
        elif language == "python":
            exec(text, {})
        elif language == "yaml":
            values = yaml.safe_load(text)
            overrides = values.pop("resources", {"rlaif": {"config": {"set": []}}})["rlaif"]["config"]["set"]
            required = {"prompts": {"path": "prompts.jsonl"}, "policy": {"model": "any"}}
            assert (
                Experiment("example", values=required | values).load(overrides)
                != Experiment("least", values=required).load()
            )
        else:
            for line in text.splitlines():
                command, *arguments = shlex.split(line.partition(" > ")[0], comments=True)
                if command == "cd":
                    start_in(*arguments)
                elif command == "rlaif" and not any(words in line for words in TESTED_ELSEWHERE):
                    ended = project.rlaif(*arguments)
                    assert ended.status == 0, f"{line}\n{ended.err}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_every_setting_is_documented():
    keys = set(ServerSettings.model_fields)
    for name, field in Settings.model_fields.items():
        if isinstance(section := field.annotation, type) and issubclass(section, Section):
            keys |= {f"{name}.{key}" for key in section.model_fields.keys() - ServerSettings.model_fields.keys()}
        else:
            keys.add(name)
    rows = re.findall(r"^\| (`[a-z].*?) \|", (ROOT / "docs/settings.md").read_text(), re.MULTILINE)

    assert set(re.findall(r"`(.*?)`", " ".join(rows))) == keys


@pytest.mark.parametrize("file", sorted(ROOT.glob("examples/*.yaml")), ids=lambda file: file.name)
def test_the_example_experiments_load(file):
    assert all(source.is_file() for source in Experiment.from_file(file).load().data.values())
