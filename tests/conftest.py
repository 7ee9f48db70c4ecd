from pathlib import Path

import pytest
from distributed import Client

SHARED = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def reference_data():
    """Real CMS files and Geant4 and Pythia samples, which are not part of the repository."""
    if not SHARED.is_dir():
        pytest.skip("the reference samples are not beside the checkout, in shared/data")
    return SHARED


@pytest.fixture(scope="session")
def client():
    """Two real worker processes on loopback."""
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        yield client
