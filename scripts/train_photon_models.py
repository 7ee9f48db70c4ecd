"""Makes the bundled merged-photon models, from the built-in simulation alone."""

import argparse
import resource
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from demitasse.core.arrays import Columns
from demitasse.models.merged_photon import SHOWER_VARIABLES
from demitasse.models.model import BUNDLED
from demitasse.simulation.merged_photon import Conditions, gun
from demitasse.simulation.merged_photon.calorimeter import TUNED
from demitasse.simulation.merged_photon.events import Events
from demitasse.training.merged_photon.settings import PhotonNNTraining, RegressorTraining
from demitasse.training.merged_photon.train import train_photon_nn, train_regressor

CONDITIONS = (
    Conditions(10, 0.03, selective_readout=True),
    Conditions(25, 0.045, selective_readout=True),
    Conditions(20, 0.05),
    Conditions(30, 0.06),
    Conditions(35, 0.07),
    Conditions(45, 0.09),
)
"""A model that stands in for any detector should not lean on one level of noise or pileup."""


SHOWERS_PER_CONDITION, SHAPE_SPREAD = 5, 0.06
SHAPES = ("core_width", "body_width", "halo_width", "halo_share", "skirt_share", "central_material", "forward_material")
"""No simulation has a real detector's showers, so these parameters vary too, by that relative spread."""


def simulation(decays: int, *, heavy: bool) -> Iterator[Events]:
    settings = list(product(CONDITIONS, range(SHOWERS_PER_CONDITION)))
    share = decays // len(settings)
    # The demo and the tests use small seeds, and must not meet these events.
    for seed, (conditions, _) in enumerate(settings, start=1_000_000):
        factors = np.random.default_rng(seed).lognormal(0, SHAPE_SPREAD, len(SHAPES))
        shower = TUNED._replace(**{name: getattr(TUNED, name) * k for name, k in zip(SHAPES, factors, strict=True)})
        sample = partial(gun, seed=seed, conditions=conditions, shower=shower)
        yield from sample(share)
        yield from sample(share // 5, mass=(0, 0))
        if heavy:
            yield from sample(share // 10, mass=(1.6, 3), pt=(30, 100))
            yield from sample(share // 20, mass=(3, 5), pt=(60, 100))


def truth(events: Events) -> Columns:
    return {"mass": events.photons["genMass"], "pt": events.photons["genPt"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=BUNDLED / "merged_photon")
    parser.add_argument("--decays", type=int, default=2_400_000)
    parser.add_argument("--epochs", type=int, default=8)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)

    images = (events.images.columns() | truth(events) for events in simulation(arguments.decays, heavy=True))
    regressor = train_regressor(images, RegressorTraining(epochs=arguments.epochs, start="random"))
    regressor.save(arguments.out / "regressor.onnx")
    print("regressor", regressor.card.merit)
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB (on Linux)")

    variables = (
        {name: events.photons[name] for name in SHOWER_VARIABLES} | truth(events)
        for events in simulation(arguments.decays // 10, heavy=False)
    )
    photon_nn = train_photon_nn(variables, PhotonNNTraining(epochs=12))
    photon_nn.save(arguments.out / "photon_nn.onnx")
    print("photon_nn", photon_nn.card.merit)


if __name__ == "__main__":
    main()
