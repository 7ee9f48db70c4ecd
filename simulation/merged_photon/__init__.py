"""A fast, parametrised ECAL barrel, and the photon samples that are made with it."""

from .calorimeter import Conditions
from .samples import gun, write_decays, write_diphoton_data, write_haa, write_hgg, write_photons, write_zee

__all__ = [
    "Conditions",
    "gun",
    "write_decays",
    "write_diphoton_data",
    "write_haa",
    "write_hgg",
    "write_photons",
    "write_zee",
]
