"""`run` and `check`, for scripts, notebooks and the command line."""

import errno
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from distributed import Client, KilledWorker
from distributed.client import FutureCancelledError
from pydantic import ValidationError

from ..core.errors import ClusterError, JobError, OutputError
from ..core.settings import Affects
from ..processors.outputs import Filler
from .cluster_settings import ClusterSettings
from .clusters import Cluster
from .engine.reading import close_files
from .folder import OutputFolder, locked_folder
from .job_file.loading import JobSource, LoadedJob, load_job
from .job_file.mistakes import describe
from .planning.catalogue import Catalogue
from .planning.chains import filler
from .planning.dataset_files import DatasetFiles, find_files
from .planning.plan import Plan, make_plan
from .result import Result
from .stages.sequence import Stages, Stopwatch
from .stages.trial import try_out
from .stages.workplace import Workplace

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
    with _explained(job):
        loaded = _overridden(load_job(job), workers, scheduler, chunk_size)
        with locked_folder(out) as folder, Cluster(loaded.job.cluster, loaded.folder, client) as cluster:
            timed = Stopwatch(cluster)
            with timed("plan"):
                catalogue = Catalogue.load(folder.state / "files.json")
                files = find_files(loaded.job, loaded.folder, catalogue, lambda: cluster.driver, limit_files)
                folder.write_state(folder.state / "files.json", catalogue.model_dump_json().encode())
                _refuse_own_skims(files, folder)
                plan = make_plan(loaded, files, until=_STAGES[until])
            return Stages(Workplace(plan, cluster, folder), timed, _STAGES[until]).run()


def check(job: JobSource, *, open_files: int | None = None) -> Plan:
    """Raise what `run` would raise before its first event, or in a dataset's first thousand, with no cluster.

    Opens all files, or `open_files` of each dataset and those local ones that are not there.
    """
    with _explained(job):
        loaded = load_job(job)
        files = find_files(loaded.job, loaded.folder, Catalogue.load(None), None, open_files, spot_check=True)
        plan = make_plan(loaded, files, until=Affects.FIT)
        try:
            try_out(plan, None)
        finally:
            close_files()
        return plan


def processors(job: JobSource) -> dict[str, Filler]:
    """Each dataset's coffea processor, to run under a `Runner` of your own. The job must name its models.

    The histograms come back unscaled, beside the `sum_of_weights` of the events that were processed.
    """
    plan = check(job)
    if plan.trains:
        raise JobError("models: name trained models. A processor cannot train them.")
    if plan.measures:
        raise JobError("weights: a normalised or fixed-point weight takes two passes, which a processor cannot make.")
    return {name: filler(plan, plan.context, name) for name in plan.datasets}


def _overridden(loaded: LoadedJob, workers: int | None, scheduler: str | None, chunk_size: int | None) -> LoadedJob:
    job = loaded.job
    cluster = job.cluster if scheduler is None else ClusterSettings(kind="scheduler", address=scheduler)
    update = {}
    for key, section, change in (
        ("cluster", cluster, {"workers": workers}),
        ("reading", job.reading, {"chunk_size": chunk_size}),
    ):
        content: dict[str, Any] = dict(section) | {name: value for name, value in change.items() if value is not None}
        try:
            update[key] = section.model_validate(content)
        except ValidationError as error:
            raise JobError(describe(error, type(section), content)) from None
    return replace(loaded, job=job.model_copy(update=update))


def _refuse_own_skims(files: Mapping[str, DatasetFiles], folder: OutputFolder) -> None:
    skims = (folder.root / "skims").resolve()
    for name, found in files.items():
        for file in found.files:
            if file.facts.is_skim and Path(file.source.name).resolve().is_relative_to(skims):
                raise OutputError(
                    f"Dataset {name} reads {file.source.name}, which this run would replace. Choose another --out."
                )


@contextmanager
def _explained(job: JobSource) -> Iterator[None]:
    resume = "The same command resumes from the finished work."
    try:
        yield
    except JobError as error:
        if isinstance(job, Mapping):
            raise
        raise JobError(f"{job}: {error}") from error.__cause__
    except KilledWorker as error:
        raise ClusterError(
            f"A task keeps killing its worker, most likely for lack of memory. Lower --chunk-size. {resume}"
        ) from error
    except FutureCancelledError as error:
        raise ClusterError(f"The Dask scheduler dropped the job ({error}). {resume}") from error
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise OutputError(f"The disk is full ({error}). Make room. {resume}") from error
