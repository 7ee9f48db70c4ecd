"""Sets the summary and the plots in one self-contained HTML page."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ...core.names import safe_name
from .content import Check, Section, Table, worst_first
from .drawing import Drawn

_CSS_DPI = 96
_TEMPLATES = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined)


def report_page(summary: Mapping[str, Any], sections: Sequence[Section], drawn: Mapping[str, Drawn]) -> bytes:
    """`report.html`. `drawn` are the plots that have something to show, by name."""
    images = {
        name: {
            "png": base64.b64encode(each.png).decode(),
            "pdf": f"plots/{safe_name(name)}.pdf",
            "width": round(each.width * _CSS_DPI),
        }
        for name, each in drawn.items()
    }
    page = _TEMPLATES.get_template("page.html").render(
        summary=summary,
        checks=worst_first([Check(**check) for check in summary["checks"]]),
        sections=[*sections, _cutflows(summary), _provenance(summary)],
        images=images,
        job=yaml.safe_dump(summary["job"], sort_keys=False, default_flow_style=None, allow_unicode=True),
    )
    return page.encode()


def index_page(summaries: Mapping[str, Mapping[str, Any]], pictures: Mapping[str, bytes]) -> bytes:
    """The demo's front page: each job's answer and one plot, by the name of its folder."""
    images = {name: base64.b64encode(png).decode() for name, png in pictures.items()}
    return _TEMPLATES.get_template("index.html").render(summaries=summaries, images=images).encode()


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
