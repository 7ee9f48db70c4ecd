"""Named sets of defaults for a section of a job file."""

from collections.abc import Mapping
from typing import Any


def with_preset(given: Any, presets: Mapping[str, Mapping[str, Any]]) -> Any:
    """The keys `given`, on top of those of the preset that their `preset` key names. For a `mode="before"` validator.

    What is malformed is passed on as it is, for validation to report.
    """
    if not isinstance(given, Mapping) or not isinstance(given.get("preset"), str):
        return given
    return _merged(presets.get(given["preset"], {}), given)


def _merged(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    merged = {**defaults, **given}
    for key, section in defaults.items():
        if isinstance(section, Mapping) and isinstance(given.get(key), Mapping):
            merged[key] = _merged(section, given[key])
    return merged
