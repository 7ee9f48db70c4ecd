"""Opens every input file once, and remembers what it found until the file changes."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import BaseModel, ValidationError

from ..clusters import Cluster
from ..engine import credentials
from ..engine.files import FileFacts, Lost, Reading, Source
from ..engine.reading import close_files, stamp, survey
from ..engine.storage import is_remote, needs_credentials
from ..keys import digest, room_digest
from ..progress import progress, say


class Catalogue(BaseModel):
    code: str
    facts: dict[str, FileFacts] = {}
    branches: dict[str, frozenset[str]] = {}
    """By `FileFacts.branches`."""

    @classmethod
    def load(cls, path: Path | None) -> "Catalogue":
        empty = cls(code=room_digest("jobs.engine"))
        try:
            stored = cls.model_validate_json(path.read_bytes()) if path else empty
        except (FileNotFoundError, ValidationError):
            return empty
        return stored if stored.code == empty.code else empty

    def survey(
        self, sources: Sequence[Source], reading: Reading, cluster: Cluster | None
    ) -> Mapping[Source, FileFacts | Lost]:
        """On workers where there is a `cluster`, which starts only if a file must be opened."""
        known = {source: self.facts.get(_name(source)) for source in sources}
        found: dict[Source, FileFacts | Lost] = {
            source: facts for source, facts in known.items() if facts and _is_unchanged(source, facts)
        }
        unknown = [(source, facts) for source, facts in known.items() if source not in found]
        if not unknown:
            return found
        urls = [url for source, _ in unknown for url in source.replicas]
        if any(map(needs_credentials, urls)) and (notice := credentials.notice()):
            say(notice)
        if cluster:
            answers = cluster.driver_for(urls).survey(unknown, reading)
        else:
            answers = ((source, survey(source, reading, facts)) for source, facts in unknown)
        with progress("Opening", "files") as update:
            update(len(found), len(known))
            for source, answer in answers:
                if isinstance(answer, tuple):
                    facts, names = answer
                    self.facts[_name(source)] = facts
                    self.branches.setdefault(facts.branches, frozenset(names))
                found[source] = answer if isinstance(answer, Lost) else self.facts[_name(source)]
                update(len(found), len(known))
        close_files()
        return found


def _name(source: Source) -> str:
    return digest(source.replicas, source.tree, source.aliases)


def _is_unchanged(source: Source, facts: FileFacts) -> bool:
    return not is_remote(source.name) and Path(source.name).is_file() and stamp(source.name, 0) == facts.stamp
