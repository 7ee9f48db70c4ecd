"""The distinct, readable files of each dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from ...core.errors import InputError, JobError
from ..clusters import Cluster
from ..datasets import Dataset
from ..engine.files import EventFile, FileFacts, Lost, Reading, Source
from ..engine.storage import is_remote
from ..engine.weight_sums import records_of, was_cut
from ..engine.writers import origins_of
from ..job import Job
from .catalogue import Catalogue
from .inputs import expand


@dataclass(frozen=True)
class DatasetFiles:
    files: Sequence[EventFile]
    branch_sets: Mapping[str, frozenset[str]]
    """By `FileFacts.branches`."""
    lost: Sequence[Lost]
    repeated: Sequence[str]
    """Listed again, or copies of another file. They are read once."""
    listed: int
    """Distinct files, with those that are lost or beyond a trial's limit."""

    @property
    def is_limited(self) -> bool:
        return len(self.files) + len(self.lost) < self.listed

    @cached_property
    def common_branches(self) -> frozenset[str]:
        return frozenset.intersection(*self.branch_sets.values())

    @cached_property
    def any_branches(self) -> frozenset[str]:
        return frozenset.union(*self.branch_sets.values())

    def lacking(self, branch: str) -> list[EventFile]:
        return [file for file in self.files if branch not in self.branch_sets.get(file.facts.branches, [branch])]


def find_files(
    job: Job,
    folder: Path,
    catalogue: Catalogue,
    cluster: Cluster | None,
    limit: int | None,
    *,
    spot_check: bool = False,
) -> dict[str, DatasetFiles]:
    """`limit` takes each dataset's first files. A spot check spreads it over them, and adds absent local files."""
    listed = {
        name: expand(name, dataset.files, Source((), dataset.tree, tuple(dataset.aliases.items())), folder, job.reading)
        for name, dataset in job.datasets.items()
    }
    distinct = {name: list(dict.fromkeys(sources)) for name, sources in listed.items()}
    used = {name: _spots(each, limit) if spot_check and limit else each[:limit] for name, each in distinct.items()}
    answers = dict(catalogue.survey([source for each in used.values() for source in each], job.reading, cluster))
    found = {}
    for name, sources in distinct.items():
        dataset = job.datasets[name]
        if any(_has_subsets(answers[source]) for source in used[name]):
            answers |= catalogue.survey(sources, job.reading, cluster)
            sources = _of_subset(name, dataset, sources, answers)
            used[name] = sources if spot_check else sources[:limit]
        files: dict[tuple[str, str], EventFile] = {}
        lost, repeated = [], _repeats([source.name for source in listed[name]])
        for source in used[name]:
            if isinstance(answer := answers[source], Lost):
                lost.append(answer)
            elif files.setdefault((answer.content, source.tree), EventFile(source, answer)).source != source:
                repeated.append(source.name)
        if lost and not (job.reading.skip_bad_files and files):
            raise unreadable_files(name, lost, job.reading)
        # CMSSW gives a file without events no branches for objects, so such a file has no say in which there are.
        telling = [file for file in files.values() if file.facts.entries] or list(files.values())
        sets = {file.facts.branches: catalogue.branches[file.facts.branches] for file in telling}
        count = len(files) + len(lost) + len(sources) - len(used[name])
        found[name] = DatasetFiles(list(files.values()), sets, lost, repeated, count)
        _refuse_partial_steps(name, found[name].files)
        if not dataset.allow_repeats:
            _refuse_shared_origins(name, dataset, found[name].files)
    return found


def _has_subsets(answer: FileFacts | Lost) -> bool:
    return isinstance(answer, FileFacts) and any(record.history.subset for record in answer.skims)


def _of_subset(
    name: str, dataset: Dataset, sources: Sequence[Source], answers: Mapping[Source, FileFacts | Lost]
) -> list[Source]:
    """Without the skims of other subsets."""
    skims = {source: facts for source in sources if isinstance(facts := answers[source], FileFacts) and facts.skims}
    subsets = {record.history.subset for facts in skims.values() for record in facts.skims}
    if dataset.picked not in subsets:
        held = ", ".join(f"{branch} = {value:g}" for branch, value in sorted(filter(None, subsets)))
        wanted = "{} = {:g}".format(*dataset.picked) if dataset.picked else "all events"
        raise JobError(
            f"datasets.{name}.subset: the skims hold only the subsets {held}, and the dataset asks for {wanted}. "
            "Name one of those, or run on the original files."
        )
    return [source for source in sources if source not in skims or records_of(skims[source], dataset.picked)]


def _refuse_partial_steps(name: str, files: Sequence[EventFile]) -> None:
    for file in files:
        if file.source.steps_end not in (None, file.facts.entries):
            raise JobError(
                f"datasets.{name}.files: the fileset's `steps` for {file.source.name} end at entry "
                f"{file.source.steps_end}, and the file has {file.facts.entries}. Files are read whole: remove `steps`."
            )


def _refuse_shared_origins(name: str, dataset: Dataset, files: Sequence[EventFile]) -> None:
    """Skims say which stretches of which original files they stand for."""
    # The parts of a skim that another tool split all carry its whole record, which only `runs` goes by.
    counted = [file for file in files if not was_cut(file.facts) or dataset.sum_of_weights == "runs"]
    stretches = sorted(
        (origin.file, origin.first, origin.last, file.source.name)
        for file in counted
        for origin in origins_of(file, dataset.picked)
    )
    for (original, _, last, one), (next_original, first, _, other) in pairwise(stretches):
        if original == next_original and first < last - 1e-12:
            both = f"{one} was merged from parts that hold" if one == other else f"{one} and {other} hold"
            raise JobError(
                f"datasets.{name}.files: {both} events of the same original file, which would count twice. List the "
                "originals or one set of their skims, without older or merged copies."
            )


def unreadable_files(dataset: str, lost: Sequence[Lost], reading: Reading) -> InputError:
    lines = [f"  {each}" for each in lost[:10]] + ([f"  ... and {len(lost) - 10} more"] if len(lost) > 10 else [])
    fix = "Mend or remove them and run again: finished work is kept."
    if reading.skip_bad_files:
        fix = "That leaves the dataset nothing."
    else:
        fix += " To go on without them, set `reading: {skip_bad_files: true}`."
    return InputError("\n".join([f"Dataset {dataset} has files that cannot be read:", *lines, fix]))


def _spots(sources: Sequence[Source], count: int) -> list[Source]:
    spots = {round(k * (len(sources) - 1) / max(count - 1, 1)) for k in range(count)}
    return [
        source
        for index, source in enumerate(sources)
        if index in spots or not (is_remote(source.name) or Path(source.name).exists())
    ]


def _repeats(names: Sequence[str]) -> list[str]:
    first = {name: index for index, name in reversed(list(enumerate(names)))}
    return [name for index, name in enumerate(names) if first[name] != index]
