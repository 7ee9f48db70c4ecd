"""`demitasse example`: a worked example's files, and simulated events to run it on."""

from collections.abc import Callable
from pathlib import Path

from ..core.errors import JobError, OutputError
from ..core.nanoaod import write_nanoaod
from ..simulation import hh4b, ttbar

_FOLDER = Path(__file__).with_name("examples")
_EVENTS: dict[str, dict[str, Callable[[Path], None]]] = {
    "ttbar": {
        "data.root": lambda path: write_nanoaod(path, ttbar.mixed_as_data(20_268, 30_402, seed=1)),  # 6 and 9 pb
        "ttbar.root": lambda path: write_nanoaod(path, ttbar.top_pairs(60_000, seed=2)),
        "wjets.root": lambda path: write_nanoaod(path, ttbar.w_and_jets(60_000, seed=2)),
    },
    "close_pair": {
        "multijet.root": lambda path: hh4b.write_multijet(path, 100_000, seed=1),
        "x700.root": lambda path: hh4b.write_signal(path, 8000, mass=700, seed=1),
    },
}


def write_example(name: str, folder: Path) -> Path:
    """Write the example into `folder`, and return its job file. No file is replaced."""
    if name not in _EVENTS:
        raise JobError(f"There is no example `{name}`, only {' and '.join(_EVENTS)}.")
    sources = sorted(_FOLDER.glob(f"{name}*"))
    for file in (*(source.name for source in sources), *_EVENTS[name]):
        if (folder / file).exists():
            raise OutputError(f"{folder / file} exists already. Choose another --out.")
    folder.mkdir(parents=True, exist_ok=True)
    for source in sources:
        (folder / source.name).write_bytes(source.read_bytes())
    for file, write in _EVENTS[name].items():
        write(folder / file)
    return folder / f"{name}.yaml"
