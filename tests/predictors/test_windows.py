from dataclasses import replace

import numpy as np
import pytest
import torch
from rul_predictors import PRESETS, Recipe
from rul_predictors.data import far
from rul_predictors.data.scaling import Scaler
from rul_predictors.data.windows import Series
from rul_predictors.forest import features
from scipy.interpolate import make_smoothing_spline
from statsmodels.nonparametric.smoothers_lowess import lowess

CPU = torch.device("cpu")


@pytest.mark.parametrize(("count", "neighbors"), [(36, 7), (75, 15), (20, 4)])
def test_lowess_is_statsmodels(count, neighbors):
    y = np.random.default_rng(count).normal(size=count)
    expected = lowess(y, np.arange(count), frac=neighbors / count, it=0, return_sorted=False)
    np.testing.assert_allclose(far.lowess_matrix(count, neighbors) @ y, expected, atol=1e-8)


@pytest.mark.parametrize("penalty", [0.01, 1, 300])
def test_spline_is_scipys(penalty):
    y, at = np.random.default_rng(0).normal(size=36), np.linspace(0, 35, 12)
    expected = make_smoothing_spline(np.arange(36), y, lam=penalty)(at)
    np.testing.assert_allclose(far.spline_matrix(36, at, penalty) @ y, expected, atol=1e-8)


def test_a_window_is_far_of_its_rows():
    values = np.random.default_rng(0).normal(size=(100, 2)).astype(np.float32)
    series = Series.from_arrays(values, np.arange(1.0, 101), np.array([0, 100]), 100, CPU)
    windows = series.inputs(np.array([89]), 72, Recipe()).windows
    np.testing.assert_allclose(windows[0], far.far_matrix(36, 12) @ values[18:90].reshape(36, 2, 2).mean(1), atol=1e-5)
    raw = series.inputs(np.array([89]), 30, PRESETS["dual-attention"]).windows
    np.testing.assert_array_equal(raw[0], values[60:90])


def test_uneven_sampling_gives_the_same_curve():
    def window(ages):
        series = Series.from_arrays(np.sin(ages / 300, dtype="f")[:, None], ages, np.array([0, len(ages)]), 1000, CPU)
        return series.inputs(np.array([len(ages) - 1]), 600, Recipe()).windows

    ages = np.arange(1.0, 1001)
    kept = (np.random.default_rng(0).random(1000) < 0.4) | (ages == 1000)
    np.testing.assert_allclose(window(ages[kept]), window(ages), atol=0.02)


@pytest.mark.parametrize(
    "recipe", [Recipe(), Recipe(baseline=True), PRESETS["hybrid-paper"], PRESETS["dual-attention"]]
)
@pytest.mark.parametrize("row", [0, 2, 11, 35])
def test_later_rows_and_other_units_change_nothing_in_a_window(recipe, row, fleet):
    scaler, rows = Scaler.fit(fleet, recipe), fleet.offsets[3:4] + row
    table = fleet.table.copy()
    table.loc[[fleet.offsets[3], rows[0]], "sensor1"] = np.nan  # a gap must not be filled from the future either
    changed = table.copy()
    changed.loc[(table.index > rows[0]) | (table.index < fleet.offsets[3]), list(fleet.sensors)] *= 1.01
    before, after = (Series.of(replace(fleet, table=t), scaler, CPU) for t in (table, changed))
    assert not torch.equal(before.values, after.values)
    for a, b in zip(before.inputs(rows, 20, recipe), after.inputs(rows, 20, recipe), strict=True):
        assert torch.equal(a, b)
    np.testing.assert_array_equal(features(before, rows, recipe), features(after, rows, recipe))


def test_scaling_removes_the_operating_condition(fleet):
    values = Scaler.fit(fleet, Recipe()).values(fleet)
    for rows in (fleet.table["setting"] < 5, fleet.table["setting"] > 5):
        np.testing.assert_allclose(values[rows].mean(0), 0, atol=0.01)
        np.testing.assert_allclose(values[rows].std(0), 1, atol=0.01)


def test_units_that_merely_start_alike_are_not_the_same_unit():
    def series(*units):
        values, ages = np.concatenate(units, dtype="f")[:, None], np.concatenate([np.arange(len(u)) for u in units])
        return Series.from_arrays(values, ages + 1.0, np.cumsum([0, *map(len, units)]), 5, CPU)

    known, new = series([0, 0, 0, 1, 2], [0, 0, 0, 3, 4]), series([0, 0, 0, 3], [0, 0, 0, 5], [0, 0, 0, 1, 2, 9])
    assert known.twins(new, new.offsets[1:] - 1).tolist() == [1, -1, 0]
