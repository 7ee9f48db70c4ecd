"""How a regressor's masses move with the readout, noise and pileup, and whether the calibration covers that.

All events are from the built-in simulation, except the CMS showers of `--cms`.
"""

import argparse
from pathlib import Path

import hist
import numpy as np
from photon_samples import USED_MASS, median, simulated

from demitasse.core.ecal import Images
from demitasse.fits.merged_photon.likelihood import fit_scale_and_smear
from demitasse.fits.merged_photon.spectrum import Spectrum
from demitasse.models import MassRegressor
from demitasse.simulation.merged_photon import CMS_LIKE, Conditions
from demitasse.simulation.merged_photon.events import Generated, simulate

NOMINAL, WORSE = Conditions(), Conditions(pileup=45, noise=0.09)
KINDS = {"photons": ((0, 0), (20, 100)), "pi0": ((0.135, 0.135), (20, 35))}


def masses(regressor, count, mass, pt, conditions, seed=1):
    return regressor.estimate(simulated(count, seed=seed, mass=mass, pt=pt, conditions=conditions).images).mass


def electrons(regressor, count, conditions, seed):
    rng = np.random.default_rng(seed)
    pt, eta, phi = rng.normal(42, 6, count).clip(25), rng.uniform(-1.4, 1.4, count), rng.uniform(-np.pi, np.pi, count)
    generated = Generated(pt, eta, phi, np.zeros(count), charge=rng.choice([-1, 1], count))
    events = simulate(generated, np.full(count, conditions.pileup), np.full(count, conditions.noise), rng)
    found = regressor.estimate(events.images).mass[events.reconstructed()]
    return Spectrum.of(hist.Hist.new.Reg(2600, -0.6, 2).Weight().fill(found))


def calibration(regressor, count, changed):
    """For each mass of A: how far its median moves, and how far the calibration and its variations move it."""
    data, simulation = electrons(regressor, count, changed, 1), electrons(regressor, count, NOMINAL, 2)
    fit, rng = fit_scale_and_smear(data, simulation, mass_range=(0, USED_MASS)), np.random.default_rng(3)
    print(f"{changed}: electrons give a scale of {fit.scale:.3f} +- {fit.scale_error:.3f}")
    for mass in (0.1, 0.4, 1.0):
        before, after = (masses(regressor, count, (mass, mass), (35, 80), each) for each in (NOMINAL, changed))
        noise = rng.standard_normal(count)
        moved = {key: np.median(s * before + w * noise) - np.median(before) for key, (s, w) in fit.variations().items()}
        error = np.hypot(median(before)[1], median(after)[1])
        print(
            f"  A of {mass} GeV moves by {1e3 * (np.median(after) - np.median(before)):+.1f} +- {1e3 * error:.1f} MeV; "
            f"calibrated {1e3 * moved['nominal']:+.1f}, varied {1e3 * min(moved.values()):+.1f} to "
            f"{1e3 * max(moved.values()):+.1f}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="builtin")
    parser.add_argument("--events", type=int, default=40_000)
    parser.add_argument("--cms", type=Path, help="showers.npz, with CMS's own full simulation")
    options = parser.parse_args()
    regressor, count = MassRegressor.load(options.model), options.events
    for kind, (mass, pt) in KINDS.items():
        for conditions in (NOMINAL, CMS_LIKE, Conditions(noise=0.12), Conditions(pileup=60)):
            middle, error = median(masses(regressor, count, mass, pt, conditions))
            print(f"{kind}, {conditions}: median {1e3 * middle:+.1f} +- {1e3 * error:.1f} MeV", flush=True)
    for mass in (0.4, 1.0, 2.0, 3.0, 5.0):
        estimate = regressor.estimate(simulated(count // 10, seed=1, mass=(mass, mass), pt=(60, 100)).images)
        low = estimate.mass < USED_MASS
        print(
            f"{mass} GeV: {estimate.heavy.mean():.1%} flagged as heavy; {low.mean():.1%} below {USED_MASS} GeV, and "
            f"{(low & ~estimate.heavy).mean():.1%} so and not flagged"
        )
    for changed in (WORSE, Conditions(pileup=35, noise=0.075)):
        calibration(regressor, count, changed)
    if options.cms:
        with np.load(options.cms) as file:
            found = regressor.estimate(Images.from_dense(file["images"], file["ieta"], file["iphi"])).mass
            found = found[file["is_photon"].astype(bool)]
        middle, error = median(found)
        print(
            f"{len(found)} CMS photons: {1e3 * middle:+.0f} +- {1e3 * error:.0f} MeV, {np.mean(found < 0):.0%} below 0"
        )


if __name__ == "__main__":
    main()
