"""Dense inputs, as convolutional networks take them."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from ...core.arrays import Array, Columns
from ...core.ecal import SEED, SIZE, Images, eta_of, row_of

Channel = Literal["energy", "et", "ez"]
SeedInput = Literal["column", "row", "ieta", "iphi", "abs_ieta", "eta"]


def channel_images(images: Images, channels: Sequence[Channel]) -> Array:
    """(n, channels, 32, 32) in GeV. E_T and |E_z| use the eta of each crystal."""
    eta = eta_of(row_of(images.ieta)[:, None] + np.arange(SIZE) - SEED)
    factors = {"energy": np.ones_like(eta), "et": 1 / np.cosh(eta), "ez": np.abs(np.tanh(eta))}
    return images.dense()[:, None] * np.stack([factors[name] for name in channels], axis=1, dtype=np.float32)[..., None]


def seed_table(images: Images, names: Sequence[SeedInput]) -> Array:
    """(n, names)."""
    ieta, iphi = images.ieta, images.iphi
    numbers = {"column": iphi - 1, "row": row_of(ieta), "ieta": ieta, "iphi": iphi, "abs_ieta": np.abs(ieta)}
    if "eta" in names:
        numbers["eta"] = _energy_weighted_eta(images)
    return np.stack([numbers[name] for name in names], axis=1, dtype=np.float32)


def _energy_weighted_eta(images: Images) -> Array:
    owners = images.owners()
    rows = np.bincount(owners, images.energies * (images.cells.astype(np.int64) // SIZE - SEED), len(images))
    return eta_of(row_of(images.ieta) + rows / np.maximum(images.energy(), 1e-9))


def resnet_inputs(images: Images) -> Columns:
    """The paper's inputs. Their scaling is inside the network."""
    return {"image": channel_images(images, ("et", "ez")), "seed": seed_table(images, ("column", "row"))}
