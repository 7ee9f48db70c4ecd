"""`run_processor`, which stands in for coffea's Runner."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cloudpickle
from coffea.nanoevents import NanoAODSchema
from coffea.processor import ProcessorABC
from coffea.processor.accumulator import iadd
from distributed import Client

from ...core.errors import JobError
from ...core.names import safe_name
from ...core.settings import Affects
from ..cluster_settings import ClusterSettings
from ..clusters import Cluster
from ..engine.any_processor import AnyProcessor
from ..engine.driver import Driver, Pass
from ..engine.files import Access, EventFile, Lost, Reading
from ..engine.shipping import Copier
from ..engine.tasks import DatasetWork
from ..failures import explained, with_changes
from ..fingerprint import fingerprint
from ..folder import OutputFolder, locked_folder
from ..keys import digest
from ..planning.catalogue import Catalogue
from ..planning.dataset_files import unreadable_files
from ..progress import say
from ..stages.passes import Passes, Resumable
from .filesets import Fileset, Listing, listings


def run_processor(
    fileset: Fileset,
    processor: Any,
    *,
    client: Client | None = None,
    out: str | Path | None = None,
    schema: Any = NanoAODSchema,
    treename: str | None = None,
    chunk_size: int | None = None,
    workers: int | None = None,
    skip_bad_files: bool = False,
    cache: str | Path | None = None,
) -> Any:
    """Run a coffea processor over a fileset, and return what coffea's `Runner` would.

    `processor` is a `ProcessorABC` or a function of the events. Without a `client`, it runs on `workers` local
    processes. Given a folder `out`, a later call resumes from the finished files, unless the code has changed.
    `treename` is the tree of all files whose dataset names none. Left out, it is each file's own, or `Events`.
    `cache` is a folder or URL that keeps the branches that were read.
    """
    with explained(), ExitStack() as stack:
        reading = with_changes(Access(), chunk_size=chunk_size, skip_bad_files=skip_bad_files, cache=cache)
        cluster = stack.enter_context(Cluster(with_changes(ClusterSettings(), workers=workers), Path.cwd(), client))
        folder = stack.enter_context(locked_folder(out or stack.enter_context(TemporaryDirectory())))
        run = ProcessorRun(listings(fileset, treename, Path.cwd()), processor, schema, reading, Path.cwd())
        return run.into(folder, cluster).output


@dataclass(frozen=True)
class Processed:
    output: Any
    datasets: dict[str, dict[str, Any]]
    """Their numbers of events and files, and the files that were lost."""


@dataclass(frozen=True)
class ProcessorRun:
    datasets: Mapping[str, Listing]
    processor: Any
    schema: Any
    reading: Reading
    code_folder: Path
    """Where relative paths in the processor's code start."""

    def into(self, folder: OutputFolder, cluster: Cluster) -> Processed:
        code_key, works = self.works()
        catalogue = Catalogue.load(folder.state / "files.json")
        files, lost = self.files(catalogue, cluster)
        folder.write_state(folder.state / "files.json", catalogue.model_dump_json().encode())
        passes = {}
        for name, work in works.items():
            key = digest(code_key, name, fingerprint(self.datasets[name].metadata, Affects.FIT, self.code_folder))
            checkpoint = folder.state / "process" / f"{safe_name(str(name))}.zip"
            passes[name] = Resumable(Pass(work, files[name]), checkpoint, key)
        tallies = {name: each.load() for name, each in passes.items()}

        def driver() -> Driver:
            cluster.use_cache(self.reading)
            return cluster.driver

        with closing(Passes("Processing", passes, tallies, folder).advance(driver)) as results:
            for name, added, _ in results:
                lost[name] += self._skipped(name, list(added.lost.values()), lost[name])

        outputs = [tally.output for tally in tallies.values() if tally.output is not None]
        if not outputs:
            raise JobError("The fileset has no file that can be read, so there is no output.")
        output = outputs[0]
        for other in outputs[1:]:
            output = iadd(output, other)
        if hasattr(self.processor, "postprocess") and (finished := self.processor.postprocess(output)) is not None:
            output = finished
        described = {
            name: {
                "events": tally.totals.events,
                "files": len(tally.totals.files),
                "lost": [each.model_dump() for each in lost[name]],
            }
            for name, tally in tallies.items()
        }
        return Processed(output, described)

    def works(self) -> tuple[str, dict[str, DatasetWork]]:
        """A key of the code, and what workers do to each dataset."""
        if isinstance(self.processor, type) or not (
            isinstance(self.processor, ProcessorABC) or callable(self.processor)
        ):
            raise JobError(f"The processor must be an instance of ProcessorABC or a function, not {self.processor!r}.")
        with _pickling_left_as_it_was():
            # This also finds the user's modules, which then travel by value.
            key = fingerprint((self.processor, self.schema), Affects.FIT, self.code_folder)
            processor, schema = Copier(self.processor), Copier(self.schema)
        return key, {
            name: DatasetWork(
                name, AnyProcessor(processor, schema, {"dataset": name, **listing.metadata}), (), self.reading
            )
            for name, listing in self.datasets.items()
        }

    def files(
        self, catalogue: Catalogue, cluster: Cluster | None
    ) -> tuple[dict[str, list[EventFile]], dict[str, list[Lost]]]:
        """Each dataset's files that can be opened, and those that are skipped."""
        sources = [source for listing in self.datasets.values() for _, source in listing.files]
        found = catalogue.survey(sources, self.reading, cluster)
        files: dict[str, list[EventFile]] = {name: [] for name in self.datasets}
        lost: dict[str, list[Lost]] = {}
        for name, listing in self.datasets.items():
            seen: Counter[str] = Counter()
            unreadable = []
            for given_name, source in listing.files:
                seen[given_name] += 1
                facts = found[source]
                if isinstance(facts, Lost):
                    unreadable.append(facts)
                elif source.steps_end not in (None, facts.entries):
                    raise JobError(f"The `steps` of {given_name} leave events out. Files are read whole: remove them.")
                else:
                    files[name].append(EventFile(source, facts, (given_name, seen[given_name])))
            lost[name] = self._skipped(name, unreadable, [])
        return files, lost

    def _skipped(self, dataset: str, lost: list[Lost], known: list[Lost]) -> list[Lost]:
        if lost and not self.reading.skip_bad_files:
            raise unreadable_files(dataset, lost, self.reading)
        new = [each for each in lost if each not in known]
        for each in new:
            say(f"Left out of {dataset}: {each}")
        return new


@contextmanager
def _pickling_left_as_it_was() -> Iterator[None]:
    """The caller may go on to use coffea's Runner, whose workers import these modules."""
    before = cloudpickle.cloudpickle.list_registry_pickle_by_value()
    try:
        yield
    finally:
        cloudpickle.cloudpickle._PICKLE_BY_VALUE_MODULES.intersection_update(before)
