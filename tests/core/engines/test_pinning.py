import json
import shutil

import pytest
from huggingface_hub.errors import EntryNotFoundError

from rlaif_core.engines import pinning
from rlaif_core.engines.pinning import pin
from rlaif_core.errors import InputError

LLAMA = {"architectures": ["LlamaForCausalLM"]}


def write(folder, file="config.json", **config):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / file).write_text(json.dumps(config))
    return str(folder)


def adapter(folder, base, **config):
    return write(folder, "adapter_config.json", base_model_name_or_path=base, **config)


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    """A hub on disk, laid out like its cache. Maps a name and a revision to a commit."""
    commits = {}

    def download(name, file, revision):
        if (name, revision) not in commits:
            raise OSError("no such repository")
        if not (path := tmp_path / commits[name, revision] / file).exists():
            raise EntryNotFoundError(file)
        return str(path)

    monkeypatch.setattr(pinning, "hf_hub_download", download)
    return commits


@pytest.mark.parametrize(
    "file", ["model.safetensors", "tokenizer.json", "chat_template.jinja", "generation_config.json", "config.json"]
)
def test_a_change_to_any_of_a_models_files_changes_its_identity(tiny_policy, tmp_path, file):
    folder = shutil.copytree(tiny_policy, tmp_path / "copy")
    (folder / file).write_bytes((folder / file).read_bytes() + b" ")
    assert pin(str(folder)).identity != pin(str(tiny_policy)).identity


def test_a_folders_place_and_its_notes_do_not(tiny_policy, tmp_path):
    folder = shutil.copytree(tiny_policy, tmp_path / "copy")
    (folder / "README.md").write_text("Notes")
    assert pin(str(folder)).identity == pin(str(tiny_policy)).identity


def test_a_hub_name_is_pinned_to_the_commit_that_it_means_now(hub, tmp_path):
    for commit in ("c1", "c2"):
        write(tmp_path / commit, **LLAMA)
    hub |= {("org/model", None): "c1", ("org/model", "v1"): "c1"}
    before = pin("org/model")
    hub["org/model", None] = "c2"
    assert (before.hub_revision, pin("org/model").hub_revision) == ("c1", "c2")
    assert pin("org/model").identity != before.identity == pin("org/model", "v1").identity


def test_an_adapters_identity_follows_its_base(tmp_path):
    base = write(tmp_path / "base", **LLAMA)
    before = pin(adapter(tmp_path / "adapter", base))
    assert (before.base, before.architecture) == (pin(base), "LlamaForCausalLM")
    write(tmp_path / "base", vocab_size=9, **LLAMA)
    assert pin(before.name).identity != before.identity


@pytest.mark.parametrize("on_hub", [False, True])
def test_an_adapter_is_known_beside_a_copy_of_its_bases_configuration(hub, tmp_path, on_hub):
    write(tmp_path / "c1", **LLAMA)
    write(tmp_path / "c2", **LLAMA)
    folder = adapter(tmp_path / "c2", "org/base", revision="v1")
    hub |= {("org/base", "v1"): "c1", ("org/adapter", None): "c2"}
    base = pin("org/adapter" if on_hub else folder).base
    assert (base.name, base.hub_revision) == ("org/base", "c1")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda folder: str(folder / "nowhere"), "Cannot find the model .*nowhere.*not a folder"),
        (str, "holds no model"),
        (lambda folder: adapter(folder, None), "names no base model"),
        (lambda folder: adapter(folder, "org/gone"), "needs its base model. Cannot find the model 'org/gone'"),
        (lambda folder: adapter(folder, str(folder)), "sits on another adapter"),
        (lambda folder: adapter(folder, write(folder / "base", **LLAMA), num_virtual_tokens=4), "learned prompt"),
        (lambda folder: adapter(folder, write(folder / "base", **LLAMA), task_type="SEQ_CLS"), "adds a classifier"),
    ],
)
def test_a_model_that_cannot_be_used_gets_a_message(tmp_path, make, message):
    with pytest.raises(InputError, match=message):
        pin(make(tmp_path))


def test_a_damaged_configuration_is_named(tmp_path):
    (tmp_path / "config.json").write_text("{")
    with pytest.raises(InputError, match=r"config\.json is not a valid model configuration"):
        pin(str(tmp_path))
