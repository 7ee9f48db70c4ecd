"""Training arrays on disk, so that memory does not grow with the sample."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np

from ...core.arrays import Columns
from ...core.errors import TrainingError


@dataclass(frozen=True)
class Stored:
    columns: Columns
    """Mapped from disk."""
    digest: str
    """Of the values, however they were cut into batches."""


@contextmanager
def stored(batches: Iterable[Columns], folder: Path | None) -> Iterator[Stored]:
    """Join batches end to end in nameless files in `folder`, which even a killed process does not leave behind."""
    files: dict[str, IO[bytes]] = {}
    types: dict[str, np.dtype[Any]] = {}
    try:
        for batch in batches:
            if not files:
                files = {name: TemporaryFile(dir=folder) for name in batch}  # noqa: SIM115
                types = {name: np.dtype(np.float32) if a.dtype.kind == "f" else a.dtype for name, a in batch.items()}
            if batch.keys() != files.keys():
                raise TrainingError(f"Some training batches have {', '.join(files)}, and others {', '.join(batch)}.")
            for name, values in batch.items():
                files[name].write(np.ascontiguousarray(values, types[name]).data)
        if not files or not all(file.tell() for file in files.values()):
            raise TrainingError("There are no photons to train on. Check the training datasets and their selection.")
        digest, columns = hashlib.sha256(), {}
        for name, file in files.items():
            file.seek(0)
            digest.update(hashlib.file_digest(file, "sha256").digest())  # type: ignore[arg-type]
            columns[name] = np.asarray(np.memmap(file, types[name], mode="c"))
        yield Stored(columns, digest.hexdigest())
    finally:
        for file in files.values():
            file.close()
