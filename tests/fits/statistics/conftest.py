import numpy as np
import pytest

from demitasse.fits.model import BinnedModel, Channel, Sample


def _search_model(*, years=("2017", "2018"), bins=6, events=400.0, observed_strength=None, seed=0):
    """A falling background with a free normalisation, a peak, its leak into the background, and all nuisances."""
    rng = np.random.default_rng(seed)
    edges = np.linspace(300.0, 900.0, bins + 1)
    x = np.linspace(-1, 1, bins)

    def peak(centre, width, total):
        shape = np.exp(-0.5 * ((x - centre) / width) ** 2)
        return total * shape / shape.sum()

    channels = []
    for k, year in enumerate(years):
        falling = np.exp(-(1.5 + 0.3 * k) * x)
        background, signal, leak = events * falling / falling.sum(), peak(0.2, 0.25, 30), peak(0.1, 0.4, 6)
        shared = {"signal": True, "norms": {"luminosity": 1.05}}
        samples = (
            Sample("signal", signal, signal / 20, {"jes": (peak(0.25, 0.25, 33), peak(0.17, 0.25, 28))}, **shared),
            Sample("leak", leak, leak / 30, subtracted=True, **shared),
            Sample(
                "multijet",
                background,
                background / 10,
                {
                    f"tilt_{year}": (background * (1 + 0.15 * x), background * (1 - 0.15 * x)),
                    "bend": (background * (1 + 0.2 * x**2), background * (1 - 0.1 * x**2)),
                },
                free_norm=f"norm_{year}",
            ),
        )
        observed = None
        if observed_strength is not None:
            observed = rng.poisson(1.1 * background * (1 + 0.1 * x) + observed_strength * (signal - leak))
        channels.append(Channel(f"year_{year}", edges, samples, observed))
    return BinnedModel(tuple(channels))


def _counting_model(background, signal=1.0, observed=None, **background_options):
    samples = (Sample("signal", [signal], signal=True), Sample("background", [background], **background_options))
    return BinnedModel((Channel("only", [0, 1], samples, None if observed is None else [observed]),))


@pytest.fixture(scope="session")
def search_model():
    return _search_model


@pytest.fixture(scope="session")
def counting_model():
    return _counting_model
