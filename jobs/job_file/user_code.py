"""Finds `module:object`, and lets the user's own modules travel to workers."""

import importlib
import site
import sys
import sysconfig
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from ...core.errors import JobError
from ...core.names import did_you_mean

BUILT_IN = {name: f"demitasse.analyses.{name}:ANALYSIS" for name in ("hh4b", "yxh", "merged_photon")}
_imported_here: set[str] = set()


def import_object(reference: str, folder: Path, key: str) -> tuple[Any, list[ModuleType]]:
    """The object, and the modules of the user's own that it brought in. They are pickled by value from now on."""
    module_name, _, attribute = reference.partition(":")
    if not module_name or not attribute:
        raise JobError(f"{key}: `{reference}` is not of the form `module:object`.")
    built_in = module_name.startswith("demitasse.")
    if not built_in:
        # A notebook may have edited these since the last run, and stale code must not fill a fresh key.
        for name in _imported_here:
            sys.modules.pop(name, None)
        _imported_here.clear()
        importlib.invalidate_caches()
    before, search_path, no_bytecode = set(sys.modules), list(sys.path), sys.dont_write_bytecode
    try:
        if not built_in:
            sys.path[:0] = [str(folder), str(Path.cwd())]
            sys.dont_write_bytecode = True  # Bytecode misses an edit of equal length within one second.
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise JobError(
            f"{key}: cannot import `{error.name}`. Put it beside the job file, or install it in this environment."
        ) from error
    finally:
        sys.path[:], sys.dont_write_bytecode = search_path, no_bytecode
    if not hasattr(module, attribute):
        raise JobError(f"{key}: `{module_name}` has no `{attribute}`.{did_you_mean(attribute, vars(module))}")
    if built_in:
        return getattr(module, attribute), []
    fresh = {name for name in set(sys.modules) - before if _is_users(sys.modules[name])}
    _imported_here.update(fresh)
    beside = {name for name in before if _is_users(sys.modules[name], under=(folder,))}
    own = [sys.modules[name] for name in sorted((fresh | beside) - {"__main__", "__mp_main__"} | {module_name})]
    for each in own:
        if each.__name__ != "__main__":
            cloudpickle.register_pickle_by_value(each)
    return getattr(module, attribute), own


def _is_users(module: ModuleType, under: tuple[Path, ...] | None = None) -> bool:
    """Python source that is not installed, so that workers cannot be expected to have it."""
    file = getattr(module, "__dict__", {}).get("__file__")
    if not isinstance(file, str) or not file.endswith(".py") or module.__name__.startswith("demitasse."):
        return False
    installed = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
    if file.startswith(installed) or "site-packages" in file:
        return False
    return under is None or (file.startswith(tuple(map(str, under))) and sys.modules.get(module.__name__) is module)
