"""A digest of what an object would do: its code, the values that it holds, and the files and packages that it uses."""

import dataclasses
import dis
import functools
import hashlib
import os
import sys
import uuid
from collections.abc import Iterator, Mapping
from enum import Enum
from importlib.machinery import PathFinder
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from pydantic import BaseModel

from ..core.settings import Affects
from ..models.model import Model
from .folder import STATE
from .job_file.user_code import is_users, send_by_value
from .keys import LIBRARIES, WORKER_ROOMS, affects, digest, file_digest, library_versions, worker_code

_DATA_SUFFIXES = (".json", ".gz", ".onnx", ".yaml", ".yml", ".txt", ".csv", ".npy", ".npz", ".pkl", ".coffea")
_LARGE_FILE = 50_000_000
_REACH_ANYTHING = {"getattr", "vars", "globals", "eval"}
_CACHED_FUNCTION = type(functools.cache(len))


def fingerprint(value: Any, stage: Affects, folder: Path) -> str:
    """The key of a stage that runs `value`. Relative paths in a user's code start from `folder` or the current one.

    Dataclass fields with `compare=False`, such as labels, count only for the fit. Settings count as they are marked.
    """
    walker = _Walker(stage, folder, portable=False)
    return digest(walker.whole(value), worker_code(), library_versions(), sys.version_info[:2])


def users_code(value: Any, folder: Path) -> str | None:
    """A digest of the user's own code in `value`, which holds on other machines too. None where there is none."""
    walker = _Walker(Affects.SKIM, folder, portable=True)
    found = walker.whole(value)
    return found if walker.met_user else None


class _Walker:
    def __init__(self, stage: Affects, folder: Path, *, portable: bool) -> None:
        self.stage, self.portable, self.met_user = stage, portable, False
        self._folders = {folder, Path.cwd()}
        self._known: dict[int, tuple[Any, str]] = {}
        self._texts: set[str] = set()
        """The strings that a user's code has or is given. Some name files."""
        self._names: set[str] = set()
        """The attributes that a user's code reads."""
        self._passed_over: list[tuple[str, Any]] = []
        self._packages: set[str] = set()
        self._own_modules: set[str] = set()

    def whole(self, value: Any) -> str:
        parts = [self.of(value)]
        if self.met_user:
            # A setting that is marked for a later stage counts all the same if the user's code reads it.
            parts += [self.of(item) for name, item in list(self._passed_over) if name in self._names]
            parts += sorted(self._named_files())
        if not self.portable:
            parts += [file_digest(Path(str(sys.modules[name].__file__))) for name in sorted(self._own_modules)]
            parts += [self._package(name) for name in sorted(self._packages)]
        return digest(parts)

    def of(self, value: Any) -> str:
        if isinstance(value, str):
            self._texts.add(value)
        if value is None or value is ... or isinstance(value, str | int | float | complex | Enum | np.dtype):
            return repr(value)
        if id(value) not in self._known:
            self._known[id(value)] = value, "itself"
            self._known[id(value)] = value, digest(self._parts(value))
        return self._known[id(value)][1]

    def _parts(self, value: Any) -> Any:
        if isinstance(value, bytes) or (isinstance(value, np.ndarray) and value.dtype != object):
            array = np.asarray(value)
            return str(array.dtype), array.shape, hashlib.sha256(array.tobytes()).hexdigest()
        if isinstance(value, Model):
            return value.sha256
        if isinstance(value, Path):
            return self._path(value)
        if type(value) in (list, tuple):
            return [self.of(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(self.of(item) for item in value)
        if type(value) is dict:
            return [(self.of(key), self.of(item)) for key, item in value.items()]
        if isinstance(value, BaseModel):
            return self.of(type(value)), self._settings(value)
        if isinstance(value, ModuleType | type | FunctionType | BuiltinFunctionType | CodeType):
            return self._code(value)
        return self._object(value)

    def _object(self, value: Any) -> Any:
        if isinstance(value, functools.partial):
            return self.of(value.func), self.of(value.args), self.of(value.keywords)
        if isinstance(value, MethodType):
            return self.of(value.__func__), self.of(value.__self__)
        if isinstance(value, _CACHED_FUNCTION | staticmethod | classmethod):
            return self.of(value.__wrapped__)
        for attribute in ("py_func", "fget", "func"):  # numba's functions, and properties.
            if not dataclasses.is_dataclass(value) and isinstance(getattr(value, attribute, None), FunctionType):
                return self.of(getattr(value, attribute))
        if dataclasses.is_dataclass(value):
            # A user's field may be kept out of comparisons for other reasons than that it is a label.
            everything = self.stage == Affects.FIT or is_users(type(value))
            names = [field.name for field in dataclasses.fields(value) if field.compare or everything]
            return self.of(type(value)), [self.of(getattr(value, name)) for name in names]
        try:
            recipe = value.__reduce_ex__(4)
        except Exception:  # What cannot be pickled raises any type.
            return type(value).__qualname__ if self.portable else uuid.uuid4().hex
        if isinstance(recipe, str):
            return self.of(type(value)), recipe
        return [self.of(list(part) if isinstance(part, Iterator) else part) for part in recipe]

    def _settings(self, settings: BaseModel) -> Any:
        parts = []
        for name, field in type(settings).model_fields.items():
            if affects(field, self.stage):
                parts.append((name, self.of(getattr(settings, name))))
            elif Affects.NOTHING not in field.metadata:
                self._passed_over.append((name, getattr(settings, name)))
        return parts

    def _code(self, code: Any) -> Any:
        if isinstance(code, CodeType):
            constants = [self.of(constant) for constant in code.co_consts]
            return code.co_code.hex(), code.co_exceptiontable.hex(), code.co_names, code.co_varnames, constants
        if isinstance(code, BuiltinFunctionType) or not is_users(code):
            return self._library_code(code)
        self.met_user = True
        send_by_value(code if isinstance(code, ModuleType) else sys.modules.get(code.__module__))
        if isinstance(code, FunctionType):
            return self._function(code)
        members = {name: member for name, member in vars(code).items() if _is_written_by_hand(name, member)}
        return [self.of(base) for base in getattr(code, "__bases__", ())], self.of(members)

    def _library_code(self, code: Any) -> Any:
        module = code.__name__ if isinstance(code, ModuleType) else str(code.__module__)
        is_own = module.startswith("demitasse.")
        if is_own and not module.removeprefix("demitasse.").startswith(WORKER_ROOMS):
            self._own_modules.add(module)
        self._packages.add(module.partition(".")[0])
        held = [self.of(each) for each in _held_by(code)] if isinstance(code, FunctionType) else []
        if isinstance(code, BuiltinFunctionType) and not isinstance(code.__self__, ModuleType):
            held = [self.of(code.__self__)]
        # The module is left out of a portable digest, since names move between releases.
        return "" if self.portable else module, getattr(code, "__qualname__", code.__name__), held

    def _function(self, function: FunctionType) -> Any:
        namespace, codes = function.__globals__, list(_nested(function.__code__))
        names = {name for code in codes for name in code.co_names}
        self._names |= names
        if isinstance(file := namespace.get("__file__"), str):
            self._folders.add(Path(file).parent)
        read = set()
        for instruction in (each for code in codes for each in dis.get_instructions(code)):
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                read.add(instruction.argval)
            elif instruction.opname == "IMPORT_NAME":
                self._packages |= {
                    instruction.argval.partition(".")[0],
                    str(namespace.get("__package__")).split(".")[0],
                }
        if read & {"globals", "eval"}:
            read = set(namespace)
        used = self._members(namespace, read, names, ())
        return self.of(function.__code__), [self.of(each) for each in _held_by(function)], used

    def _members(self, namespace: Mapping[str, Any], read: set[str], names: set[str], seen: tuple[Any, ...]) -> Any:
        """Of a user's module, only what the code names counts, so that an edit beside it redoes nothing."""
        parts = []
        for name in sorted(name for name in read & namespace.keys() if not name.startswith("__")):
            member = namespace[name]
            if isinstance(member, ModuleType) and is_users(member) and not names & _REACH_ANYTHING:
                send_by_value(member)
                if member not in seen:
                    parts.append((name, self._members(vars(member), names, names, (*seen, member))))
            else:
                parts.append((name, self.of(member)))
        return parts

    def _path(self, path: Path) -> str:
        if path.is_dir():
            self._folders.add(path)
            return "" if self.portable else str(path)
        self._texts.add(str(path))
        return _content(path) if path.is_file() else str(path)

    def _named_files(self) -> set[str]:
        """The content of each file that a string names, or could be the end of, as in f"sf_{year}.json"."""
        texts = [text for text in self._texts if 0 < len(text) < 300 and text.isprintable()]
        starts = {"", *texts, *(text.rpartition("/")[0] for text in texts)}
        places = {folder / start for folder in self._folders for start in starts}
        files = {place for place in places if os.path.isfile(place)}  # noqa: PTH113  It takes names that are too long.
        endings = tuple(text.rpartition("/")[2] for text in texts if text.endswith(_DATA_SUFFIXES))
        for place in places if endings else ():
            if os.path.isdir(place) and not (place / STATE).exists():  # noqa: PTH112
                files |= {path for path in place.iterdir() if path.name.endswith(endings) and path.is_file()}
        return {_content(file) for file in files}

    def _package(self, name: str) -> str:
        """A stamp of a package's source, which may be edited where it is installed."""
        if name in (*LIBRARIES, "demitasse", "") or name in sys.stdlib_module_names:
            return ""
        spec = getattr(sys.modules.get(name), "__spec__", None)
        spec = spec or PathFinder.find_spec(name, [*map(str, sorted(self._folders)), *sys.path])
        if spec is None:
            return ""
        files = [file for root in spec.submodule_search_locations or () for file in Path(root).rglob("*.py")]
        files = files or [Path(spec.origin)] if spec.origin else files
        return digest([(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in sorted(files)])


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _held_by(function: FunctionType) -> list[Any]:
    return [
        function.__defaults__,
        function.__kwdefaults__,
        *(cell.cell_contents for cell in function.__closure__ or ()),
    ]


def _is_written_by_hand(name: str, member: Any) -> bool:
    """Leaves out what Python, dataclasses and pydantic add to a class or a module."""
    if isinstance(member, FunctionType):
        return is_users(member) and member.__code__.co_filename != "<string>"
    return not name.startswith(("__", "_abc_", "model_"))


def _content(path: Path) -> str:
    status = path.stat()
    return file_digest(path) if status.st_size < _LARGE_FILE else f"{status.st_size} {status.st_mtime_ns}"
