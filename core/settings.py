"""Building blocks for the sections of a job file."""

from collections.abc import Mapping
from enum import IntEnum
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Discriminator, Field, Tag, ValidationInfo

from .errors import JobError

T = TypeVar("T")
SettingsT = TypeVar("SettingsT", bound=BaseModel)


class Settings(BaseModel):
    """A section of a job file. The docstring under a field is its help text."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )


class Affects(IntEnum):
    """Marks the first stage that a setting shapes: `Annotated[Binning, Affects.FIT]`.

    Changing the setting redoes that stage and the later ones. An unmarked setting redoes everything.
    """

    SKIM = 0
    TRAIN = 1
    FILL = 2
    FIT = 3
    NOTHING = 4


SAME_EVENTS = "keeps the same events"
"""Marks a setting that has no say in which events a skim keeps, so that skims made under another value still serve."""


def narrowed(settings: BaseModel, section: type[SettingsT]) -> SettingsT:
    """The fields of `settings` that its base class `section` has. A processor that holds no more is redone less."""
    return section.model_construct(**{name: getattr(settings, name) for name in section.model_fields})


def job_folder(info: ValidationInfo) -> Path:
    """The folder that relative paths start from."""
    return Path((info.context or {}).get("folder", ".")).absolute()


def _existing_file(path: Path, info: ValidationInfo) -> Path:
    path = job_folder(info) / path.expanduser()
    if not path.is_file():
        raise ValueError(f"there is no file {path}. Relative paths start from the job file's folder")
    return path


InputFile = Annotated[Path, AfterValidator(_existing_file)]
"""A small file on the user's machine. Its content keys the stages, and workers get its content, never its path."""

Names = Annotated[tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
"""A list of names, or one alone."""

Word = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,59}$")]
"""A name that is safe as a column, a file and a word of a datacard."""

ByYear = Annotated[
    Annotated[T, Tag("<value>")] | Annotated[dict[str, T], Tag("<by year>")],
    Discriminator(lambda value: "<by year>" if isinstance(value, Mapping) else "<value>"),
]
"""One value, or a mapping from year to value. The value itself is never a mapping."""


def for_year(setting: T | Mapping[str, T], year: str | None, key: str) -> T:
    """The value of the `ByYear` setting `key` for a dataset of that year."""
    if not isinstance(setting, Mapping):
        return setting
    years: Mapping[str, Any] = setting
    if year is None:
        raise JobError(f"{key}: is given by year ({', '.join(years)}), so every dataset needs a `year`.")
    if year not in years:
        raise JobError(f"{key}: has no value for the year {year}, only for {', '.join(years)}. Add one.")
    return cast(T, years[year])
