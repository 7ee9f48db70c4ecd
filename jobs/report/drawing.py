"""Turns a plot into its files. This runs on the workers."""

import io
import warnings
from dataclasses import dataclass

import matplotlib
import mplhep
from matplotlib.figure import Figure

from .content import Heading, Plot
from .style import STYLE, heading_axes
from .text import literal

_DPI, _CSS_DPI = 120, 96
_EXPERIMENTS = ("CMS", "ATLAS", "LHCb", "ALICE")


@dataclass(frozen=True)
class Drawn:
    png: bytes
    pdf: bytes
    width: int
    """In CSS pixels."""


def draw(plot: Plot, heading: Heading) -> Drawn | None:
    """Draw a plot under the report's style. None if it has nothing to show."""
    png, pdf = io.BytesIO(), io.BytesIO()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = plot.draw()
        if not any(axes.has_data() for axes in figure.axes):
            return None
        _add_heading(figure, heading)
        figure.savefig(png, format="png", dpi=_DPI, pil_kwargs={"compress_level": 3})
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Drawn(png.getvalue(), pdf.getvalue(), round(figure.get_figwidth() * _CSS_DPI))


def _add_heading(figure: Figure, heading: Heading) -> None:
    experiment, _, rest = heading.label.partition(" ")
    if experiment not in _EXPERIMENTS:
        experiment, rest = "", heading.label
    if heading.simulated and "simulat" not in rest.lower():
        rest = f"Simulation {rest}".strip()
    luminosity = f"{heading.luminosity_fb:.4g} fb$^{{-1}}$" if heading.luminosity_fb else ""
    energy = f"({heading.energy_tev:g} TeV)" if heading.energy_tev else ""
    if experiment or rest or luminosity or energy:
        right = f"{luminosity} {energy}".strip()
        axes = heading_axes(figure)
        mplhep.label.exp_label(
            ax=axes, exp=experiment, llabel=literal(rest), rlabel=right, loc=0, fontsize=(13, 10, 10, 10)
        )
