"""Turns a plot into its files, without the heading. This runs on the workers."""

import gc
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import matplotlib
from matplotlib.figure import Figure

from .content import Plot
from .style import STYLE

_DPI = 120


@dataclass(frozen=True)
class Drawn:
    png: bytes
    pdf: bytes
    width: float
    """In inches."""


def draw(plot: Plot) -> Drawn | None:
    """Draw a plot under the report's style. None if it has nothing to show."""
    gc.collect()  # A figure's parts refer to one another, so the earlier ones would pile up.
    with report_style():
        figure = plot.draw()
        return saved(figure) if any(axes.has_data() for axes in figure.axes) else None


@contextmanager
def report_style() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def saved(figure: Figure, *, transparent: bool = False) -> Drawn:
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=_DPI, transparent=transparent, pil_kwargs={"compress_level": 1})
    figure.savefig(pdf, format="pdf", transparent=transparent, metadata={"CreationDate": None})
    return Drawn(png.getvalue(), pdf.getvalue(), figure.get_figwidth())
