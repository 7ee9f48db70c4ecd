"""The command line. Each command imports what it needs, so that `--help` answers at once."""

import json
import shlex
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..core.errors import DemitasseError

if TYPE_CHECKING:
    from .planning.plan import Plan
    from .result import Result

app = typer.Typer(
    help="From NanoAOD files to networks, histograms and fits.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
JobFile = Annotated[Path, typer.Argument(metavar="JOB.yaml", help="The job file.")]
AnalysisName = Annotated[
    str, typer.Argument(help="hh4b, yxh, merged_photon, haa, templates, processor, or module:object.")
]
LimitFiles = Annotated[int | None, typer.Option(min=1, help="Use only this many files of each dataset, as a trial.")]
Workers = Annotated[int | None, typer.Option(min=1, help="Local workers, or the most that a batch cluster gets.")]
_CHECKED_FILES = 5


class Until(StrEnum):
    skim = "skim"
    train = "train"
    fill = "fill"
    fit = "fit"


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"demitasse {version('demitasse')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    pass


@app.command()
def run(
    job: JobFile,
    out: Annotated[Path, typer.Option(help="The output folder. A run there is resumed.")],
    workers: Workers = None,
    scheduler: Annotated[str | None, typer.Option(help="The address of a running Dask scheduler.")] = None,
    chunk_size: Annotated[int | None, typer.Option(min=1, help="Events that are processed at once.")] = None,
    until: Annotated[Until, typer.Option(help="The last stage to run.")] = Until.fit,
    limit_files: LimitFiles = None,
) -> None:
    """Run a job: skim, train, fill, fit and report."""
    from . import pipeline

    _print_result(
        pipeline.run(
            job,
            out=out,
            workers=workers,
            scheduler=scheduler,
            chunk_size=chunk_size,
            until=until.value,
            limit_files=limit_files,
        )
    )


@app.command()
def check(
    job: JobFile,
    all_files: Annotated[
        bool, typer.Option("--all-files", help=f"Open every file, not {_CHECKED_FILES} a dataset.")
    ] = False,
    cluster: Annotated[bool, typer.Option("--cluster", help="Check on one worker of the job's cluster.")] = False,
) -> None:
    """Check a job, its files, branches and models, without running it."""
    from . import pipeline

    plan = pipeline.check(job, open_files=None if all_files else 1 if cluster else _CHECKED_FILES, on_cluster=cluster)
    if plan:
        _print_plan(plan)
    if cluster:
        print("A worker has the software, reads a file of each dataset, and can write wherever the job does.")
    print(f"{job} is ready to run.")


def _print_plan(plan: "Plan") -> None:
    for name, planned in plan.datasets.items():
        found = planned.found
        events = sum(file.facts.entries for file in found.files)
        held = "" if plan.hides_counts(name) else f", {events:,} events in them"
        print(f"{name}: {len(found.files)} of {found.listed} files opened{held}")
        for lost in found.lost:
            print(f"  will be skipped: {lost}")
        for path, count in planned.absent_triggers.items():
            print(f"  {path} is absent from {count} of them, and counts as not fired there")
    for notice in plan.notices():
        print(notice)
    if plan.models.given:
        print(f"Uses {', '.join(plan.models.given)}.")
    if plan.trains:
        print(f"Trains {', '.join(step.model for step in plan.models.to_train)}.")


@app.command()
def init(analysis: AnalysisName, files: Annotated[list[str], typer.Argument(help="One for each dataset.")]) -> None:
    """Print a commented job file that fits these files."""
    from .job_file.starter import starter_job

    print(starter_job(analysis, files), end="")


@app.command()
def demo(
    out: Annotated[Path, typer.Option(help="The output folder.")] = Path("demo"),
    train: Annotated[bool, typer.Option("--train", help="Train every model instead of using the bundled.")] = False,
    workers: Workers = None,
) -> None:
    """Simulate events, and run the built-in analyses on them."""
    from .demo import run_demo

    for result in run_demo(out, train=train, workers=workers):
        _print_result(result)
    print(f"\nAll of these events are simulated. Start at {out.absolute() / 'report.html'}")


@app.command()
def example(
    name: Annotated[str, typer.Argument(help="ttbar or close_pair.")],
    out: Annotated[Path | None, typer.Option(help="The folder to write. Left out, it has the example's name.")] = None,
) -> None:
    """Write a worked example, with simulated events to run it on."""
    from .example_jobs import write_example

    job = write_example(name, out or Path(name))
    command = shlex.join(["demitasse", "run", str(job), "--out", str(job.parent / "out")])
    print(f"All of its events are simulated. Run it with:\n  {command}")


@app.command()
def inspect(model: Annotated[Path, typer.Argument(metavar="MODEL.onnx")]) -> None:
    """Print a model's card, or else the inputs and outputs of its graph."""
    import yaml

    from ..models.any_onnx import load_whole

    loaded = load_whole(model)
    if loaded.has_card:
        card = {"sha256": loaded.sha256, **loaded.card.model_dump()}
    else:
        sides = {"inputs": loaded.session.get_inputs(), "outputs": loaded.session.get_outputs()}
        card = {side: {each.name: f"{each.type} {each.shape}" for each in ends} for side, ends in sides.items()}
        card = {"sha256": loaded.sha256, **card}
    print(yaml.safe_dump(json.loads(json.dumps(card)), sort_keys=False, default_flow_style=None, width=100), end="")


@app.command()
def schema(analysis: AnalysisName) -> None:
    """Print the JSON Schema of an analysis's job file, for editors."""
    from .job_file.schema import job_schema

    print(json.dumps(job_schema(analysis), indent=1))


def _print_result(result: "Result") -> None:
    summary = result.summary
    print(f"\n{summary['title']}")
    if not result.answer:
        for name, dataset in summary["datasets"].items():
            print(f"  {name}: {dataset['events']:,} events read, {[*dataset['cutflow'].values()][-1]:,} selected")
    for each in result.checks:
        if each.mark == "fail":
            print(f"  FAIL {each.name}: {each.detail}")
    if table := summary.get("headline"):
        print(f"  {table['caption']}")
        rows = [table["header"], *table["rows"]]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            print("    " + "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]))
    for line in result.answer:
        print(f"  {line}")
    if notes := [each.name for each in result.checks if each.mark == "note"]:
        print(f"  The report has notes on: {'; '.join(notes)}.")
    report = result.folder / "report.html"
    print(f"Report: {report}" if summary["until"] == "fit" else f"Done through {summary['until']}: {result.folder}")


def main() -> None:
    # Paths that are not UTF-8, and terminals that are not, must not end a run at its last line.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except DemitasseError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
