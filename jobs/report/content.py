"""What an analysis puts in its report. All text is plain: the page escapes it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool | None
    """None where the job has too little to tell."""
    detail: str
    """One sentence, with the measured figure and the criterion."""


@dataclass(frozen=True)
class Plot:
    name: str
    """Its file name in `plots/`, unique within the report."""
    caption: str
    draw: Callable[[], "Figure"]
    """Called under the report's style."""


@dataclass(frozen=True)
class Table:
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Section:
    title: str
    text: Sequence[str] = ()
    """Paragraphs."""
    tables: Sequence[Table] = ()
    plots: Sequence[Plot] = ()
    order: int = 50
    """Sections with a lower one come first. A search's limits have 20, and the rest of its own from 30 to 45."""


@dataclass(frozen=True)
class Findings:
    answer: Sequence[str]
    """The main results, a sentence each. They open the report and end the run in the terminal."""
    checks: Sequence[Check]
    sections: Sequence[Section]
