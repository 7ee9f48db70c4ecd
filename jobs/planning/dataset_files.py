"""The distinct, readable files of each dataset."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...core.errors import InputError, JobError
from ...core.settings import Affects
from ..engine.driver import Driver
from ..engine.files import EventFile, Lost, Source, is_remote
from ..job import Job
from ..keys import digest, shaping
from .catalogue import Catalogue
from .inputs import expand


@dataclass(frozen=True)
class DatasetFiles:
    files: Sequence[EventFile]
    branch_sets: Mapping[str, frozenset[str]]
    """By `Facts.branches`."""
    lost: Sequence[Lost]
    repeated: Sequence[str]
    """Listed again, or copies of another file. They are read once."""
    listed: int
    """Distinct files, with those that are lost or beyond a trial's limit."""

    @property
    def common_branches(self) -> frozenset[str]:
        return frozenset.intersection(*self.branch_sets.values())

    @property
    def any_branches(self) -> frozenset[str]:
        return frozenset.union(*self.branch_sets.values())

    def lacking(self, branch: str) -> list[EventFile]:
        return [file for file in self.files if branch not in self.branch_sets[file.facts.branches]]


def find_files(
    job: Job,
    folder: Path,
    catalogue: Catalogue,
    driver: Callable[[], Driver] | None,
    limit: int | None,
    *,
    spot_check: bool = False,
) -> dict[str, DatasetFiles]:
    """`limit` takes each dataset's first files. A spot check spreads it over them, and adds absent local files."""
    listed = {name: expand(name, dataset, folder) for name, dataset in job.datasets.items()}
    distinct = {name: list(dict.fromkeys(sources)) for name, sources in listed.items()}
    used = {name: _spots(each, limit) if spot_check and limit else each[:limit] for name, each in distinct.items()}
    answers = catalogue.survey([source for each in used.values() for source in each], job.reading, driver)
    found = {}
    for name, sources in distinct.items():
        files: dict[tuple[str, str, int], EventFile] = {}
        lost, repeated = [], _repeats([source.name for source in listed[name]])
        for source in used[name]:
            if isinstance(answer := answers[source], Lost):
                lost.append(answer)
            elif (
                files.setdefault((answer.uuid, source.tree, answer.entries), EventFile(source, answer)).source != source
            ):
                repeated.append(source.name)
        if lost and not (job.reading.skip_bad_files and files):
            raise unreadable_files(name, lost, job)
        sets = {file.facts.branches: catalogue.branches[file.facts.branches] for file in files.values()}
        count = len(files) + len(lost) + len(sources) - len(used[name])
        found[name] = DatasetFiles(list(files.values()), sets, lost, repeated, count)
    _refuse_double_counting(job, found)
    return found


def unreadable_files(dataset: str, lost: Sequence[Lost], job: Job) -> InputError:
    lines = [f"  {each}" for each in lost[:10]] + ([f"  ... and {len(lost) - 10} more"] if len(lost) > 10 else [])
    fix = "Mend or remove them and run again: finished work is kept."
    if job.reading.skip_bad_files:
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


def _refuse_double_counting(job: Job, found: Mapping[str, DatasetFiles]) -> None:
    """Datasets of data with equal settings are added up, so they must not share a file."""
    owners: dict[tuple[str, str, str], str] = {}
    for name, dataset in job.datasets.items():
        if dataset.is_data:
            settings = digest(shaping(dataset, Affects.FIT))
            for file in found[name].files:
                other = owners.setdefault((settings, file.facts.uuid, file.source.tree), name)
                if other != name:
                    raise JobError(
                        f"datasets.{name}.files: {file.source.name} is also in dataset {other}, "
                        "so its events would count twice. Remove it from one."
                    )
