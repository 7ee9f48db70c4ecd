"""Input files as the engine sees them."""

import hashlib
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, ValidationInfo, field_validator, model_validator

from ...core.errors import InputError
from ...core.settings import Names, Settings, job_folder
from .skim_records import SkimRecord
from .storage import is_remote

Fault = Literal["missing", "truncated", "corrupt", "treeless", "unreachable", "changed"]


class Reading(Settings):
    chunk_size: Annotated[int, Field(ge=1, le=10_000_000)] = 100_000
    """Events that a processor gets at once. Chunks of very large events are made smaller."""
    retries: Annotated[int, Field(ge=0, le=10)] = 3
    """Further rounds over a file's replicas after a read error."""
    backoff_seconds: Annotated[float, Field(ge=0, le=600)] = 1.0
    """The wait before the first retry. It doubles each round."""
    timeout_seconds: PositiveInt = 60
    """For one request to a remote server."""
    skip_bad_files: bool = False
    """Go on without files that cannot be read, and list them in the summary and the report."""
    redirectors: Names = ()
    """Put before names that start with `/store/`, such as `root://cms-xrd-global.cern.ch`. They are tried in turn."""


class CacheSettings(Settings):
    """Where the branches that were read are kept, for later jobs."""

    url: str
    """A folder or a URL, as the workers see it."""
    max_gb: PositiveFloat = 20

    @model_validator(mode="before")
    @classmethod
    def _url_alone(cls, given: Any) -> Any:
        return {"url": str(given)} if isinstance(given, str | Path) else given

    @field_validator("url")
    @classmethod
    def _absolute(cls, url: str, info: ValidationInfo) -> str:
        return url if is_remote(url) else str(job_folder(info) / Path(url).expanduser())

    @property
    def max_bytes(self) -> float:
        return 1e9 * self.max_gb


class Access(Reading):
    """How one run reads."""

    cache: CacheSettings | None = None
    run: str = Field(default_factory=lambda: uuid.uuid4().hex)
    """Workers remember silent servers for as long as this stays the same."""
    started: float = Field(default_factory=time.time)


@dataclass(frozen=True)
class Source:
    """Where one file's events are."""

    replicas: tuple[str, ...]
    tree: str = "Events"
    aliases: tuple[tuple[str, str], ...] = ()
    """Pairs of (our name, the file's name) for branches."""
    content: bytes | None = field(default=None, repr=False, compare=False)
    """The file itself, for a skim that sits on the driver's disk."""
    steps_end: int | None = field(default=None, compare=False)
    """The entry at which a fileset's `steps` end."""

    @property
    def name(self) -> str:
        return self.replicas[0]


class Lost(BaseModel, frozen=True):
    file: str
    fault: Fault
    detail: str
    events: int | None = None
    """None where the file could not even be opened."""

    def __str__(self) -> str:
        return f"{self.file} is {self.fault}: {self.detail}"


class UnreadableError(InputError):
    """The one error that `skip_bad_files` may skip. Errors of processors and models are never of this type."""

    def __init__(self, lost: Lost) -> None:
        super().__init__(lost)
        self.lost = lost


class FileFacts(BaseModel, frozen=True):
    """What opening a file showed."""

    stamp: str
    """Size and time of last change."""
    uuid: str
    content: str = ""
    """A digest of bytes from all over the file. Files that differ may share a UUID."""
    entries: int
    branches: str
    """A digest of the branch names. Thousands of files share a few lists."""
    runs: Mapping[str, float] = {}
    """The `genEvent*` branches of `Runs`, summed."""
    run_arrays: Mapping[str, tuple[float, ...]] = {}
    """For `LHEScaleSumw` and its like: the sum of the generator weights, and then its sum with each of those
    weights."""
    run_rows: tuple[str, ...] = ()
    """A digest of each row of the `genEvent*` branches."""
    blocks: tuple[int, ...] = ()
    """The lowest of the (run, block) pairs in `LuminosityBlocks`, each as one number."""
    skims: tuple[SkimRecord, ...] = ()
    """Of a skim: one record, or one for each history where skims were merged."""
    markers: tuple[int, ...] | None = None
    """Of a skim that lost its records in a conversion: the values of its history branch, if it has that."""

    @property
    def is_skim(self) -> bool:
        return bool(self.skims) or self.markers is not None


@dataclass(frozen=True)
class EventFile:
    source: Source
    facts: FileFacts
    listing: tuple[str, int] | None = None
    """Where a file counts as often as it is listed: the name that it is listed under, and for which time."""

    @property
    def identity(self) -> str:
        """Changes whenever the file's events may have."""
        described = f"{self.facts.content} {self.facts.stamp} {self.source.tree}{self.listing or ''}"
        return hashlib.sha256(described.encode(errors="surrogateescape")).hexdigest()[:16]
