"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from rlaif_assets.cli.audit import show_audit
from rlaif_assets.cli.console import fail, print_json, reporting, say, side_by_side, stop
from rlaif_assets.cli.summary import finish, show_plan
from rlaif_assets.cli.trace import show_trace
from rlaif_assets.experiment import Experiment
from rlaif_core.errors import InputError, RlaifError

app = typer.Typer(
    help="Improve an open language model from AI feedback, and measure whether it worked.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

File = Annotated[Path, Argument(help="The experiment's YAML file.", show_default=False)]
Base = Annotated[str, Option(help="The policy: a hub name, a model folder or an adapter folder.", show_default=False)]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY.PATH=VALUE", help="Override a setting with a YAML value. Repeatable."),
]
DryRun = Annotated[bool, Option("--dry-run", help="Say what would be computed and reused, and call no model.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object in place of the summary.")]


@app.command()
def init(
    folder: Annotated[Path, Argument(help="The project's folder.", show_default=False)], as_json: Json = False
) -> None:
    """Write a new project, with two experiments that run as they are."""
    with reporting(as_json):
        from rlaif_assets.starter import write_project

        write_project(folder)
    if as_json:
        print_json({"path": str(folder.absolute())})
    else:
        say(
            f"The project is in {folder.absolute()}. In that folder:\n"
            "  rlaif run experiments/smoke.yaml       tries the set-up, in about a minute\n"
            "  rlaif run experiments/quickstart.yaml  improves a small model, in a few\n"
            "  rlaif ui                               shows both in Dagster"
        )


@app.command()
def run(
    file: File,
    until: Annotated[str | None, Option(metavar="ASSET", help="Stop after this asset.")] = None,
    overrides: Overrides = None,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Run an experiment: sample, judge, resolve, train and evaluate."""
    with reporting(as_json):
        experiment = Experiment.from_file(file)
        settings = experiment.load(overrides or ())  # a mistake is reported before the slow imports

        from rlaif_assets.launch import launch
        from rlaif_assets.stages.pipeline import pipeline

        report = launch(experiment, pipeline(settings.rounds, until), overrides or (), dry_run=dry_run)
    finish(report, as_json)


@app.command()
def pairs(
    base: Base,
    prompts: Annotated[Path, Option(help="A file, a folder, or hf:OWNER/NAME.", show_default=False)],
    output: Annotated[
        Path, Option(help="X.jsonl. X.chat.jsonl and X.parquet are written beside it.", show_default=False)
    ],
    judge: Annotated[str | None, Option(help="A model, or FILE.py:Class. By default the policy judges itself.")] = None,
    n_candidates: Annotated[int | None, Option(help="Replies sampled for each prompt.")] = None,
    temperature: Annotated[float | None, Option(help="Sampling temperature.")] = None,
    top_k: Annotated[int | None, Option(help="Sample among this many tokens; 0 is all.")] = None,
    top_p: Annotated[float | None, Option(help="Sample within this much probability.")] = None,
    seed: Annotated[int | None, Option(help="The seed of all sampling.")] = None,
    max_new_tokens: Annotated[int | None, Option(help="The length limit of a reply.")] = None,
    judge_max_tokens: Annotated[int | None, Option(help="The length limit of the judge's output.")] = None,
    bias_threshold: Annotated[float | None, Option(help="The margin that both orders need for full weight.")] = None,
    discard_disagreements: Annotated[
        bool, Option("--discard-disagreements", help="Drop a pair whose two orders disagree.")
    ] = False,
    max_pairs: Annotated[int | None, Option(help="Keep at most this many pairs, the clearest first.")] = None,
    overrides: Overrides = None,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Make preference pairs from all the prompts, without training."""
    values = {
        "seed": seed,
        "prompts": {"path": str(prompts), "heldout": 0},
        "policy": {"model": base},
        "sampling": {
            "n_candidates": n_candidates,
            "temperature": temperature,
            "top_k": top_k,
            "top_p": top_p,
            "max_new_tokens": max_new_tokens,
        },
        "judge": {"model": judge, "max_tokens": judge_max_tokens},
        "pairs": {
            "agreement_margin": bias_threshold,
            "discard_disagreements": discard_disagreements,
            "max_pairs": max_pairs,
        },
    }
    with reporting(as_json):
        from rlaif_assets.standalone import write_pairs

        report = write_pairs(_given(values), output, overrides or (), dry_run=dry_run)
    finish(report, as_json)


@app.command()
def dpo(
    base: Base,
    pairs: Annotated[Path, Option(help="Rows of prompt, chosen and rejected.", show_default=False)],
    output: Annotated[Path, Option(help="The folder for the checkpoint.", show_default=False)],
    overrides: Overrides = None,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Train with DPO on any pair file."""
    with reporting(as_json):
        from rlaif_assets.standalone import train_on_file

        report = train_on_file(base, pairs, output, overrides or (), dry_run=dry_run)
    finish(report, as_json)


@app.command()
def audit(
    file: File,
    pairs: Annotated[Path, Option(help="Labelled rows of prompt, chosen and rejected.", show_default=False)],
    overrides: Overrides = None,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Score the experiment's judge against labelled pairs."""
    with reporting(as_json):
        from rlaif_assets.auditing import audit_judge
        from rlaif_assets.run import opened

        with opened(Experiment.from_file(file), overrides or ()) as run:
            found = audit_judge(run, pairs, dry_run=dry_run)
    if as_json:
        print_json(found)
    elif dry_run:
        show_plan({"audit": found})
    else:
        show_audit(found)
    if "error" in found:
        fail(found["error"], RlaifError.exit_status)


@app.command()
def explain(
    file: File,
    pair_id: Annotated[str, Argument(help="The pair's id, or the start of it.", show_default=False)],
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Trace a pair to its verdicts, candidates and source row, and to the checkpoints trained on it."""
    with reporting(as_json):
        from rlaif_assets.explain import explain
        from rlaif_assets.run import opened

        with opened(Experiment.from_file(file), overrides or ()) as run:
            trace = explain(run, pair_id)
    show_trace(trace, as_json)


@app.command()
def compare(
    file: File,
    prompt: Annotated[str, Argument(help="What to ask both models.", show_default=False)],
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Answer a prompt with the starting model and the checkpoint, side by side."""
    with reporting(as_json):
        from rlaif_assets.compare import answer_with_both
        from rlaif_assets.run import opened

        with opened(Experiment.from_file(file), overrides or ()) as run:
            replies = answer_with_both(run, prompt)
    if as_json:
        print_json({"prompt": prompt} | {side: reply.answer for side, reply in replies.items()})
    else:
        named = {"Starting model": replies["base"], "Checkpoint": replies["tuned"]}
        side_by_side({name + " (cut off)" * (r.finish_reason == "length"): r.answer for name, r in named.items()})


@app.command()
def export(
    file: File,
    output: Annotated[Path, Option(help="The folder for the model.", show_default=False)],
    adapter: Annotated[bool, Option("--adapter", help="Write the LoRA adapter alone, not a merged model.")] = False,
    force: Annotated[bool, Option("--force", help="Export a failed or unevaluated checkpoint too.")] = False,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Write the last round's checkpoint as a stand-alone model, with its card, pairs and report."""
    with reporting(as_json):
        from rlaif_assets.export import export_model
        from rlaif_assets.run import opened

        with opened(Experiment.from_file(file), overrides or ()) as run:
            standing = export_model(run, output, adapter=adapter, force=force)
    if as_json:
        print_json({"path": str(output.absolute()), "evaluation": standing})
    else:
        say("\n".join([*standing, f"The {'adapter' if adapter else 'model'} is in {output.absolute()}"]))


@app.command()
def clean(
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
    served: Annotated[bool, Option("--served", help="Also free unused answers from servers, paid or not.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what would be freed.")] = False,
    as_json: Json = False,
) -> None:
    """Free the space of results that no current experiment needs. Asks first."""
    from rlaif_assets.cli.clean import clean_store

    clean_store(yes=yes, served=served, dry_run=dry_run, as_json=as_json)


@app.command()
def ui(port: Annotated[int, Option(min=1, max=65535, help="The port, on loopback.")] = 3000) -> None:
    """Open the experiments in Dagster's web UI, with the daemon that runs their schedules."""
    with reporting(as_json=False):
        from rlaif_assets.ui import serve

        status = serve(port)
    raise typer.Exit(status)


def _given(values: dict[str, Any]) -> dict[str, Any]:
    """Without the options that were left out, whose defaults the settings hold."""
    return {
        key: _given(value) if isinstance(value, dict) else value for key, value in values.items() if value is not None
    }


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], standalone_mode=False))
    except typer.TyperException as error:
        stop(f"{error.format_message()} See `rlaif --help`.", InputError.exit_status, "--json" in sys.argv)
