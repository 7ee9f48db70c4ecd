import io
from dataclasses import replace

import matplotlib
import numpy as np
import pytest

from demitasse.analyses.binned_fit.report.fit_results import draw_fit, draw_pulls, fit_check, fit_table
from demitasse.analyses.binned_fit.report.limits import (
    LimitPoint,
    draw_impacts,
    draw_limit_plane,
    draw_limits,
    impact_table,
    limit_checks,
    limit_table,
)
from demitasse.analyses.yxh.report.bump_hunt import bump_hunt_section
from demitasse.core.histograms import Counts
from demitasse.fits.inference import BumpHuntSettings, Inference, fit_background, hunt_bumps, infer
from demitasse.fits.model import Sample
from demitasse.jobs.report.comparison import error_bars
from demitasse.jobs.report.style import STYLE
from demitasse.jobs.report.text import literal

NOT_MATHEMATICS = r"$\nonsense{$"


@pytest.fixture(autouse=True)
def style():
    with matplotlib.rc_context(STYLE):
        yield


@pytest.fixture(scope="module")
def points(search_model):
    good = infer(search_model(observed_strength=0.0))
    return [
        LimitPoint("heavy", (900, 80), replace(good, background_events=2.0), 0.1),
        LimitPoint("light", (300, 200), good, 10.0),
        LimitPoint("broken", (600, 100), Inference(failures=("No limit. It broke.",))),
    ]


def rendered(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return figure.axes


def test_limits_are_drawn_by_mass_in_the_given_unit_without_the_failed_point(points):
    (axes,) = rendered(draw_limits(points, xlabel="m", ylabel="limit"))
    lines, limit = {line.get_label(): line.get_xydata() for line in axes.lines}, points[0].inference.limit
    assert lines["Expected"] == pytest.approx(np.array([[300, 10 * limit.median], [900, 0.1 * limit.median]]))
    assert lines["Observed"][:, 1] == pytest.approx([10 * limit.observed, 0.1 * limit.observed])
    assert lines["Under 5 events"][:, 0].tolist() == [900]

    expected, *_ = rendered(draw_limit_plane(points, xlabel="x", ylabel="y", zlabel="z"))
    assert expected.collections[0].get_array().tolist() == pytest.approx([10 * limit.median, 0.1 * limit.median])
    assert not rendered(draw_limits(points[2:], xlabel="m", ylabel="limit"))[0].lines


def test_the_table_and_the_checks_name_failed_and_flagged_points(points):
    table = limit_table(points, mass_labels=("m_Y", "m_X"), unit="pb")
    assert [row[-1] for row in table.rows] == ["asymptotic", "fit failed", "asymptotic, too few events"]
    assert set(table.rows[1][3:-1]) == {"none"} and {len(row) for row in table.rows} == {len(table.header)}
    convergence, events, _ = limit_checks(points)
    assert convergence.passed is False and "broken: No limit. It broke." in convergence.detail
    assert events.passed is False and "heavy" in events.detail
    assert [check.passed for check in limit_checks(points[1:2])] == [True, True, True]


def test_users_names_are_not_read_as_mathematics(search_model):
    model = search_model(years=(NOT_MATHEMATICS,), observed_strength=0.0)
    fit, result = fit_background(model), infer(model)
    signals = {literal(NOT_MATHEMATICS): {channel.name: channel.signal for channel in model.channels}}
    assert len(rendered(draw_fit(fit, xlabel="m", signals=signals))) == 4
    assert len(rendered(draw_pulls(fit))[0].get_yticks()) == len(fit_table(fit).rows) - 1
    assert len(rendered(draw_impacts(result))[0].get_yticks()) == len(impact_table(result).rows)


def test_a_blind_fit_shows_no_data_and_a_bad_one_fails_its_check(search_model):
    blind = fit_background(search_model())
    assert not any(axes.containers for axes in rendered(draw_fit(blind, xlabel="m")))
    assert fit_check(blind).passed is None
    assert fit_check(fit_background(search_model(observed_strength=5.0))).passed is False


def test_poisson_errors_are_garwoods():
    assert error_bars(Counts.of_events(np.array([0.0, 1.0]))) == pytest.approx(
        np.array([[0, 0.827], [1.841, 2.300]]), abs=1e-3
    )


def test_a_bump_hunt_with_empty_windows_is_reported():
    hunt = hunt_bumps(
        Sample("b", [[9.0, 4, 1], [3, 2, 1], [0, 0, 0]], np.full((3, 3), 0.05)),
        np.array([[8, 4, 9], [0, 0, 0], [0, 2, 0]]),
        x_edges=range(4),
        y_edges=range(4),
        windows=[(0, 1), (1, 2), (2, 3)],
        settings=BumpHuntSettings(toys=200),
    )
    section = bump_hunt_section(hunt, xlabel="x", ylabel="y")
    assert "No fit in the window 2 to 3" in section.text[-1]
    assert [row[3] for row in section.tables[0].rows] == ["2 to 3", "none", "1 to 2"]
    assert [len(rendered(plot.draw())) for plot in section.plots] == [6, 2]


def test_limits_without_an_upper_end_are_drawn_and_named(points):
    result = points[1].inference
    limit = replace(result.limit, expected=(*result.limit.expected[:4], np.inf), observed=np.inf)
    both = [points[0], replace(points[1], inference=replace(result, limit=limit))]
    assert np.isfinite(rendered(draw_limits(both, xlabel="m", ylabel="limit"))[0].get_ylim()).all()
    assert len(rendered(draw_limit_plane(both, xlabel="x", ylabel="y", zlabel="z"))) == 4
    assert limit_table(both, mass_labels="xy", unit="pb").rows[0].count("unbounded") == 2
