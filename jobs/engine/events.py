"""Branches that were read, as NanoEvents."""

from collections.abc import Collection
from functools import lru_cache
from typing import Any

import awkward as ak
import numpy as np
from coffea.nanoevents import NanoAODSchema, NanoEventsFactory
from coffea.nanoevents.mapping import SimplePreloadedColumnSource

from ...core.errors import InputError
from ...core.nanoaod import counters, is_counter
from .reading import chunk_length
from .tables import Branches, plain

_COORDINATES = ("pt", "eta", "phi", "mass", "charge", "x", "y", "z")


def with_coordinates(names: Collection[str], available: Collection[str]) -> set[str]:
    """`names`, and the branches without which NanoAODSchema refuses their collections. Counters are implied."""
    counted = {name for name in names if is_counter(name, available)}
    collections = {name.partition("_")[0] for name in names} | {name[1:] for name in counted}
    wanted = set(names) | {f"{name}_{field}" for name in collections for field in _COORDINATES}
    wanted &= set(available)
    for name in counted:
        if not any(branch.startswith(f"{name[1:]}_") for branch in wanted):
            wanted.add(min(branch for branch in available if branch.startswith(f"{name[1:]}_")))
    return wanted - counters(wanted)


def nanoevents(chunk: Branches, metadata: dict[str, Any]) -> ak.Array:
    columns = {name: plain(name, array) for name, array in chunk.items()}
    owners: dict[str, str] = {}
    for name in [name for name, array in columns.items() if array.ndim > 1]:
        collection = name.partition("_")[0]
        owner = owners.setdefault(collection, name)
        offsets = columns[name].layout.offsets.data
        if owner == name:
            columns[f"n{collection}"] = ak.Array(np.diff(offsets))
        elif not np.array_equal(offsets, columns[owner].layout.offsets.data):
            raise InputError(
                f"{owner} and {name} share a prefix but differ in length, so they are not one collection. "
                "Give one of them another prefix in the dataset's `aliases`."
            )
    source = SimplePreloadedColumnSource(columns, "chunk", chunk_length(chunk), "/Events")
    return NanoEventsFactory.from_preloaded(
        source, schemaclass=schema_for(frozenset(columns)), metadata=metadata
    ).events()


@lru_cache(maxsize=64)
def schema_for(names: frozenset[str]) -> Any:
    def lacks_coordinates(collection: str) -> bool:
        def has(*fields: str) -> bool:
            return all(f"{collection}_{field}" in names for field in fields)

        if collection in ("Electron", "Muon", "Tau"):
            return not has("pt", "eta", "phi", "mass", "charge")
        if collection.endswith("Jet"):
            return not has("pt", "eta", "phi", "mass")
        return not (has("pt", "phi") or has("x", "y", "z"))

    class Schema(NanoAODSchema):  # type: ignore[misc]
        """Only some branches are read, and a collection that a file gives no vector is still worth reading."""

        warn_missing_crossrefs = False
        mixins = {name: mixin for name, mixin in NanoAODSchema.mixins.items() if not lacks_coordinates(name)}
        full_like_items = {name: item for name, item in NanoAODSchema.full_like_items.items() if name not in names}

        def _build_collections(self, fields: list[str], contents: list[Any]) -> tuple[list[str], list[Any]]:
            if any(field.startswith("GenPart_") for field in fields):
                return super()._build_collections(fields, contents)  # type: ignore[no-any-return]
            # Without GenPart the schema takes the events for data, and links no jet to its generator jet.
            built = super()._build_collections([*fields, "GenPart"], [*contents, contents[0]])
            collections = {name: form for name, form in zip(*built, strict=True) if name != "GenPart"}
            return list(collections), list(collections.values())

    return Schema
