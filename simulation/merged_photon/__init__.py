"""A fast, parametrised ECAL barrel, and the photon samples that are made with it."""

from .calorimeter import CMS_LIKE, Conditions
from .samples import (
    gun,
    write_continuum,
    write_decays,
    write_diphoton_data,
    write_haa,
    write_hgg,
    write_photons,
    write_zee,
)

__all__ = [
    "CMS_LIKE",
    "Conditions",
    "gun",
    "write_continuum",
    "write_decays",
    "write_diphoton_data",
    "write_haa",
    "write_hgg",
    "write_photons",
    "write_zee",
]
