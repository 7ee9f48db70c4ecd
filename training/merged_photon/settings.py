"""The settings of the mass regressors' trainings."""

from typing import Literal

from pydantic import Field

from ...core.settings import Settings
from ...models.merged_photon.clustering import Clustering
from ...models.merged_photon.readout import Floor


class Continuation(Settings):
    """Domain continuation: single photons train with random negative masses, which closes the gap above zero."""

    negative_range: float = Field(0.3, ge=0, le=10)
    """GeV. Labels are uniform from minus this to zero. With 0, the photons are left out."""
    density: float = Field(1.0, gt=0, le=100)
    """Single photons per GeV of negative label, as a multiple of the decays per GeV of mass."""
    massless_below: float = Field(1e-5, gt=0)
    """GeV. Candidates with a smaller true mass get the negative labels: photons, or nearly massless decays."""


class Flattening(Settings):
    """Draws training photons so that they are flat in true mass and pT."""

    mass_bins: int = Field(16, ge=1, le=200)
    pt_bins: int = Field(8, ge=1, le=200)
    """With 1, the pT spectrum is left as it is."""
    max_weight: float = Field(20.0, ge=1)
    """No photon is drawn more than this many times as often as one in an average bin."""


class VariedConditions(Settings):
    """How training images are made worse than the files have them. Each amount is drawn evenly up to its setting."""

    share: float = Field(0.5, ge=0, le=1)
    """Of the images. The others stay as they are."""
    noise: float = Field(0.07, ge=0, le=1)
    """GeV, added to each hit."""
    pileup: float = Field(40.0, ge=0, le=300)
    """Further interactions."""
    central_threshold: float = Field(0.06, ge=0, le=2)
    """GeV, in the seed's 5 x 5."""
    outer_threshold: float = Field(0.35, ge=0, le=2)


class MassTraining(Settings):
    """What all mass regressors' trainings share."""

    max_mass: float = Field(1.6, gt=0)
    """GeV. Keep it a third above the masses that you use. Heavier decays only teach the flag `heavy`."""
    continuation: Continuation = Continuation()
    flatten: Flattening | None = Flattening()
    """`null` trains on the decays as they come."""
    validation_share: float = Field(0.05, gt=0, le=0.5)
    """The share of photons that is held out, to calibrate the uncertainty and for the card's figures of merit."""
    epochs: int | None = Field(None, ge=1, le=100_000)
    """By default, the network's own."""
    batch_size: int | None = Field(None, ge=8, le=65_536)
    """By default, the network's own."""
    learning_rate: float | None = Field(None, gt=0, le=1)
    """By default, the network's own."""


class RegressorTraining(MassTraining):
    """How a network that reads crystal energies is trained."""

    network: Literal["sparse", "resnet"] = "sparse"
    """`sparse` is ours. `resnet` is the paper's, with its recipe: 80 epochs, which take hours without a GPU."""
    hits: Literal["all", "clustered"] = "all"
    """`clustered` keeps only the supercluster's crystals, in training and wherever the model is used."""
    clustering: Clustering = Clustering()
    floor: Floor | None = Floor()
    """For the sparse network. `null` keeps every hit, which suits training files with just the readout of the data."""
    vary: VariedConditions | None = VariedConditions()
    """For the sparse network."""
    start: Literal["builtin", "random"] = "builtin"
    """The sparse network's first weights."""


class PhotonNNTraining(MassTraining):
    """How the paper's network on shower-shape and isolation variables is trained."""
