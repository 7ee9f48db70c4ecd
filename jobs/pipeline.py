"""`run` and `check`, for scripts, notebooks and the command line."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Literal, TypeVar

from distributed import Client

from ..core.errors import JobError, OutputError
from ..core.settings import Affects
from ..processors.outputs import Filler
from .cluster_settings import ClusterSettings
from .clusters import Cluster
from .engine.files import Access
from .engine.reading import close_files
from .failures import explained, with_changes
from .folder import OutputFolder, locked_folder
from .job import Job
from .job_file.loading import PROCESSOR, JobSource, LoadedJob, analysis_job, read_job, validated
from .own_processor.job import ProcessorJob, check_job, run_job
from .planning.catalogue import Catalogue
from .planning.chains import filler
from .planning.dataset_files import DatasetFiles, find_files
from .planning.found_branches import FoundBranches
from .planning.plan import Plan, make_plan
from .result import Result
from .stages.sequence import Stages, Stopwatch
from .stages.trial import try_out
from .stages.workplace import Workplace

JobT = TypeVar("JobT", Job, ProcessorJob)
Stage = Literal["skim", "train", "fill", "fit"]
_STAGES = {"skim": Affects.SKIM, "train": Affects.TRAIN, "fill": Affects.FILL, "fit": Affects.FIT}


def run(
    job: JobSource,
    *,
    out: str | Path,
    client: Client | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    chunk_size: int | None = None,
    until: Stage = "fit",
    limit_files: int | None = None,
) -> Result:
    """Run a job into the folder `out`, reusing whatever an earlier run there has finished.

    `job` is a job file, or its content as a mapping. `client` is used in place of the job's cluster, and is left
    open. `limit_files` reads only that many files of each dataset, as a trial.
    """
    if until not in _STAGES:
        raise JobError(f"until: is {until!r}, but the stages are {', '.join(_STAGES)}.")
    if limit_files is not None and limit_files < 1:
        raise JobError("limit_files: must be at least 1.")
    with explained(job):
        content, start = read_job(job)
        if content.get("analysis") == PROCESSOR:
            own = _overridden(validated(ProcessorJob, content, start), workers, scheduler, chunk_size)
            with locked_folder(out) as folder, Cluster(own.cluster, start, client) as cluster:
                return run_job(own, start, folder, cluster, limit_files)
        loaded = analysis_job(content, start)
        loaded = replace(loaded, job=_overridden(loaded.job, workers, scheduler, chunk_size))
        with locked_folder(out) as folder, Cluster(loaded.job.cluster, loaded.folder, client) as cluster:
            timed = Stopwatch(cluster)
            with timed("plan"):
                catalogue = Catalogue.load(folder.state / "files.json")
                files = find_files(loaded.job, loaded.folder, catalogue, cluster, limit_files)
                folder.write_state(folder.state / "files.json", catalogue.model_dump_json().encode())
                _refuse_own_skims(files, folder)
            return _run_stages(loaded, files, folder, timed, _STAGES[until])


def _run_stages(
    loaded: LoadedJob, files: Mapping[str, DatasetFiles], folder: OutputFolder, timed: Stopwatch, until: Affects
) -> Result:
    place: Workplace | None = None

    def attempt(touched: frozenset[str]) -> Result:
        nonlocal place
        with timed("plan"):
            plan = make_plan(loaded, files, until=until, touched=touched)
        place = place or Workplace(plan, timed.cluster, folder)
        place.plan = plan
        return Stages(place, timed, until).run()

    return FoundBranches(loaded, folder).until_complete(attempt)


def check(job: JobSource, *, open_files: int | None = None, on_cluster: bool = False) -> Plan | None:
    """Check a job: raise what `run` would raise before its first event, or in a dataset's first thousand.

    Opens all files, or `open_files` of each dataset and those local ones that are not there. That happens here, or
    with `on_cluster` on one worker of the job's cluster, which also tries to write to `skim.url` and `cache`.
    Returns the plan of an analysis, and None for a processor.
    """
    with explained(job), ExitStack() as stack:
        content, start = read_job(job)
        if content.get("analysis") == PROCESSOR:
            own = _overridden(validated(ProcessorJob, content, start), None, None, None)
            check_job(own, start, open_files, _one_worker(own, start, stack) if on_cluster else None)
            return None
        loaded = analysis_job(content, start)
        loaded = replace(loaded, job=_overridden(loaded.job, None, None, None))
        cluster = _one_worker(loaded.job, loaded.folder, stack) if on_cluster else None
        stack.callback(close_files)
        files = find_files(loaded.job, loaded.folder, Catalogue.load(None), cluster, open_files, spot_check=True)

        def attempt(touched: frozenset[str]) -> Plan:
            plan = make_plan(loaded, files, until=Affects.FIT, touched=touched)
            try_out(plan, cluster.driver if cluster else None, is_check=True)
            return plan

        return FoundBranches(loaded, None).until_complete(attempt)


def _one_worker(job: Job | ProcessorJob, folder: Path, stack: ExitStack) -> Cluster:
    cluster = stack.enter_context(Cluster(with_changes(job.cluster, workers=1, minimum_workers=1), folder))
    folders = {"cache": job.cache.url} if job.cache else {}
    if isinstance(job, Job) and job.skim and job.skim.url:
        folders["skim.url"] = job.skim.url
    cluster.require_writable(folders, job.reading.timeout_seconds)
    return cluster


def processors(job: JobSource) -> dict[str, Filler]:
    """Make each dataset's coffea processor, to run under a `Runner` of your own. The job must name its models.

    The histograms come back unscaled, beside the `sum_of_weights` of the events that were processed.
    """
    plan = check(job)
    if plan is None:
        raise JobError("analysis: this job names a processor already.")
    if plan.trains:
        raise JobError("models: name trained models. A processor cannot train them.")
    if plan.measures:
        raise JobError("weights: a normalised or fixed-point weight takes two passes, which a processor cannot make.")
    return {name: filler(plan, plan.context, name) for name in plan.datasets}


def _overridden(job: JobT, workers: int | None, scheduler: str | None, chunk_size: int | None) -> JobT:
    cluster = job.cluster if scheduler is None else ClusterSettings(kind="scheduler", address=scheduler)
    cluster, reading = with_changes(cluster, workers=workers), with_changes(job.reading, chunk_size=chunk_size)
    return job.model_copy(update={"cluster": cluster, "reading": Access(**dict(reading), cache=job.cache)})


def _refuse_own_skims(files: Mapping[str, DatasetFiles], folder: OutputFolder) -> None:
    skims = (folder.root / "skims").resolve()
    for name, found in files.items():
        for file in found.files:
            if file.facts.is_skim and Path(file.source.name).resolve().is_relative_to(skims):
                raise OutputError(
                    f"Dataset {name} reads {file.source.name}, which this run would replace. Choose another --out."
                )
