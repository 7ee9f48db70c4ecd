import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from demitasse.core import ecal
from demitasse.core.ecal import Images
from demitasse.core.errors import InputError

IETAS = [ieta for ieta in range(-85, 86) if ieta]


def walked_image(crystals, ieta, iphi):
    """Steps from the seed to each crystal of the window, with no arithmetic on rows."""
    image = np.zeros((32, 32), np.float32)
    for row in range(32):
        position = IETAS.index(ieta) + row - 15
        for column in range(32):
            phi = iphi + column - 15
            phi += 360 if phi < 1 else -360 if phi > 360 else 0
            if 0 <= position < len(IETAS):
                image[row, column] = max(crystals.get((IETAS[position], phi), 0), 0)
    return image


@st.composite
def events(draw):
    ieta = draw(st.sampled_from([-85, -71, -70, -1, 1, 69, 70, 85]) | st.sampled_from(IETAS))
    iphi = draw(st.sampled_from([1, 15, 16, 344, 345, 360]) | st.integers(1, 360))
    near = st.tuples(
        st.sampled_from([other for other in IETAS if abs(other - ieta) < 19]),
        st.integers(-18, 18).map(lambda step: (iphi - 1 + step) % 360 + 1),
    )
    return draw(st.dictionaries(near, st.floats(-1, 128, width=32), max_size=30)), ieta, iphi


def from_table(chunk, order):
    hits = np.array([(*key, energy) for crystals, _, _ in chunk for key, energy in crystals.items()]).reshape(-1, 3)
    offsets = np.cumsum([0] + [len(crystals) for crystals, _, _ in chunk])
    ieta, iphi = np.array([seed for _, *seed in chunk])[order].T
    return Images.from_hits(
        offsets, ecal.row_of(hits[:, 0]), hits[:, 1] - 1, hits[:, 2], events=order, ieta=ieta.astype(np.int8), iphi=iphi
    )


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.lists(events(), min_size=1, max_size=4))
def test_images_equal_a_walk_over_the_crystals(chunk):
    order = np.arange(len(chunk))[::-1]
    images = from_table(chunk, order)
    expected = np.array([walked_image(*chunk[event]) for event in order])
    np.testing.assert_array_equal(images.dense(), expected)
    for name, values in Images.from_dense(expected, images.ieta, images.iphi).columns().items():
        np.testing.assert_array_equal(images.columns()[name], values)
    np.testing.assert_array_equal(images.take(order).dense(), expected[order])
    np.testing.assert_array_equal(np.concatenate([batch.dense() for batch in images.batches(3)]), expected)
    np.testing.assert_array_equal(images.keep(images.energies > 1).dense(), expected * (expected > 1))
    np.testing.assert_array_equal(Images.from_columns(images.columns()).dense(), expected)


def test_a_crystal_listed_twice_counts_once():
    one = np.array([1])
    images = Images.from_hits([0, 2], [85, 85], [0, 0], [7.0, 7.0], events=[0], ieta=one, iphi=one)
    assert images.dense().sum() == images.dense()[0, 15, 15] == 7


def test_rows_beyond_the_barrel_are_dropped():
    images = Images.from_dense(np.ones((2, 32, 32)), np.array([85, -85]), np.array([1, 1]))
    assert images.dense().any(axis=2).tolist() == [[True] * 16 + [False] * 16, [False] * 15 + [True] * 17]


def test_the_first_crystal_starts_at_minus_ten_degrees():
    assert np.degrees(ecal.phi_of(np.array([0, 10, 359]))) == pytest.approx([-9.5, 0.5, -10.5])
    rows, columns = np.array([0, 84, 169]), np.array([0, 190, 359])
    np.testing.assert_allclose(ecal.position_of(ecal.eta_of(rows), ecal.phi_of(columns)), [rows, columns], atol=1e-9)


@pytest.mark.parametrize(
    ("images", "ieta", "iphi", "message"),
    [
        (np.zeros((1, 2, 32, 32)), 1, 1, "shape"),
        (np.zeros((1, 32, 32)), 0, 1, "no barrel crystal"),
        (np.zeros((1, 32, 32)), 120, 1, "no barrel crystal"),
        (np.zeros((1, 32, 32)), 1, 0, "no barrel crystal"),
        (np.zeros((1, 32, 32)), 1.2, 3.0, "no barrel crystal"),
        (np.full((1, 32, 32), np.nan), 1, 1, "NaN"),
    ],
)
def test_bad_images_are_refused(images, ieta, iphi, message):
    with pytest.raises(InputError, match=message):
        Images.from_dense(images, [ieta], [iphi])
