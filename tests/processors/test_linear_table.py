import numpy as np
import pytest

from demitasse.processors.corrections.linear_table import linear_table
from demitasse.processors.corrections.lookup import Lookup, corrections_in


@pytest.mark.parametrize("file", ["jet_jerc_Summer22_V3.json.gz", "JME_2018_UL_fatJet_jerc.json.gz"])
def test_every_table_equals_correctionlib_also_on_the_edges(reference_data, file):
    path, random = reference_data / "nanoaod" / file, np.random.default_rng(0)
    tables = 0
    for name in (name for name in corrections_in(path, "test") if "_MC_" in name):
        lookup = Lookup.read(path, name, "test")
        if (table := linear_table(lookup)) is None:
            continue
        tables += 1
        eta = np.r_[random.uniform(-5.1, 5.1, 500), random.choice(table.eta_edges[1:-1], 500)].astype(np.float32)
        pt = random.permutation(np.r_[np.geomspace(1, 9000, 500), random.choice(table.pt_edges, 500)]).astype(
            np.float32
        )
        expected = lookup({"JetEta": eta, "JetPt": pt})
        factors = table.factors(eta, pt, -1.0, 5.19)
        assert factors is not None or np.abs(expected).max() > 1
        if factors is not None:
            np.testing.assert_allclose(factors, 1 - expected, rtol=0, atol=1e-12)
        assert table.factors(eta, np.full(1000, np.nan), 1.0, 5.19) is None
    assert tables >= 11
