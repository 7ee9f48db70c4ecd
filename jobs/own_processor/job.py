"""`analysis: processor`: the job file, and the output folder that it gives."""

import json
import time
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal, Self

import coffea.nanoevents
import coffea.util
import hist
from pydantic import Field, model_validator

from ...core.errors import JobError
from ...core.formats import VERSIONS
from ...core.histograms import Histograms
from ...core.names import did_you_mean, safe_name
from ...core.settings import InputFile, Names, Settings
from ..cluster_settings import ClusterSettings
from ..clusters import Cluster
from ..engine.files import CacheSettings, Reading, Source
from ..engine.reading import close_files
from ..engine.tasks import Segment, to_bytes, try_segment
from ..folder import OutputFolder
from ..histogram_file import folder_of, to_root
from ..job_file.user_code import import_object
from ..keys import library_versions
from ..planning.catalogue import Catalogue
from ..planning.inputs import expand
from ..report.content import Check
from ..result import OUTPUT, Result
from ..stages.trial import TRIAL_EVENTS
from .filesets import Listing, checked_metadata, listings
from .running import ProcessorRun


class ProcessorDataset(Settings):
    files: Annotated[Names, Field(min_length=1)]
    """Files, globs, folders or lists of files, as in any job."""
    tree: str = "Events"
    metadata: Mapping[str, Any] = {}
    """Added to `events.metadata`."""


class ProcessorJob(Settings):
    analysis: Literal["processor"]
    processor: str
    """`module:object`: a `ProcessorABC`, an instance of one, or a function of the events."""
    options: Mapping[str, Any] = {}
    """Keyword arguments of that class or function."""
    schema_name: Annotated[str, Field(alias="schema")] = "NanoAODSchema"
    """One of coffea's, or `module:object`."""
    datasets: Mapping[str, ProcessorDataset] = {}
    fileset: InputFile | None = None
    """A JSON file with a coffea fileset, in place of `datasets`."""
    reading: Reading = Reading()
    cache: CacheSettings | None = None
    cluster: ClusterSettings = ClusterSettings()

    @model_validator(mode="after")
    def _has_files(self) -> Self:
        if bool(self.datasets) == bool(self.fileset):
            raise ValueError("give either `datasets` or `fileset`")
        return self


def run_job(job: ProcessorJob, code_folder: Path, folder: OutputFolder, cluster: Cluster, limit: int | None) -> Result:
    started = time.perf_counter()
    run = _prepared(job, code_folder, limit)
    folder.require_free([OUTPUT])
    # An output of other code must not outlive a failure of this run and pass for its own.
    folder.set_aside(folder.owned())
    processed = run.into(folder, cluster)
    folder.write(OUTPUT, _as_coffea_file(processed.output))
    histograms: dict[str, Histograms] = {}
    for keys, histogram in _histograms_in(processed.output, ()):
        top, *rest = keys if len(keys) > 1 else ("output", *(keys or ["histogram"]))
        histograms.setdefault(folder_of(top), {})["/".join(map(safe_name, rest))] = histogram
    folder.write("histograms.root", to_root(histograms))

    lost = [f"{each['file']} ({each['fault']})" for dataset in processed.datasets.values() for each in dataset["lost"]]
    checks = [Check("Lost files", not lost, f"Lost: {', '.join(lost)}." if lost else "Every file was read.")]
    if limit:
        checks.append(Check("Trial run", False, "The files were limited, so these are not the job's results."))
    summary = {
        "format_version": VERSIONS["summary"],
        "analysis": job.analysis,
        "title": job.processor,
        "until": "fill",
        "trial": bool(limit),
        "complete": not (limit or lost),
        "datasets": processed.datasets,
        "answer": [f"{name}: {each['events']:,} events read" for name, each in processed.datasets.items()],
        "results": {},
        "checks": [asdict(check) for check in checks],
        "models": {},
        "seconds": {"fill": round(time.perf_counter() - started - cluster.start_seconds, 3)},
        "versions": library_versions(),
        "job": json.loads(job.model_dump_json(exclude={"cluster": {"options"}}, by_alias=True, fallback=repr)),
    }
    folder.write_json("summary.json", summary)
    if not limit:
        folder.discard_replaced()
    return Result.load(folder.root)


def check_job(job: ProcessorJob, code_folder: Path, limit: int | None, cluster: Cluster | None) -> None:
    """Open the files, and run the processor on the first events of each dataset, here or on the `cluster`."""
    run = _prepared(job, code_folder, limit)
    run = replace(run, reading=job.reading.model_copy(update={"chunk_size": TRIAL_EVENTS, "cache": None}))
    try:
        files = run.files(Catalogue.load(None), cluster)[0]
        for name, work in run.works()[1].items():
            for file in files[name][:1]:
                if cluster:
                    cluster.driver.call(try_segment, to_bytes(work), Segment(file, 0, 1))
                else:
                    try_segment(work, Segment(file, 0, 1))
    finally:
        close_files()


def _prepared(job: ProcessorJob, folder: Path, limit: int | None) -> ProcessorRun:
    datasets = listings(job.fileset, None, job.fileset.parent) if job.fileset else {}
    for name, dataset in job.datasets.items():
        sources = expand(name, dataset.files, Source((), dataset.tree), folder, job.reading)
        datasets[name] = Listing([(each.name, each) for each in sources], checked_metadata(name, dataset.metadata))
    datasets = {name: replace(listing, files=listing.files[:limit]) for name, listing in datasets.items()}
    return ProcessorRun(datasets, _processor(job, folder), _schema(job.schema_name, folder), job.reading, folder)


def _processor(job: ProcessorJob, folder: Path) -> Any:
    named = import_object(job.processor, folder, "processor")
    try:
        if isinstance(named, type):
            return named(**job.options)
        return partial(named, **job.options) if job.options else named
    except TypeError as error:
        raise JobError(f"options: do not fit {job.processor}: {error}.") from error


def _schema(name: str, folder: Path) -> Any:
    if ":" in name:
        return import_object(name, folder, "schema")
    known = [each for each in coffea.nanoevents.__all__ if each.endswith("Schema")]
    if name not in known:
        raise JobError(f"schema: `{name}` is not one of coffea's, nor `module:object`.{did_you_mean(name, known)}")
    return getattr(coffea.nanoevents, name)


def _as_coffea_file(output: Any) -> bytes:
    with TemporaryDirectory() as folder:
        coffea.util.save(output, f"{folder}/{OUTPUT}")
        return Path(folder, OUTPUT).read_bytes()


def _histograms_in(output: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], hist.Hist]]:
    """Those that hold counts or weights, with the keys that lead to them."""
    if isinstance(output, Mapping):
        for key, part in output.items():
            yield from _histograms_in(part, (*keys, str(key)))
    elif isinstance(output, hist.Hist) and output.kind == "COUNT" and output.ndim and all(output.axes.size):
        fits_in_root = output.ndim <= 3 or output.variances() is not None
        if fits_in_root:
            yield keys, output
