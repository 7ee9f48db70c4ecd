from functools import cache

import awkward as ak
import pytest

from demitasse.jobs.engine.events import nanoevents
from demitasse.jobs.engine.files import Source
from demitasse.jobs.engine.tables import open_table

FIELDS = (
    "pt",
    "eta",
    "phi",
    "mass",
    "msoftdrop",
    "n2b1",
    "rawFactor",
    "chMultiplicity",
    "pdgId",
    "puppiWeight",
    "charge",
)
TABLES = ("FatJet", "SubJet", "Jet", "PFCand", "PFCands", "FatJetPFCand", "FatJetPFCands")


def is_read(name):
    table, _, field = name.partition("_")
    wanted = field in FIELDS or "Idx" in field or field.startswith(("globalParT3", "particleNetMD"))
    return name in ("run", "luminosityBlock", "event") or (table in TABLES and wanted)


@pytest.fixture(scope="session")
def jet_branches(reference_data):
    """Of a reference file, by its path there."""

    @cache
    def read(file):
        path = str(reference_data / file)
        table = open_table(Source((path,)), path, 60)
        with table.resources:
            chunks = list(table.chunks([*filter(is_read, table.paths)], 0, table.entries, table.entries))
        return {name: ak.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}

    return read


@pytest.fixture
def nano():
    return lambda branches: nanoevents({name: ak.Array(values) for name, values in branches.items()}, {})
