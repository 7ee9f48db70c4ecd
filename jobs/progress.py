"""Progress bars on a terminal, and plain lines in a log file."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

_LOG_SECONDS = 15
_TELLING_RATE = 100


def say(message: str) -> None:
    Console(stderr=True).print(message, markup=False, highlight=False, soft_wrap=True, emoji=False)


@contextmanager
def progress(label: str, unit: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function to call with (done, total). Ends with one line that gives the time taken."""
    console = Console(stderr=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn())
    bar = Progress(*columns, TextColumn("{task.fields[pace]}"), console=console, transient=True)
    task = bar.add_task(label, total=None, pace="")
    started = logged = time.monotonic()
    first: int | None = None
    latest = 0

    def update(done: int, total: int) -> None:
        nonlocal logged, first, latest
        now, latest = time.monotonic(), done
        first = done if first is None else first
        rate = (done - first) / max(now - started, 1e-9)
        pace = f"{_duration((total - done) / rate)} left" if rate else ""
        if rate >= _TELLING_RATE:
            pace = f"{rate:,.0f} {unit}/s, {pace}"
        bar.update(task, completed=done, total=total, pace=pace)
        if not console.is_interactive and now - logged > _LOG_SECONDS:
            logged = now
            say(f"{label}: {done:,} of {total:,} {unit}, {pace}")

    if console.is_interactive or console.is_jupyter:
        bar.start()
    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()
    amount = f"{latest:,} {unit} in " if latest else ""
    say(f"{label}: {amount}{_duration(time.monotonic() - started)}")


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
