"""Versions of what users store. Raise one only with a tested migration from the last."""

from typing import Literal

from .errors import InputError

Format = Literal["skim", "model", "histograms", "summary"]
VERSIONS: dict[Format, int] = {"skim": 2, "model": 1, "histograms": 1, "summary": 1}


def require_readable(kind: Format, version: int, where: str) -> None:
    if version > VERSIONS[kind]:
        raise InputError(
            f"{where} has {kind} format {version}, and this release reads up to {VERSIONS[kind]}. Upgrade demitasse."
        )
