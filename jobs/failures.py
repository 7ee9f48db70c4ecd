"""Turns what goes wrong in a run into errors that say what to do."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from distributed import KilledWorker
from distributed.client import FutureCancelledError
from pydantic import ValidationError

from ..core.errors import ClusterError, JobError, OutputError
from ..core.settings import SettingsT
from .job_file.mistakes import describe


def with_changes(section: SettingsT, **changes: Any) -> SettingsT:
    """`section` with those of `changes` that are not None, checked as a job file's values are."""
    content = dict(section) | {name: value for name, value in changes.items() if value is not None}
    try:
        return section.model_validate(content)
    except ValidationError as error:
        raise JobError(describe(error, type(section), content)) from None


@contextmanager
def explained(job_file: object = None) -> Iterator[None]:
    resume = "The same command resumes from the finished work."
    try:
        yield
    except JobError as error:
        if not isinstance(job_file, str | Path):
            raise
        raise JobError(f"{job_file}: {error}") from error.__cause__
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
