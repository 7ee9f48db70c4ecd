"""Every layout, written to a file and read back as NanoEvents, gives the same images."""

import awkward as ak
import numpy as np
import pytest
from coffea.nanoevents import NanoAODSchema, NanoEventsFactory

from demitasse.core.errors import InputError
from demitasse.core.nanoaod import write_nanoaod
from demitasse.processors.merged_photon.images import HitSettings, photon_images, shower_variables

pytestmark = pytest.mark.filterwarnings("ignore:Missing cross-reference")

# Two (row, column) seeds an event: at the phi wrap, either side of ieta 0, and at both ends of the barrel.
SEEDS = np.array([[[84, 0], [169, 180]], [[85, 359], [0, 100]], [[30, 10], [160, 350]]] * 4)
ENTRIES, PHOTONS = np.repeat(np.arange(len(SEEDS)), 2)[1:], np.tile([1, 0], len(SEEDS))[1:]


@pytest.fixture(scope="module")
def barrel():
    rng = np.random.default_rng(0)
    shape = (len(SEEDS), 170, 360)
    energy = (rng.normal(0.3, 0.3, shape) * (rng.random(shape) < 0.05)).astype(np.float32)
    energy[np.arange(len(SEEDS))[:, None], SEEDS[..., 0], SEEDS[..., 1]] = 30
    return energy


@pytest.fixture(scope="module")
def crops(barrel):
    padded = np.pad(np.pad(barrel, ((0, 0), (15, 16), (0, 0))), ((0, 0), (0, 0), (15, 16)), mode="wrap")
    return np.array([[padded[e, r : r + 32, c : c + 32] for r, c in seeds] for e, seeds in enumerate(SEEDS)])


def as_events(path, branches):
    ids = {name: np.arange(len(SEEDS), dtype=np.uint32) for name in ("run", "luminosityBlock", "event")}
    write_nanoaod(path, ids | branches)
    return NanoEventsFactory.from_root({path: "Events"}, schemaclass=NanoAODSchema, mode="virtual").events()


@pytest.fixture(scope="module")
def events(tmp_path_factory, barrel, crops):
    event, row, column = np.nonzero(barrel)
    counts, ieta = np.bincount(event), np.where(row < 85, row - 85, row - 84)
    energy = ak.unflatten(barrel[event, row, column], counts)
    detid = ak.unflatten(0x32000000 | (ieta > 0) << 16 | np.abs(ieta) << 9 | (column + 1), counts)
    # An endcap hit whose low bits spell the first seed's crystal.
    endcap = np.full((len(SEEDS), 1), 0x34000201)
    rows, columns = SEEDS[..., 0], SEEDS[..., 1]
    branches = {
        "Photon_pt": np.full(rows.shape, 30, np.float32),
        "Photon_eta": (rows - 84.5) * 0.0174 * 0.97,
        "Photon_phi": np.angle(np.exp(1j * np.radians(columns - 9.5 + 3))),
        "Photon_seediEtaOriX": np.where(rows < 85, rows - 85, rows - 84).astype(np.int8),
        "Photon_seediPhiOriY": (columns + 1).astype(np.int16),
        "EcalRecHit_ieta": ak.unflatten(ieta.astype(np.int8), counts),
        "EcalRecHit_iphi": ak.unflatten((column + 1).astype(np.uint16), counts),
        "EcalRecHit_energy": energy,
        "Hit_id": ak.values_astype(ak.concatenate([detid, endcap], axis=1), np.uint32),
        "Hit_rounded": ak.values_astype(ak.concatenate([detid, endcap], axis=1), np.float32),
        "Hit_e": ak.concatenate([energy, np.full((len(SEEDS), 1), 99, np.float32)], axis=1),
        "EB_energy": barrel.reshape(len(SEEDS), -1),
        "SC_ieta": rows.astype(np.float32),
        "SC_iphi": columns.astype(np.float32),
        "Crop_energy": crops.reshape(len(SEEDS), -1),
    }
    return as_events(tmp_path_factory.mktemp("hits") / "layouts.root", branches)


ZERO_BASED = {"seed": "zero_based", "seed_ieta": "SC_ieta", "seed_iphi": "SC_iphi"}
LAYOUTS = [
    HitSettings(),
    HitSettings(seed="hottest"),
    HitSettings(layout="detid", detid="Hit_id", energy="Hit_e"),
    HitSettings(layout="barrel", **ZERO_BASED),
    HitSettings(layout="crops", energy="Crop_energy"),
]


@pytest.mark.parametrize("settings", LAYOUTS, ids=lambda settings: f"{settings.layout}-{settings.seed}")
def test_layouts_agree(events, crops, settings):
    images = photon_images(events, ENTRIES, PHOTONS, settings)
    np.testing.assert_array_equal(images.dense(), np.maximum(crops[ENTRIES, PHOTONS], 0))
    assert images.ieta[:3].tolist() == [-1, -85, 1]
    assert images.iphi[:3].tolist() == [1, 101, 360]
    assert len(photon_images(events, ENTRIES[:0], PHOTONS[:0], settings)) == 0
    assert len(photon_images(events[:0], ENTRIES[:0], PHOTONS[:0], settings)) == 0


def test_crops_as_lists_of_lists(tmp_path, crops):
    nested = ak.from_regular(crops.reshape(len(SEEDS), 2, 1024), axis=None)
    events = as_events(
        tmp_path / "crops.root", {"SC_energy": nested, "SC_ieta": SEEDS[..., 0], "SC_iphi": SEEDS[..., 1]}
    )
    images = photon_images(events, ENTRIES, PHOTONS, HitSettings(layout="crops", **ZERO_BASED))
    np.testing.assert_array_equal(images.dense(), np.maximum(crops[ENTRIES, PHOTONS], 0))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (HitSettings(seed_ieta="SC_ieta", seed_iphi="SC_iphi"), "no barrel crystal"),
        (HitSettings(seed_iphi="Photon_pt"), "not the hottest crystal"),
        (HitSettings(energy="Hit_e"), "not one hit table"),
        (HitSettings(layout="detid", detid="Hit_rounded", energy="Hit_e"), "float32"),
        (HitSettings(layout="barrel", energy="Crop_energy"), "61,200"),
        (HitSettings(layout="crops", energy="EB_energy"), "1024"),
    ],
)
def test_a_wrong_description_is_refused(events, settings, message):
    with pytest.raises(InputError, match=message):
        photon_images(events, ENTRIES, PHOTONS, settings)


def test_shower_variables_follow_the_chosen_photons(events):
    variables = shower_variables(events, ENTRIES, PHOTONS, {"row": "SC_ieta"})
    np.testing.assert_array_equal(variables["row"], SEEDS[ENTRIES, PHOTONS, 0])
