"""Lays the experiment's label over a drawn plot, so that another label needs no new drawing."""

import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import mplhep
from matplotlib.figure import Figure
from PIL import Image
from pypdf import PdfReader, PdfWriter

from .content import Heading
from .drawing import Drawn, report_style, saved
from .style import heading_axes
from .text import literal

_EXPERIMENTS = ("CMS", "ATLAS", "LHCb", "ALICE")
_THREADS = 4
_STRIP_HEIGHT = 0.5
"""In inches."""


def with_heading(plots: Sequence[Drawn], heading: Heading) -> list[Drawn]:
    strips = {width: _strip(heading, width) for width in {plot.width for plot in plots}}
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(lambda plot: _under(plot, strips[plot.width]), plots))


def _under(plot: Drawn, strip: Drawn) -> Drawn:
    return replace(plot, png=_png_under(plot.png, strip.png), pdf=_pdf_under(plot.pdf, strip.pdf))


def _strip(heading: Heading, width: float) -> Drawn:
    experiment, _, rest = heading.label.partition(" ")
    if experiment not in _EXPERIMENTS:
        experiment, rest = "", heading.label
    if heading.simulated and "simulat" not in rest.lower():
        rest = f"Simulation {rest}".strip()
    luminosity = f"{heading.luminosity_fb:.4g} fb$^{{-1}}$" if heading.luminosity_fb else ""
    energy = f"({heading.energy_tev:g} TeV)" if heading.energy_tev else ""
    with report_style():
        figure = Figure(figsize=(width, _STRIP_HEIGHT))
        mplhep.label.exp_label(
            ax=heading_axes(figure),
            exp=experiment,
            llabel=literal(rest),
            rlabel=f"{luminosity} {energy}".strip(),
            loc=0,
            fontsize=(13, 10, 10, 10),
        )
        return saved(figure, transparent=True)


def _png_under(plot: bytes, strip: bytes) -> bytes:
    picture, label = (Image.open(io.BytesIO(each)) for each in (plot, strip))
    opaque, file = picture.convert("RGB"), io.BytesIO()
    opaque.paste(label, mask=label)
    opaque.save(file, "png", compress_level=3, dpi=picture.info["dpi"])
    return file.getvalue()


def _pdf_under(plot: bytes, strip: bytes) -> bytes:
    document, file = PdfWriter(clone_from=io.BytesIO(plot)), io.BytesIO()
    page, label = document.pages[0], PdfReader(io.BytesIO(strip)).pages[0]
    page.merge_translated_page(label, 0, page.mediabox.height - label.mediabox.height)
    page.compress_content_streams()
    document.write(file)
    return file.getvalue()
