"""The output folder: one run at a time, atomic writes, and no finished work or edit of the user's is lost."""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..core.errors import OutputError

STATE = ".demitasse"
"""Checkpoints, keys and the list of our files."""
EARLIER = "earlier"
"""Where files go that a run would otherwise destroy."""
_USUAL = ("summary.json", "histograms.root", "report.html", "workspace.json", "datacard.txt")


class OutputFolder:
    def __init__(self, root: Path) -> None:
        self.root, self.state = root, root / STATE
        self._journal = self.state / "owned"
        self._owned = set(self._journal.read_text().split()) if self._journal.exists() else set()
        self._digest_journal = self.state / "written"
        lines = self._digest_journal.read_text().splitlines() if self._digest_journal.exists() else []
        self._digests = dict(line.split() for line in lines if len(line.split()) == 2)
        self._aside = root / EARLIER / time.strftime("%Y-%m-%d_%H%M%S")
        while self._aside.exists():
            self._aside = self._aside.with_name(f"{self._aside.name}_")
        self._unedited_aside: list[str] = []

    def owned(self, prefix: str = "") -> list[str]:
        """Our files that exist, by path within the folder."""
        return sorted(name for name in self._owned if name.startswith(prefix) and (self.root / name).is_file())

    def is_whole(self) -> bool:
        return len(self.owned()) == len(self._owned)

    def forget_deleted(self) -> None:
        self.remove(self._owned - set(self.owned()))

    def require_free(self, names: Iterable[str]) -> None:
        for name in names:
            path = self.root / name
            if Path(name).is_absolute() or ".." in Path(name).parts:
                raise OutputError(f"{name} would lie outside {self.root}.")
            if name not in self._owned and os.path.lexists(path):
                raise OutputError(f"{path} exists and demitasse did not write it. Move it, or choose another --out.")

    def claim(self, names: Iterable[str]) -> None:
        """Noted before the files appear, so that a crash cannot leave one that looks foreign."""
        new = [name for name in names if name not in self._owned]
        self.require_free(new)
        if new:
            with self._journal.open("a") as journal:
                journal.write("\n" + "\n".join(new))
            self._owned.update(new)

    def write(self, name: str, content: bytes) -> None:
        """A model, or a file that the user has edited, is set aside before another takes its place."""
        path = self.root / name
        replaces = name in self._owned and path.is_file() and path.read_bytes() != content
        if replaces and (name.startswith("models/") or self._is_edited(name)):
            self.set_aside([name], keep=True)
        self.claim([name])
        self.write_state(path, content)
        self._digests[name] = hashlib.sha256(content).hexdigest()
        with self._digest_journal.open("a") as journal:
            journal.write(f"\n{name} {self._digests[name]}")

    def set_aside(self, names: Iterable[str], *, keep: bool = False) -> None:
        """Move files of ours to `earlier/`. Unless told to `keep` them, `discard_replaced` removes the unedited
        ones."""
        names = [name for name in names if (self.root / name).is_file()]
        for name in names:
            if not (keep or self._is_edited(name)):
                self._unedited_aside.append(name)
            (self._aside / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(self.root / name, self._aside / name)
        self.remove(names)

    def discard_replaced(self) -> None:
        for name in self._unedited_aside:
            (self._aside / name).unlink(missing_ok=True)
        for folder in [*sorted(self._aside.rglob("*"), reverse=True), self._aside, self._aside.parent]:
            with suppress(OSError):
                folder.rmdir()

    @property
    def kept_aside(self) -> Path | None:
        """The folder of the files that this run has set aside, if there are any."""
        return self._aside if self._aside.exists() else None

    def _is_edited(self, name: str) -> bool:
        return self._digests.get(name) != hashlib.sha256((self.root / name).read_bytes()).hexdigest()

    def write_json(self, name: str, content: object) -> None:
        self.write(name, json.dumps(content, indent=1, allow_nan=False).encode() + b"\n")

    def write_state(self, path: Path, content: bytes) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{path.name}.partial")
        try:
            partial.write_bytes(content)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def remove(self, names: Iterable[str]) -> None:
        """Delete files of ours. What appears under their names later is not ours until it is claimed."""
        gone = self._owned.intersection(names)
        if not gone:
            return
        for name in gone:
            (self.root / name).unlink(missing_ok=True)
        for parent in sorted({(self.root / name).parent for name in gone} - {self.root}, reverse=True):
            with suppress(OSError):
                parent.rmdir()
        self._owned -= gone
        self.write_state(self._journal, "\n".join(sorted(self._owned)).encode())
        digests = (f"{name} {digest}" for name, digest in self._digests.items() if name in self._owned)
        self.write_state(self._digest_journal, "\n".join(digests).encode())


@contextmanager
def locked_folder(path: str | Path) -> Iterator[OutputFolder]:
    """The system releases the lock when a process dies, so a killed run never blocks the next."""
    root = Path(path).absolute()
    lock = FileLock(root / STATE / "lock", blocking=False)
    try:
        (root / STATE).mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise OutputError(f"Another run is using {root}. Wait for it, or choose another --out.") from error
    except OSError as error:
        raise OutputError(f"Cannot write to {root}: {error.strerror}.") from error
    try:
        folder = OutputFolder(root)
        folder.require_free(_USUAL)
        yield folder
    finally:
        lock.release()
