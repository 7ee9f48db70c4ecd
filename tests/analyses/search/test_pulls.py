"""A small version of benchmarks/pulls.py. Its limits are three standard errors wider than those of the full one."""

import awkward as ak
import numpy as np
import pytest
from pulls import BRANCHES, Study, estimate, survivors

from demitasse.analyses.reweighted.fit.contamination import response_to_signal
from demitasse.simulation import hh4b


def test_the_prediction_is_unbiased_and_its_error_is_right():
    pulls = Study(events=15_000, members=10).pulls(24, edges=(250, 430, 520, 660, 2050))
    assert np.abs(pulls.mean(axis=0)).max() < 0.2 + 3 / np.sqrt(len(pulls))
    width_error = 1 / np.sqrt(2 * pulls[:, :-1].size)
    assert abs(pulls[:, :-1].std() - 1) < 0.2 + 3 * width_error


def test_a_signal_injected_before_training_is_recovered():
    strengths, _, yields = Study(events=30_000, members=8).recovered(4, injected=6000)
    assert yields["4b CR"] > 0.1 * yields["4b SR"] and yields["2b SR"] > 0.1 * yields["4b SR"]
    # One fit has an error of 8 %.
    assert abs(strengths.mean() - 1) < 0.1 + 3 * 0.08 / np.sqrt(len(strengths))


def test_the_response_to_signal_in_the_training_region_is_what_retraining_gives():
    study = Study(events=40_000, members=60, mass=600)
    context, multijet, resonance = (
        study.context(1, signal=True),
        hh4b.multijet(40_000, seed=1),
        hh4b.signal(2000, mass=600, seed=1),
    )
    both = survivors(
        context, "data", ak.Array({name: ak.concatenate([multijet[name], resonance[name]]) for name in BRANCHES})
    )
    signal, is_multijet = survivors(context, "signal", ak.Array(resonance)), both.entries < 40_000
    clean, contaminated = (
        estimate(context, {"data": both.rows(np.flatnonzero(rows)), "signal": signal})
        for rows in (is_multijet, is_multijet | both.columns["CR"])
    )
    before, after = (each.template(edges=(250, 450, 2050)).prediction for each in (clean, contaminated))
    response = response_to_signal(contaminated.by_year[None], contaminated.filled["signal"], after)
    change = after.nominal - before.nominal
    assert response[1] == pytest.approx(change[1], rel=0.35)
    assert response[1] / before.nominal[1] > 1.5 * response[0] / before.nominal[0]
