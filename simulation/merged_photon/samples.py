"""The photon samples. Each has exactly the events asked for, with all candidates in the barrel. Units are GeV."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...core import kinematics
from ...core.arrays import Array
from ...core.ecal import PITCH
from ...core.errors import InputError
from ..decays import decay, event_ids, resonance
from .calorimeter import TUNED, Conditions, Shower
from .events import Events, Generated, simulate, write

HIGGS_MASS, Z_MASS, Z_WIDTH, PI0_MASS, ETA_MASS = 125.0, 91.19, 2.5, 0.135, 0.548
MAX_ETA = 1.4
MAX_SEPARATION = 10 * PITCH
"""The largest Delta R between the two photons of a training decay."""
NOMINAL = Conditions()
YEARS = {
    2017: (range(297_050, 305_751, 300), Conditions(pileup=35.0, noise=0.066), 1.25),
    2018: (range(315_300, 324_871, 330), Conditions(pileup=35.0, noise=0.0825), 1.10),
}
"""Each year's runs, its conditions at the start, and the factor by which its noise grows."""
_BATCH = 4000
_PILEUP_SHAPE = 7.7
"""Of the gamma distribution of interactions: a spread of 36 % of the mean."""


def gun(
    events: int,
    *,
    seed: int,
    mass: tuple[float, float] = (0, 1.6),
    pt: tuple[float, float] = (20, 100),
    conditions: Conditions = NOMINAL,
    shower: Shower = TUNED,
) -> Iterator[Events]:
    """Batches of single candidates that are flat in mass and pT after selection. `mass=(0, 0)` gives photons."""
    rng = _generator(seed, f"gun {mass[0]:g} {mass[1]:g}")
    waiting = np.empty((2, 0))

    def attempt(count: int) -> Events:
        nonlocal waiting
        fresh = count - waiting.shape[1]
        masses, pts = wanted = np.hstack([waiting, [rng.uniform(*mass, fresh), rng.uniform(*pt, fresh)]])
        generated = Generated(pts, rng.uniform(-MAX_ETA, MAX_ETA, count), rng.uniform(-np.pi, np.pi, count), masses)
        pileup, noise = _pileup(count, conditions, rng), np.full(count, conditions.noise)
        batch = simulate(generated, pileup, noise, rng, shower, selective_readout=conditions.selective_readout)
        passed = batch.reconstructed() & (batch.photons["genSeparation"] <= MAX_SEPARATION)
        # A failed mass and pT is tried again, which keeps the plane flat, but not for ever.
        waiting = wanted[:, ~passed & (rng.random(count) < 0.99)]
        return batch.take(np.flatnonzero(passed))

    return _until(events, attempt)


def write_decays(
    path: Path,
    events: int,
    *,
    seed: int,
    mass: tuple[float, float] = (0, 1.6),
    pt: tuple[float, float] = (20, 100),
    conditions: Conditions = NOMINAL,
) -> None:
    """One A -> two photons per event, flat in mass and pT."""
    sample = Events.join(gun(events, seed=seed, mass=mass, pt=pt, conditions=conditions))
    write(path, sample, event_ids(events, _generator(seed, f"ids {mass[0]:g} {mass[1]:g}")), data=False)


def write_photons(
    path: Path, events: int, *, seed: int, pt: tuple[float, float] = (20, 100), conditions: Conditions = NOMINAL
) -> None:
    """One photon per event, flat in pT."""
    write_decays(path, events, seed=seed, mass=(0, 0), pt=pt, conditions=conditions)


def write_haa(path: Path, events: int, *, seed: int, mass: float, conditions: Conditions = NOMINAL) -> None:
    """H -> AA, with each A -> two photons."""
    rng = _generator(seed, f"higgs {mass:g}")

    def generate(count: int) -> Generated:
        higgs = resonance(np.full(count, HIGGS_MASS), rng.gamma(1.3, 35, count), rng.normal(0, 0.6, count), rng)
        return _pairs(higgs, mass, rng)

    _write_pairs(path, events, generate, conditions, None, rng)


def write_hgg(path: Path, events: int, *, seed: int, conditions: Conditions = NOMINAL) -> None:
    """H -> two photons."""
    write_haa(path, events, seed=seed, mass=0.0, conditions=conditions)


def write_zee(path: Path, events: int, *, seed: int, data: bool, conditions: Conditions | None = None) -> None:
    """Z -> ee. As `data`, it has the runs and the conditions of 2017."""
    rng = _generator(seed, f"z {data}")

    def generate(count: int) -> Generated:
        mass = Z_MASS + Z_WIDTH / 2 * np.tan(rng.uniform(-1.53, 1.53, count))
        pairs = _pairs(resonance(mass, rng.gamma(1.3, 10, count), rng.normal(0, 0.6, count), rng), 0.0, rng)
        return Generated(pairs.pt, pairs.eta, pairs.phi, pairs.mass, charge=np.resize([1, -1], len(pairs.pt)))

    default = YEARS[2017][1] if data else NOMINAL
    _write_pairs(path, events, generate, conditions or default, 2017 if data else None, rng)


def write_diphoton_data(
    path: Path, events: int, *, seed: int, year: int = 2017, conditions: Conditions | None = None
) -> None:
    """Stand-in data: a photon, and a softer candidate that is a pi0 (70 %), an eta (15 %) or a photon.

    Half of the mesons have particles of a jet nearby. `conditions` are those at the start of the year.
    """
    if year not in YEARS:
        raise InputError(f"The simulation has the years {' and '.join(map(str, YEARS))}, and not {year}.")
    rng = _generator(seed, f"diphoton {year}")

    def generate(count: int) -> Generated:
        mass = rng.choice([PI0_MASS, ETA_MASS, 0], count, p=[0.7, 0.15, 0.15])
        eta, phi, none = rng.uniform(-MAX_ETA, MAX_ETA, count), rng.uniform(-np.pi, np.pi, count), np.zeros(count, int)
        neighbours = (mass > 0) * (rng.random(count) < 0.5) * (1 + rng.poisson(1.0, count))
        pairs = (
            (38 + rng.exponential(5, count), rng.uniform(21, 36, count)),
            (np.clip(eta + rng.normal(0, 0.5, count), -MAX_ETA, MAX_ETA), eta),
            (phi + np.pi + rng.normal(0, 0.25, count), phi),
            (none.astype(float), mass),
        )
        pt, eta, phi, mass = (np.column_stack(pair).ravel() for pair in pairs)
        return Generated(pt, eta, phi, mass, neighbours=np.column_stack([none, neighbours]).ravel())

    _write_pairs(path, events, generate, conditions or YEARS[year][1], year, rng)


def write_continuum(
    path: Path, events: int, *, seed: int, year: int = 2017, conditions: Conditions | None = None
) -> None:
    """Stand-in data for H -> AA: pairs with a falling mass above 95 GeV, each of them a photon, a pi0 or an eta.

    Soft candidates are mesons more often than hard ones, so the regressed masses depend on the pair's mass.
    """
    rng = _generator(seed, f"continuum {year}")

    def generate(count: int) -> Generated:
        mass = 95 * rng.random(count) ** (-1 / 3.5)
        pairs = _pairs(resonance(mass, rng.gamma(1.3, 25, count), rng.normal(0, 0.6, count), rng), 0.0, rng)
        is_meson = rng.random(len(pairs.pt)) < 0.15 + 0.7 * np.exp(-pairs.pt / 45)
        return replace(pairs, mass=is_meson * rng.choice([PI0_MASS, ETA_MASS], len(pairs.pt), p=[0.75, 0.25]))

    _write_pairs(path, events, generate, conditions or YEARS[year][1], year, rng)


def _pairs(parents: Array, mass: float, rng: np.random.Generator) -> Generated:
    """The decays whose two daughters are in the barrel, with windows that do not overlap."""
    daughters = np.stack(decay(parents, mass, mass, rng), axis=2)
    pt, eta, phi = kinematics.pt(daughters), kinematics.eta(daughters), kinematics.phi(daughters)
    apart = kinematics.delta_r(eta[:, 0], phi[:, 0], eta[:, 1], phi[:, 1]) > 1.0
    kept = apart & ((np.abs(eta) < MAX_ETA) & (pt > 18)).all(axis=1)
    return Generated(pt[kept].ravel(), eta[kept].ravel(), phi[kept].ravel(), np.full(2 * kept.sum(), float(mass)))


def _write_pairs(
    path: Path,
    events: int,
    generate: Callable[[int], Generated],
    conditions: Conditions,
    year: int | None,
    rng: np.random.Generator,
) -> None:
    """With a year, the events are data."""
    runs, _, growth = YEARS[year] if year else (range(1, 2), conditions, 1.0)

    def attempt(size: int) -> Events:
        generated = generate(size + size // 4 + 100)
        count = len(generated.pt) // 2
        age = rng.integers(len(runs), size=count)
        noise = conditions.noise * np.linspace(1, growth, len(runs))[age]
        pileup = _pileup(count, conditions, rng)
        batch = simulate(generated, pileup, noise, rng, selective_readout=conditions.selective_readout)
        batch.scalars["run"] = np.array(runs, np.uint32)[age]
        return batch.take(np.flatnonzero(batch.reconstructed()))

    sample = Events.join(_until(events, attempt))
    sample = sample.take(np.argsort(sample.scalars["run"], kind="stable"))
    ids = event_ids(events, rng) | {"run": sample.scalars["run"]}
    write(path, sample, ids, data=year is not None)


def _until(events: int, attempt: Callable[[int], Events]) -> Iterator[Events]:
    if events < 1:
        raise InputError(f"A simulated sample needs at least one event, not {events}.")
    barren = 0
    while events:
        batch = attempt(min(_BATCH, events))
        barren = 0 if len(batch) else barren + max(min(_BATCH, events), 20)
        if barren > 2 * _BATCH:
            raise InputError("No simulated candidate is reconstructed as one photon. Lower the mass, or raise the pT.")
        if len(batch):
            yield batch if len(batch) <= events else batch.take(np.arange(events))
            events -= min(len(batch), events)


def _pileup(count: int, conditions: Conditions, rng: np.random.Generator) -> Array:
    return np.rint(rng.gamma(_PILEUP_SHAPE, conditions.pileup / _PILEUP_SHAPE, count))


def _generator(seed: int, sample: str) -> np.random.Generator:
    """Different samples are independent, also with one seed."""
    return np.random.default_rng([seed, zlib.crc32(sample.encode())])
