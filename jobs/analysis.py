"""The record that describes an analysis. The engine knows nothing else about one."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import starmap
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from pydantic import JsonValue

from ..core.arrays import Array, Columns
from ..core.histograms import Filled, Histograms
from ..models.model import Model
from ..processors.binned import Variable
from ..processors.corrections.correction import Correction
from ..processors.guards import is_unfilled
from ..processors.histograms import Histogram, Part
from ..processors.selection import Extract, Fill, Selected, Selection
from .job import Job
from .report.content import Findings

JobT = TypeVar("JobT", bound=Job)
ResultT = TypeVar("ResultT")


@dataclass(frozen=True)
class Context(Generic[JobT]):
    """What is known of a job before its events are read."""

    job: JobT
    branches: Mapping[str, frozenset[str]]
    """For each dataset, the branches that all of its files have."""
    models: Mapping[str, Model] = field(default_factory=dict)
    """By file name without `.onnx`: those that the job names, or those trained so far."""
    folder: Path = field(default=Path(), compare=False)
    """Where the job's relative paths start."""
    measured: Mapping[str, Mapping[str, Sequence[float]]] = field(default_factory=dict, compare=False)
    """For each dataset, the totals of its weights' measurements, once it has been skimmed."""
    map: Callable[[Callable[..., Any], Sequence[Sequence[Any]]], Iterable[Any]] = field(default=starmap, compare=False)
    """Calls a function on each list of arguments, and gives the results in order. In a fit it uses the workers."""


@dataclass(frozen=True)
class Need:
    """Branches that are read for one purpose."""

    branches: Collection[str]
    purpose: str
    """Ends the sentence "They are needed for ...", and may go on to give a fix."""
    taggers: Collection[str] = ()
    """Those of them that are b or bb scores. A file that never filled one is refused."""
    may_be_nan: Collection[str] = ()
    """Those of them in which the analysis expects NaN. In any other, a NaN drops its event."""


@dataclass(frozen=True)
class TrainingRun:
    """What a training step works with."""

    batches: Callable[[str], Iterator[Columns]]
    """Streams a dataset's extracted arrays, in the order of its files and entries. Each call starts again."""
    scales: Mapping[str, float]
    """For each dataset, the factor that turns its event weights into yields."""
    checkpoint: Path
    """A folder that outlives an interruption, and is new whenever anything that shapes the training changes."""
    progress: Callable[[int, int], None]
    """Call it with (steps done, steps in all)."""


@dataclass(frozen=True)
class TrainingStep(Generic[JobT]):
    """How one model is made."""

    model: str
    """Its file name without `.onnx`; a safe name."""
    datasets: Sequence[str]
    """Those it trains on. With none, the job can only be given the model."""
    extract: Callable[[Context[JobT], str], Extract]
    train: Callable[[Context[JobT], TrainingRun], Model]
    """The one place that imports torch."""
    settings: Any = None
    """Everything beyond the selection and the seed that shapes the model. A change retrains it."""
    selection: Callable[[Context[JobT], str], Selection] | None = None
    """Set it for a model that the analysis's selection uses: it is trained before the skim, on this selection."""
    builtin: str | None = None
    """The bundled model that stands in for it, if that has another name."""
    uses_scales: bool = False
    """Whether the model depends on `TrainingRun.scales`, so that a new cross section retrains it."""
    columns: Sequence[str] = ()
    """What `extract` reads. The networks that give any of these run before it."""


@dataclass(frozen=True)
class Network:
    """A model that runs on a dataset's events.

    One whose inputs are all branches runs before the selection, and its outputs are branches. Any other runs on the
    selected events, and its outputs are columns.
    """

    name: str
    source: Path | TrainingStep[Any] | None
    """An ONNX file, or the step that trains one. None for columns that follow from others without a model."""
    inputs: Sequence[str]
    """Columns and branches. It runs again under a variation only where one of them has changed."""
    outputs: Sequence[str] = ()
    """Left out, it gives one value under its own name."""
    predict: Callable[..., Columns] | None = None
    """Takes the `Model`, if there is one, and the `Survivors`, and returns the outputs. Left out, the model gets
    its inputs as it would from the `networks` section of a job file."""
    varied: bool = True
    """False where only nominal histograms use its outputs."""

    @property
    def model(self) -> str:
        """The name of its model in `Context.models` and in the output folder."""
        return self.source.model if isinstance(self.source, TrainingStep) else self.name


class RegionCut(Protocol):
    """Drops the selected events that are hidden, or in no region."""

    @property
    def columns(self) -> Sequence[str]:
        """Those that it reads."""

    def __call__(self, selected: Selected, /) -> Selected: ...


@dataclass(frozen=True)
class Outputs:
    """What a fit leaves in the output folder."""

    results: dict[str, JsonValue]
    """Goes under `results` in `summary.json`."""
    files: Mapping[str, bytes] = field(default_factory=dict)
    """By path within the output folder, made of safe names."""
    histograms: Histograms = field(default_factory=dict)
    """Added to `histograms.root` under `fit/`."""


@dataclass(frozen=True)
class StarterFile:
    """A file given to `demitasse init`."""

    path: str
    branches: frozenset[str]
    values: Callable[[str, int | None], Array]
    """Takes a branch and a number of events, or None for all, and returns that branch's values in one flat array."""

    def has_scores(self, branch: str) -> bool:
        """Whether the file has that tagger, and has filled it."""
        return branch in self.branches and not is_unfilled(self.values(branch, 1000))


@dataclass(frozen=True)
class Starter:
    """An analysis's part of the job file that `demitasse init` prints."""

    dataset_keys: Callable[[StarterFile], dict[str, Any]]
    """Keys of the file's dataset, beyond `files`, `sum_of_weights` and a `kind` of data or simulation.

    A value of None is printed as a blank that the user must fill in.
    """
    settings: Callable[[Sequence[StarterFile]], str]
    """Commented YAML. What has no safe default is left blank, with the choices in a comment."""


def nothing(*arguments: Any) -> Sequence[Any]:
    return ()


@dataclass(frozen=True)
class Analysis(Generic[JobT, ResultT]):
    """An analysis, from branches to report. Callables that take a `str` get a dataset's name.

    `selection`, `fill` and the extractors run on the driver. What they return is pickled to the workers.
    """

    title: str
    settings: type[JobT]
    selection: Callable[[Context[JobT], str], Selection]
    training: Callable[[Context[JobT]], Sequence[TrainingStep[JobT]]]
    """One step for each model that can be trained, whether the job trains it or not. A network's own is implied."""
    fill: Callable[[Context[JobT], str], Fill]
    """Checks the models' cards, so that `demitasse check` finds a mismatch."""
    fit: Callable[[Context[JobT], Mapping[str, Filled]], ResultT]
    outputs: Callable[[Context[JobT], ResultT], Outputs]
    report: Callable[[Context[JobT], ResultT], Findings]
    needs: Callable[[Context[JobT], str], Sequence[Need]] | None = None
    """Every branch that a dataset's selection, fill and extractors read. Skims keep these. Left out, they are found."""
    corrections: Callable[[Context[JobT], str], Sequence[Correction]] = nothing
    """They follow those of the job file."""
    networks: Callable[[Context[JobT], str], Sequence[Network]] = nothing
    histograms: Callable[[Context[JobT], str], Sequence[Histogram]] | None = None
    """All that are declared. Left out, they are those of the job file."""
    regions: Callable[[Context[JobT], str], RegionCut] | None = None
    varied_region: Callable[[Context[JobT], str], str | None] | None = None
    """The one region, if there is one, outside which nothing is filled under a variation. It only saves time."""
    parts: Callable[[Context[JobT], str], Sequence[Part]] | None = None
    """What is made of each declared histogram. Left out, one histogram of all selected events."""
    variables: Callable[[Context[JobT]], Sequence[Variable]] = nothing
    """They give their labels to the axes that `fill` names after their columns."""
    blinds: bool | Callable[[JobT], bool] = False
    """Whether the selection or `regions` drops signal-region data unless the job says `unblind: true`."""
    selecting_code: Callable[[Context[JobT]], Any] | None = None
    """The user's own selection, where the job file names one."""
    notices: Callable[[Context[JobT]], Sequence[str]] | None = None
    """What the analysis has decided from the files, said by `check` and at the start of a run."""
    builtin_models: Path | None = None
    starter: Starter | None = None
    demo: Callable[[Path, bool], dict[str, Any]] | None = None
    """Writes simulated files into a folder, and returns a job for them, with relative paths and no `models`.

    The flag says whether that job will train, and so needs training samples.
    """

    def hides_data_of(self, job: JobT) -> bool:
        """Whether that job has data to hide, until it is unblinded."""
        return self.blinds(job) if callable(self.blinds) else self.blinds
