"""Draws the plots, and sets them in one self-contained HTML page."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import yaml
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ...core.names import safe_name
from .content import Plot, Section, Table
from .style import STYLE

_DPI = 120
_TEMPLATES = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined)


def report_files(
    summary: Mapping[str, Any], sections: Sequence[Section], label: str | None, progress: Callable[[int, int], None]
) -> Iterator[tuple[str, bytes]]:
    """Each plot as PNG and PDF, then `report.html`, with their paths in the output folder."""
    plots = [plot for section in sections for plot in section.plots]
    images = {}
    progress(0, len(plots))
    for done, plot in enumerate(plots, 1):
        png, pdf, width = _draw(plot, label)
        stem = f"plots/{safe_name(plot.name)}"
        images[plot.name] = {"png": base64.b64encode(png).decode(), "pdf": f"{stem}.pdf", "width": width}
        yield f"{stem}.png", png
        yield f"{stem}.pdf", pdf
        progress(done, len(plots))
    page = _TEMPLATES.get_template("page.html").render(
        summary=summary,
        sections=[*sections, _cutflows(summary), _provenance(summary)],
        images=images,
        job=yaml.safe_dump(summary["job"], sort_keys=False, default_flow_style=None, allow_unicode=True),
    )
    yield "report.html", page.encode()


def index_page(summaries: Mapping[str, Mapping[str, Any]], pictures: Mapping[str, bytes]) -> bytes:
    """The demo's front page: each job's answer and one plot, by the name of its folder."""
    images = {name: base64.b64encode(png).decode() for name, png in pictures.items()}
    return _TEMPLATES.get_template("index.html").render(summaries=summaries, images=images).encode()


def _draw(plot: Plot, label: str | None) -> tuple[bytes, bytes, int]:
    """The PNG, the PDF, and the width in CSS pixels."""
    png, pdf = io.BytesIO(), io.BytesIO()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = plot.draw()
        if label:
            figure.text(0.01, 0.99, label, va="top", weight="bold", parse_math=False)
        figure.savefig(png, format="png", dpi=_DPI, pil_kwargs={"compress_level": 3})
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return png.getvalue(), pdf.getvalue(), round(figure.get_figwidth() * 96)


def _cutflows(summary: Mapping[str, Any]) -> Section:
    tables = [
        *_cutflow_tables(summary, "cutflow", "Events left after each cut.", "{:,}"),
        *_cutflow_tables(summary, "weighted_cutflow", "Yields of simulation, with the generator weight.", "{:,.5g}"),
    ]
    return Section("Cutflows", tables=tables)


def _cutflow_tables(summary: Mapping[str, Any], key: str, caption: str, form: str) -> list[Table]:
    """Datasets with the same cuts share a table."""
    groups: dict[tuple[str, ...], list[list[str]]] = {}
    for name, dataset in summary["datasets"].items():
        if flow := dataset[key]:
            groups.setdefault(tuple(flow), []).append([name, *map(form.format, flow.values())])
    return [Table(caption, ["Dataset", *cuts], rows) for cuts, rows in groups.items()]


def _provenance(summary: Mapping[str, Any]) -> Section:
    datasets = [
        [
            name,
            each["kind"],
            f"{each['files']} of {each['files_listed']}",
            f"{each['events']:,}",
            "" if each["sum_of_weights"] is None else f"{each['sum_of_weights']:.6g}",
            f"{each['scale']:.4g}",
        ]
        for name, each in summary["datasets"].items()
    ]
    models = [[name, model["source"], model["sha256"][:16]] for name, model in summary["models"].items()]
    tables = [
        Table("Inputs", ["Dataset", "Kind", "Files", "Events", "Sum of weights", "Scale"], datasets),
        Table("Models", ["Model", "Source", "SHA-256"], models),
    ]
    versions = ", ".join(f"{name} {version}" for name, version in summary["versions"].items())
    return Section("Provenance", [f"Made with {versions}."], [table for table in tables if table.rows])
