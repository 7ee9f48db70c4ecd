"""Input files as the engine sees them."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import BaseModel, Field, PositiveInt

from ...core.errors import InputError
from ...core.formats import VERSIONS
from ...core.settings import Settings

SKIM_KEY = "demitasse"
Fault = Literal["missing", "truncated", "corrupt", "treeless", "unreachable", "changed"]


def is_remote(url: str) -> bool:
    return "://" in url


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


@dataclass(frozen=True)
class Source:
    """Where one file's events are."""

    replicas: tuple[str, ...]
    tree: str = "Events"
    aliases: tuple[tuple[str, str], ...] = ()
    """Pairs of (our name, the file's name) for branches."""
    content: bytes | None = field(default=None, repr=False, compare=False)
    """The file itself, for a skim that sits on the driver's disk."""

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


class WeightSum(BaseModel, frozen=True):
    count: int
    weights: float


class SkimNote(BaseModel, frozen=True):
    """What a skim says about the events that it was made from. Data carry no sums."""

    format_version: int = VERSIONS["skim"]
    blinded: bool = False
    events: WeightSum | None = None
    """Over every event of the original files."""
    runs: WeightSum | None = None
    """From their `Runs` trees."""
    chosen: float | None = None
    """The sum that the skimming job settled on."""
    selection: Mapping[str, str] = {}
    """A digest of each setting that shaped the skim."""


class Facts(BaseModel, frozen=True):
    """What opening a file showed."""

    stamp: str
    """Size and time of last change."""
    uuid: str
    entries: int
    branches: str
    """A digest of the branch names. Thousands of files share a few lists."""
    runs: Mapping[str, float] = {}
    """The `genEvent*` branches of `Runs`, summed."""
    skim: SkimNote | None = None


@dataclass(frozen=True)
class EventFile:
    source: Source
    facts: Facts

    @property
    def identity(self) -> str:
        """Changes whenever the file's events may have."""
        return hashlib.sha256(f"{self.facts.uuid} {self.facts.stamp} {self.source.tree}".encode()).hexdigest()[:16]
