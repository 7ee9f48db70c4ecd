import awkward as ak
import pytest
import uproot

from demitasse.jobs.engine.events import nanoevents

FIELDS = ("pt", "eta", "phi", "mass", "msoftdrop", "n2b1", "rawFactor", "chMultiplicity", "pdgId", "puppiWeight")
TABLES = ("FatJet", "SubJet", "Jet", "PFCand", "PFCands", "FatJetPFCand", "FatJetPFCands")


def is_read(name):
    table, _, field = name.partition("_")
    wanted = field in FIELDS or "Idx" in field or field.startswith(("globalParT3", "particleNetMD"))
    return name in ("run", "luminosityBlock", "event") or (table in TABLES and wanted)


@pytest.fixture
def nano():
    """NanoEvents of a file's jets, or of branches."""

    def read(source):
        if not isinstance(source, dict):
            with uproot.open({source: "Events"}) as tree:
                source = {name: tree[name].array() for name in filter(is_read, tree.keys())}
        return nanoevents({name: ak.Array(values) for name, values in source.items()}, {})

    return read
