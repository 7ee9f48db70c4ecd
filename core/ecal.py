"""The CMS ECAL barrel, and 32 x 32 images of it.

Crystals have CMS's numbers (`ieta` from -85 to 85 without 0, `iphi` from 1 to 360), or a `row` and a `column` that
count from zero without a gap.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from .arrays import Array, Columns
from .compiled import kernel
from .errors import InputError

ROWS, COLUMNS = 170, 360
PITCH = 0.0174
"""A crystal's width in eta."""
PHI_PITCH = 2 * np.pi / COLUMNS
FRONT_RADIUS = 129.0
"""cm."""

SIZE = 32
SEED = 15
"""The seed's row and column in an image."""
CELLS = SIZE * SIZE
IS_CENTRAL = (np.abs(np.indices((SIZE, SIZE)) - SEED) <= 2).all(axis=0).ravel()
"""For each cell, whether it is in the 5 x 5 around the seed."""


def row_of(ieta: Array, dtype: type = np.int64) -> Array:
    """The row of each `ieta`, counted from zero.

    >>> row_of(np.array([-85, -1, 1, 85], np.int8))
    array([  0,  84,  85, 169])
    """
    wide: Array = np.asarray(ieta).astype(dtype)
    return np.asarray(wide + 85 - (wide > 0))


def ieta_of(row: Array) -> Array:
    wide = np.asarray(row).astype(np.int64)
    return wide - 85 + (wide >= 85)


def eta_of(row: Array) -> Array:
    """Eta at a row, which may be fractional. Whole numbers are the crystals' centres."""
    return (row - 84.5) * PITCH


def phi_of(column: Array) -> Array:
    """Phi in [-pi, pi) at a column, which may be fractional. The first crystal starts at -10 degrees."""
    return ((column - 9.5) * PHI_PITCH + np.pi) % (2 * np.pi) - np.pi


def position_of(eta: Array, phi: Array) -> tuple[Array, Array]:
    """The fractional row and column of a direction. Rounding gives the crystal."""
    return eta / PITCH + 84.5, (phi / PHI_PITCH + 10) % COLUMNS - 0.5


def decode_detid(detid: Array) -> tuple[Array, Array, Array]:
    """`ieta`, `iphi`, and whether the id is a barrel crystal's. Ids stripped of their detector bits count as such.

    >>> decode_detid(np.array([0x32010201, 0x34000201]))
    (array([ 1, -1]), array([1, 1]), array([ True, False]))
    """
    bits = np.asarray(detid).astype(np.int64)
    detector = bits >> 25
    return (bits >> 9 & 0x7F) * np.where(bits >> 16 & 1, 1, -1), bits & 0x1FF, (detector == 0x19) | (detector == 0)


def require_crystals(ieta: Array, iphi: Array, what: str) -> None:
    """Refuse numbers that are no barrel crystal's."""
    wrong = (ieta == 0) | ~((ieta >= -85) & (ieta <= 85) & (iphi >= 1) & (iphi <= COLUMNS))
    if ieta.dtype.kind == "f" or iphi.dtype.kind == "f":
        wrong |= (ieta != np.round(ieta)) | (iphi != np.round(iphi))
    if wrong.any():
        first = wrong.argmax()
        raise InputError(
            f"{what}: ieta {ieta[first]}, iphi {iphi[first]} is no barrel crystal. CMS numbers ieta from -85 to 85 "
            "without 0, and iphi from 1 to 360."
        )


@dataclass(frozen=True)
class Images:
    """Windows of 32 x 32 crystals, rows along eta, with the seed at [15, 15]. Only crystals with energy are held.

    Image i owns `cells[offsets[i] : offsets[i + 1]]`, in ascending order, and the same range of `energies`.
    """

    offsets: Array
    """int64, (n + 1,), from 0."""
    cells: Array
    """uint16: 32 x row + column."""
    energies: Array
    """float32, GeV, all positive."""
    ieta: Array
    """int16, (n,): the seeds."""
    iphi: Array

    def __len__(self) -> int:
        return len(self.ieta)

    @classmethod
    def from_dense(cls, images: Array, ieta: Array, iphi: Array) -> Self:
        """From (n, 32, 32) energies in GeV. Negative energies and rows beyond the barrel's end are dropped."""
        images, ieta, iphi = np.asarray(images), np.asarray(ieta), np.asarray(iphi)
        if images.shape[1:] != (SIZE, SIZE) or not ieta.shape == iphi.shape == images.shape[:1]:
            raise InputError(
                f"Images have the shape (n, 32, 32), and ieta and iphi (n,), but these have {images.shape}, "
                f"{ieta.shape} and {iphi.shape}."
            )
        require_crystals(ieta, iphi, "A seed")
        flat = np.ascontiguousarray(images, np.float32).reshape(len(images), CELLS)
        return cls._checked(*_sparse(flat, row_of(ieta)), ieta, iphi)

    @classmethod
    def from_hits(
        cls, offsets: Array, rows: Array, columns: Array, energies: Array, *, events: Array, ieta: Array, iphi: Array
    ) -> Self:
        """One image for each seed (`ieta`, `iphi`), from the hits `offsets[e] : offsets[e + 1]` of its event.

        A crystal that is listed twice, as overlapping windows make it, counts once.
        """
        require_crystals(ieta, iphi, "A seed")
        offsets, events = np.asarray(offsets, np.int64), np.asarray(events, np.int64)
        hits = np.asarray(rows, np.int16), np.asarray(columns, np.int16), np.asarray(energies, np.float32)
        found = _crop(offsets[events], offsets[events + 1], *hits, row_of(ieta), iphi.astype(np.int64) - 1)
        return cls._checked(*found, ieta, iphi)

    @classmethod
    def _checked(cls, offsets: Array, cells: Array, energies: Array, ieta: Array, iphi: Array) -> Self:
        if not np.isfinite(energies).all():
            raise InputError("A crystal's energy is NaN or infinite. Remove such hits, or set them to zero.")
        return cls(offsets, cells, energies, ieta.astype(np.int16), iphi.astype(np.int16))

    def dense(self) -> Array:
        """(n, 32, 32) float32. That is 4 kB per image, so call it on `batches`."""
        images = np.zeros((len(self), CELLS), np.float32)
        images[self.owners(), self.cells] = self.energies
        return images.reshape(-1, SIZE, SIZE)

    def owners(self) -> Array:
        """The image of each hit."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

    def energy(self) -> Array:
        """The energy in each image, in GeV."""
        return np.bincount(self.owners(), self.energies, len(self))

    def transverse_energy(self) -> Array:
        """The energy in each image over cosh(eta) of its seed, in GeV."""
        total: Array = self.energy() / np.cosh(eta_of(row_of(self.ieta)))
        return total

    def take(self, indices: Array) -> Self:
        starts = self.offsets[:-1][indices]
        counts = self.offsets[1:][indices] - starts
        offsets = _offsets(counts)
        hits = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], counts)
        return type(self)(offsets, self.cells[hits], self.energies[hits], self.ieta[indices], self.iphi[indices])

    def keep(self, hits: Array) -> Self:
        """The same images with only the hits that a mask keeps."""
        return type(self)(_offsets(hits)[self.offsets], self.cells[hits], self.energies[hits], self.ieta, self.iphi)

    def batches(self, size: int) -> Iterator[Self]:
        """Consecutive views of at most `size` images. With no images, there is one empty batch."""
        for start in range(0, max(len(self), 1), size):
            offsets, seeds = self.offsets[start : start + size + 1], slice(start, start + size)
            hits = slice(offsets[0], offsets[-1])
            yield type(self)(
                offsets - offsets[0], self.cells[hits], self.energies[hits], self.ieta[seeds], self.iphi[seeds]
            )

    def columns(self) -> Columns:
        """Arrays that can be joined end to end. `hit_cells` and `hit_energies` have a row per hit, not per image."""
        return {
            "ieta": self.ieta,
            "iphi": self.iphi,
            "hit_count": np.diff(self.offsets).astype(np.int16),
            "hit_cells": self.cells,
            "hit_energies": self.energies,
        }

    @classmethod
    def from_columns(cls, columns: Mapping[str, Array]) -> Self:
        hits = columns["hit_cells"], columns["hit_energies"]
        return cls(_offsets(columns["hit_count"]), *hits, columns["ieta"], columns["iphi"])


def _offsets(counts: Array) -> Array:
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, dtype=np.int64, out=offsets[1:])
    return offsets


@kernel
def _sparse(images: Array, seed_rows: Array) -> tuple[Array, Array, Array]:
    offsets = np.zeros(len(images) + 1, np.int64)
    room = np.count_nonzero(images) + 1
    cells, energies = np.empty(room, np.uint16), np.empty(room, np.float32)
    count = 0
    for i in range(len(images)):
        for cell in range(max(SEED - seed_rows[i], 0) * SIZE, min(ROWS + SEED - seed_rows[i], SIZE) * SIZE):
            cells[count], energies[count] = cell, images[i, cell]
            count += not images[i, cell] <= 0  # NaN stays, for the caller to refuse.
        offsets[i + 1] = count
    return offsets, cells[:count], energies[:count]


@kernel
def _crop(
    starts: Array, stops: Array, rows: Array, columns: Array, energies: Array, seed_rows: Array, seed_columns: Array
) -> tuple[Array, Array, Array]:
    offsets = np.zeros(len(starts) + 1, np.int64)
    room = np.minimum(stops - starts, CELLS).sum()
    cells, kept = np.empty(room, np.uint16), np.empty(room, np.float32)
    image = np.zeros(CELLS, np.float32)
    count = 0
    for i in range(len(starts)):
        for hit in range(starts[i], stops[i]):
            row, column = rows[hit] - seed_rows[i] + SEED, (columns[hit] - seed_columns[i] + SEED) % COLUMNS
            if not (0 <= row < SIZE and column < SIZE) or energies[hit] <= 0:
                continue
            cell = row * SIZE + column
            if image[cell] == 0:
                at = count
                while at > offsets[i] and cells[at - 1] > cell:
                    cells[at] = cells[at - 1]
                    at -= 1
                cells[at] = cell
                count += 1
            image[cell] = np.maximum(image[cell], energies[hit])
        for at in range(offsets[i], count):
            kept[at], image[cells[at]] = image[cells[at]], 0
        offsets[i + 1] = count
    return offsets, cells[:count], kept[:count]
