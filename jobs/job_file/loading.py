"""Reads a job file, and finds its analysis."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from ...core.errors import JobError
from ...core.names import did_you_mean
from ...core.settings import SettingsT
from ..analysis import Analysis
from ..job import Job
from .mistakes import describe
from .user_code import BUILT_IN, forget_imports, import_object

JobSource = str | Path | Mapping[str, Any]
"""A job file, or its content with paths relative to the working directory."""


@dataclass(frozen=True)
class LoadedJob:
    job: Job
    analysis: Analysis[Any, Any]
    folder: Path
    """Where relative paths start."""


PROCESSOR = "processor"
_NAMES = (*BUILT_IN, PROCESSOR)
_MOST_VALUES, _MOST_LEVELS = 500_000, 40


class _Loader(yaml.SafeLoader):
    def compose_document(self) -> yaml.Node | None:
        document = super().compose_document()
        if document is not None:
            _expanded_size(document, {}, 0)
        return document

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        """YAML lets the last of two equal keys win, which would silently drop a dataset or a cut."""
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != "tag:yaml.org,2002:merge":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"`{key.value}` is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def _expanded_size(node: yaml.Node, sizes: dict[int, int], level: int) -> int:
    """A few anchors that refer to one another can stand for billions of values."""
    if id(node) not in sizes:
        if level > _MOST_LEVELS:
            raise RecursionError
        inner = [] if isinstance(node, yaml.ScalarNode) else node.value
        children = [part for pair in inner for part in pair] if isinstance(node, yaml.MappingNode) else inner
        sizes[id(node)] = 1 + sum(_expanded_size(child, sizes, level + 1) for child in children)
    if sizes[id(node)] > _MOST_VALUES:
        raise JobError(
            f"line {node.start_mark.line + 1}: with its anchors written out, this has over {_MOST_VALUES:,} values, "
            "which is the limit. Long lists of files belong in a .txt file."
        )
    return sizes[id(node)]


def _decimal(loader: yaml.SafeLoader, node: yaml.ScalarNode) -> int | str:
    """YAML 1.1 reads 0500 as octal and 1:30 as ninety."""
    return int(node.value) if re.fullmatch(r"[-+]?\d+(_\d{3})*", node.value) else node.value


_Loader.add_constructor("tag:yaml.org,2002:int", _decimal)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)
_Loader.add_implicit_resolver(  # YAML 1.1 takes 1e-3 for text.
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)


def read_job(source: JobSource) -> tuple[Mapping[str, Any], Path]:
    """A job's content, and the folder that its relative paths start from."""
    forget_imports()
    if isinstance(source, Mapping):
        return source, Path.cwd()
    return _read(Path(source)), Path(source).absolute().parent


def load_job(source: JobSource) -> LoadedJob:
    return analysis_job(*read_job(source))


def analysis_job(content: Mapping[str, Any], folder: Path) -> LoadedJob:
    name = content.get("analysis")
    if not isinstance(name, str):
        raise JobError(f"analysis: is required. Give one of {', '.join(_NAMES)}, or `module:object`.")
    if name == PROCESSOR:
        raise JobError("analysis: `processor` jobs can only be run and checked.")
    analysis = load_analysis(name, folder)
    return LoadedJob(validated(analysis.settings, content, folder), analysis, folder)


def validated(settings: type[SettingsT], content: Mapping[str, Any], folder: Path) -> SettingsT:
    try:
        return settings.model_validate(content, context={"folder": folder})
    except ValidationError as error:
        raise JobError(describe(error, settings, content)) from None


def load_analysis(name: str, folder: Path) -> Analysis[Any, Any]:
    if name not in BUILT_IN and ":" not in name:
        raise JobError(
            f"analysis: `{name}` is not one of {', '.join(_NAMES)}, nor `module:object`." + did_you_mean(name, _NAMES)
        )
    analysis = import_object(BUILT_IN.get(name, name), folder, "analysis")
    if not isinstance(analysis, Analysis):
        raise JobError(
            f"analysis: `{name}` is a {type(analysis).__name__}, not an Analysis. "
            "For a ReweightedSearch, name what its `analysis()` returns."
        )
    return analysis


def _read(path: Path) -> Mapping[str, Any]:
    try:
        content = yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise JobError(f"cannot be read: {error.strerror}.") from error
    except RecursionError:
        raise JobError(f"has lists or sections nested more than {_MOST_LEVELS} deep, which is the limit.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise JobError(f"line {line}: {error.problem}. Check the indentation (spaces only) and brackets.") from error
    except yaml.YAMLError as error:
        raise JobError(f"is not UTF-8 text ({str(error).splitlines()[0]}). Save it as UTF-8.") from error
    if not isinstance(content, dict):
        raise JobError("holds no `key: value` lines. `demitasse init` prints a job file to start from.")
    return content
