"""Algorithms that give a merged photon's mass."""

from .estimate import MassEstimate
from .foreign import ForeignRegressor
from .photon_nn import SHOWER_VARIABLES, PhotonNN
from .regressor import MassRegressor
from .three_by_three import NO_PAIR, ThreeByThree

__all__ = [
    "NO_PAIR",
    "SHOWER_VARIABLES",
    "ForeignRegressor",
    "MassEstimate",
    "MassRegressor",
    "PhotonNN",
    "ThreeByThree",
]
