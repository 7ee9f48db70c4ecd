"""Finds `module:object`, and tells the user's own modules from the libraries that workers have."""

import importlib
import importlib.machinery
import pkgutil
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from ...core.errors import JobError
from ...core.names import did_you_mean

BUILT_IN = {
    name: f"demitasse.analyses.{name}:ANALYSIS" for name in ("hh4b", "yxh", "merged_photon", "haa", "templates")
}
_MAIN = ("__main__", "__mp_main__")
_named_packages: set[str] = set()
"""The top-level packages that a job has named. They are the user's even where they are installed."""
_imported_here: set[str] = set()
"""For the job that was loaded last."""


def forget_imports() -> None:
    """Have the next job import the user's modules anew, since they may have been edited."""
    for name in _imported_here:
        sys.modules.pop(name, None)
    _imported_here.clear()
    importlib.invalidate_caches()


def import_object(reference: str, folder: Path, key: str, *, travels: bool = True) -> Any:
    """Import `module:object` as it is on disk now. With `travels`, the user's modules go to the workers by value."""
    module_name, _, attribute = reference.partition(":")
    if not module_name or not attribute:
        raise JobError(f"{key}: `{reference}` is not of the form `module:object`.")
    package = module_name.partition(".")[0]
    try:
        if package in ("demitasse", *_MAIN):
            module = importlib.import_module(module_name)
        elif travels:
            _named_packages.add(package)
            with _searching(folder), _afresh(package, folder):
                module = importlib.import_module(module_name)
        else:
            with _searching(folder):
                module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise JobError(
            f"{key}: cannot import `{error.name}`. Put it beside the job file, or install it in this environment."
        ) from error
    if not hasattr(module, attribute.partition(".")[0]):
        raise JobError(f"{key}: `{module_name}` has no `{attribute}`.{did_you_mean(attribute, vars(module))}")
    return pkgutil.resolve_name(reference)


@contextmanager
def _searching(folder: Path) -> Iterator[None]:
    search_path = list(sys.path)
    sys.path[:0] = [str(folder), str(Path.cwd())]
    try:
        yield
    finally:
        sys.path[:] = search_path


@contextmanager
def _afresh(package: str, folder: Path) -> Iterator[None]:
    """Hide the copies that a notebook has imported. Those that are not imported again come back afterwards."""

    def may_be_stale(name: str, module: ModuleType) -> bool:
        if name in _MAIN or name in _imported_here or not is_users(module):
            return False
        return name.partition(".")[0] == package or str(vars(module).get("__file__")).startswith(str(folder))

    hidden = {name: sys.modules.pop(name) for name, module in list(sys.modules.items()) if may_be_stale(name, module)}
    before, loader = set(sys.modules), importlib.machinery.SourceFileLoader
    cached_code = loader.get_code

    def get_code(self: Any, name: str) -> Any:
        # Cached bytecode misses an edit of equal length within one second.
        if _is_users_file(name, self.path):
            return self.source_to_code(self.get_data(self.path), self.path)
        return cached_code(self, name)

    loader.get_code = get_code  # type: ignore[method-assign, assignment]
    try:
        yield
    finally:
        del loader.get_code
        for name in set(sys.modules) - before:
            if is_users(sys.modules[name]):
                _imported_here.add(name)
                send_by_value(sys.modules[name])
        for name, module in hidden.items():
            sys.modules.setdefault(name, module)


def send_by_value(module: ModuleType | None) -> None:
    if module is not None and module.__name__ not in _MAIN and sys.modules.get(module.__name__) is module:
        cloudpickle.register_pickle_by_value(module)


def is_users(code: Any) -> bool:
    """Whether a module, function or class is the user's own, so that workers cannot be expected to have it."""
    if isinstance(code, ModuleType):
        namespace = vars(code)
    elif hasattr(code, "__globals__"):
        namespace = code.__globals__
    elif (module := sys.modules.get(getattr(code, "__module__", ""))) is not None:
        namespace = vars(module)
    else:
        return isinstance(code, type)  # Its module was never imported by name, or has been forgotten since.
    name = namespace.get("__name__", "__main__")
    return name in _MAIN or _is_users_file(name, namespace.get("__file__"))


def _is_users_file(name: str, file: Any) -> bool:
    package = name.partition(".")[0]
    if package == "demitasse" or package in sys.stdlib_module_names or not str(file).endswith(".py"):
        return False
    installed = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
    return package in _named_packages or not (file.startswith(installed) or "site-packages" in file)
