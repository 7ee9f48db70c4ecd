"""pydantic's errors as messages that name the key and the fix."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from ...core.names import did_you_mean
from .help_text import help_texts

Key = tuple[str, ...]
_SHOWN = 10


def describe(error: ValidationError, settings: type[BaseModel], content: Mapping[str, Any]) -> str:
    by_key: dict[Key, list[ErrorDetails]] = {}
    for details in error.errors():
        by_key.setdefault(_key(details, content), []).append(details)
    # A value that may take several forms fails once for each. The deepest failure is the form that was meant.
    keys = [key for key in by_key if not any(other[: len(key)] == key != other for other in by_key)]
    messages = {key: _message(key, by_key[key], settings) for key in keys}
    for key in keys:
        misspelt = any(
            other[:-1] == key[:-1] and f"mean `{key[-1]}`" in text for other, text in messages.items() if key
        )
        if misspelt and by_key[key][0]["type"] == "missing":
            del messages[key]
    lines = [f"{'.'.join(key)}: {text}" if key else text for key, text in messages.items()]
    more = [f"... and {len(lines) - _SHOWN} more."] if len(lines) > _SHOWN else []
    return "\n  ".join(lines[:_SHOWN] + more)


def _key(details: ErrorDetails, content: Any) -> Key:
    """The error's location, less the names that pydantic gives to the members of a union."""
    key: list[str] = []
    for index, part in enumerate(details["loc"]):
        if isinstance(content, Mapping) and str(part) in (by_text := {str(k): v for k, v in content.items()}):
            content = by_text[str(part)]
        elif isinstance(content, list) and isinstance(part, int) and part < len(content):
            content = content[part]
        elif details["type"] != "missing" or index < len(details["loc"]) - 1:
            continue
        key.append(str(part))
    return tuple(key)


def _message(key: Key, errors: Sequence[ErrorDetails], settings: type[BaseModel]) -> str:
    first, fields = errors[0], _fields(settings, key[:-1])
    texts = [help_texts(section).get(key[-1]) for section in _sections(settings, key[:-1]) if key]
    meaning = next((f" {' '.join(text.split())}" for text in reversed(texts) if text), "")
    if first["type"] == "extra_forbidden":
        return "is not a known key." + (did_you_mean(key[-1], fields) or f" The keys here are {', '.join(fields)}.")
    if first["type"] == "missing":
        needed = [name for name, inner in _fields(settings, key).items() if inner.is_required()]
        return f"is required{', with ' + ' and '.join(needed) if needed else ''}.{meaning}"
    if first["input"] is None:
        return f"is blank. Fill it in.{meaning}"
    for details in errors:
        if details["type"] == "value_error":
            return details["msg"].removeprefix("Value error, ").rstrip(".") + "."
    if first["type"] in ("model_type", "dict_type"):
        return f"should be a section of `key: value` pairs, not {first['input']!r}.{meaning}"
    expected = dict.fromkeys(
        details["msg"].removeprefix("Input ").replace("a valid tuple", "a list").partition(", unable")[0]
        for details in errors
    )
    return f"{' or '.join(expected)}, but it is {first['input']!r}.{meaning}"


def _fields(settings: type[BaseModel], key: Key) -> dict[str, FieldInfo]:
    """The keys that the section at `key` may have."""
    return {name: field for section in _sections(settings, key) for name, field in section.model_fields.items()}


def _sections(settings: type[BaseModel], key: Key) -> list[type[BaseModel]]:
    """The classes that may read the section at `key`."""
    sections = [settings]
    parts = list(key)
    while parts:
        name = parts.pop(0)
        field = next((each.model_fields[name] for each in reversed(sections) if name in each.model_fields), None)
        if field is None:
            return []
        named = "Mapping[" in str(field.annotation) or "dict[" in str(field.annotation)
        if named or (parts and parts[0].isdigit()):
            if not parts:
                return []
            parts.pop(0)  # A name of the user's, such as a dataset's.
        sections = list(_models(field.annotation))
    return sections


def _models(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models(argument)
