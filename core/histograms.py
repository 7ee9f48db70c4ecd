"""How histograms are laid out, in memory and in `histograms.root`.

A histogram has `Weight` storage and at most three axes, which is what ROOT can hold. Its name is made of
safe words, with `/` for folders. In the file it sits at `<dataset>/<name>`, and its systematic variations at
`<dataset>/variations/<systematic>_<up|down>/<name>`.
"""

from dataclasses import dataclass, field
from typing import Literal

from hist import Hist

Histograms = dict[str, Hist]
Direction = Literal["up", "down"]
DIRECTIONS: tuple[Direction, Direction] = ("up", "down")
MAX_CELLS = 2_000_000
"""The most cells that one histogram may have."""


def varied_name(name: str, systematic: str, direction: Direction) -> str:
    return f"variations/{systematic}_{direction}/{name}"


@dataclass(frozen=True)
class Filled:
    """What the fill stage made of one dataset."""

    histograms: Histograms
    """Merged over all chunks, and already multiplied by `scale`."""
    systematics: tuple[str, ...] = ()
    """The event-weight and jet-energy variations that were filled."""
    scale: float = 1.0
    """Cross section x luminosity / sum of weights; 1 for data and for simulation without a cross section."""
    cutflow: dict[str, int] = field(default_factory=dict)

    def variations(self, name: str) -> dict[str, tuple[Hist, Hist]]:
        """The (up, down) pair of histogram `name` for each systematic."""
        return {
            systematic: (
                self.histograms[varied_name(name, systematic, "up")],
                self.histograms[varied_name(name, systematic, "down")],
            )
            for systematic in self.systematics
        }
