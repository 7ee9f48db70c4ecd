"""A small version of benchmarks/pulls.py. Its limits are three standard errors wider than those of the full one."""

import numpy as np
from pulls import Study


def test_the_prediction_is_unbiased_and_its_error_is_right():
    pulls = Study(events=15_000, members=10).pulls(24, edges=(250, 430, 520, 660, 2050))
    assert np.abs(pulls.mean(axis=0)).max() < 0.2 + 3 / np.sqrt(len(pulls))
    width_error = 1 / np.sqrt(2 * pulls[:, :-1].size)
    assert abs(pulls[:, :-1].std() - 1) < 0.2 + 3 * width_error


def test_a_signal_injected_before_training_is_recovered():
    strengths, yields = Study(events=30_000, members=8).recovered(4, injected=6000)
    assert yields["4b CR"] > 0.1 * yields["4b SR"] and yields["2b SR"] > 0.1 * yields["4b SR"]
    # One fit has an error of 8 %.
    assert abs(strengths.mean() - 1) < 0.1 + 3 * 0.08 / np.sqrt(len(strengths))
