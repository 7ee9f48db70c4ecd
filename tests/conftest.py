from pathlib import Path

import pytest

from demitasse.jobs.clusters import local_client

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
    with local_client(2) as client:
        yield client
