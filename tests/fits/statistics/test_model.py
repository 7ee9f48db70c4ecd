import numpy as np
import pytest

from demitasse.core.errors import FitError
from demitasse.fits.model import BinnedModel, Channel, Sample

GOOD = [4.0, 2.0, 1.0]


def model_of(*samples, observed=None):
    return BinnedModel((Channel("2018", [250, 300, 400, 600], samples, observed),))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"yields": [4, 0, 1]}, "'2018': the background is 0 in the bin from 300 to 400. Merge"),
        ({"yields": [4, 2, -0.5]}, "sample 'qcd' is -0.5 in the bin from 400 to 600"),
        ({"yields": [np.nan, 2, 1]}, "sample 'qcd' is nan in the bin from 250 to 300"),
        ({"yields": [4, 2]}, "has 3 bins, but sample 'qcd' has"),
        ({"variances": [1, -1, 1]}, "the variance of sample 'qcd' is -1"),
        ({"shapes": {"jes": (GOOD, [5, -1, 1])}}, "variation 'jes' down of sample 'qcd' is -1 in the bin from 300"),
        ({"shapes": {"jes": ([0, 0, 0], GOOD)}}, "variation 'jes' up of sample 'qcd' has no events"),
        ({"norms": {"rate": 0.0}}, "'rate' scales sample 'qcd' by 0"),
        ({"norms": {"k": 1.1}, "free_norm": "k"}, "one constrained and one free, are named 'k'"),
    ],
)
def test_what_no_fit_could_use_is_refused_by_name(options, message):
    with pytest.raises(FitError, match=message):
        model_of(Sample("qcd", **{"yields": GOOD, **options}))


def test_a_subtraction_may_not_empty_a_bin():
    with pytest.raises(FitError, match="the background is -1 in the bin from 400 to 600"):
        model_of(Sample("qcd", GOOD), Sample("top", [1, 1, 2], subtracted=True))


def test_channels_are_all_blind_or_all_observed():
    channels = [Channel(name, [0, 1], (Sample("qcd", [3]),), data) for name, data in (("a", None), ("b", [2]))]
    with pytest.raises(FitError, match="some are blind"):
        BinnedModel(tuple(channels))


def test_flooring_keeps_the_total_and_says_what_it_did():
    sample, notes = Sample("x", [3, -1, 2], shapes={"jes": ([3, 1, 2], [4, 1, -1])}).floored()
    assert sample.yields == pytest.approx([2.4, 0, 1.6])
    assert sample.shapes["jes"][1] == pytest.approx([3.2, 0.8, 0])
    assert len(notes) == 2 and "jes down" in notes[1]


def test_a_model_does_not_follow_the_arrays_it_was_made_of():
    yields = np.array(GOOD)
    model = model_of(Sample("qcd", yields))
    yields[0] = -1
    assert model.channels[0].background.tolist() == GOOD
