"""Training arrays on disk, so that memory does not grow with the sample."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from ...core.arrays import Columns
from ...core.errors import TrainingError

_INTEGERS = {"ieta": np.int16, "iphi": np.int16, "hit_count": np.int16, "hit_cells": np.uint16}
"""All other columns are held as float32."""
_BY_HIT = ("hit_cells", "hit_energies")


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
    try:
        for batch in batches:
            if not files:
                files = {name: TemporaryFile(dir=folder) for name in batch}  # noqa: SIM115
            if batch.keys() != files.keys():
                raise TrainingError(f"Some training batches have {', '.join(files)}, and others {', '.join(batch)}.")
            if len({len(values) for name, values in batch.items() if name not in _BY_HIT}) > 1:
                raise TrainingError(f"The columns of a training batch ({', '.join(batch)}) differ in length.")
            for name, values in batch.items():
                files[name].write(np.ascontiguousarray(values, _INTEGERS.get(name, np.float32)).data)
        if not files or not all(file.tell() for file in files.values()):
            raise TrainingError("There are no photons to train on. Check the training datasets and their selection.")
        digest, columns = hashlib.sha256(), {}
        for name, file in files.items():
            file.seek(0)
            digest.update(hashlib.file_digest(file, "sha256").digest())  # type: ignore[call-overload]
            columns[name] = np.asarray(np.memmap(file, _INTEGERS.get(name, np.float32), mode="c"))
        yield Stored(columns, digest.hexdigest())
    finally:
        for file in files.values():
            file.close()
