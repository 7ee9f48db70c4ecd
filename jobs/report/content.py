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
    is_notice: bool = False
    """Whether no result rests on it, so that it is no failure of the job."""

    @property
    def mark(self) -> str:
        if self.passed is False:
            return "note" if self.is_notice else "fail"
        return "pass" if self.passed else "open"


def worst_first(checks: Sequence[Check]) -> list[Check]:
    return sorted(checks, key=lambda check: ("fail", "note", "open", "pass").index(check.mark))


@dataclass(frozen=True)
class Heading:
    """What stands above every plot."""

    label: str
    simulated: bool
    luminosity_fb: float | None
    energy_tev: float | None


@dataclass(frozen=True)
class Plot:
    name: str
    """Its file name in `plots/`, unique within the report."""
    caption: str
    draw: Callable[[], "Figure"]
    """Called under the report's style, on a worker."""
    panels: Sequence["Plot"] = ()
    """Its panels as plots of their own, which get files but no place on the page."""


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
    headline: Table | None = None
    """A short table that comes before the answer."""
