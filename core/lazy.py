"""Public names that load on first use, so that importing a room costs nothing."""

import ast
import sys
from importlib import import_module
from pathlib import Path
from typing import Any


def export_lazily(package: str) -> None:
    """Make the names that a package imports under `if TYPE_CHECKING:` its public ones, each loaded when first used."""
    module = sys.modules[package]
    source = ast.parse(Path(str(module.__file__)).read_bytes())
    block = next(statement for statement in source.body if isinstance(statement, ast.If))
    origins = {}
    for statement in block.body:
        assert isinstance(statement, ast.ImportFrom)
        for alias in statement.names:
            origins[alias.name] = "." * statement.level + str(statement.module)

    def load(name: str) -> Any:
        if name not in origins:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(origins[name], package), name)

    vars(module).update(__getattr__=load, __all__=sorted(origins), __dir__=lambda: sorted(origins))
