from dataclasses import replace

import numpy as np
import pytest
import torch

from rul_predictors import PRESETS, Recipe
from rul_predictors.settings import InputSettings, ScalerSettings
from rul_predictors.signals import far
from rul_predictors.signals.scaled import ScaledFleet
from rul_predictors.signals.scaling import Scaler
from rul_predictors.signals.summaries import summarise
from rul_predictors.signals.windows import cut_windows, input_shape

CPU = torch.device("cpu")
SMOOTH = InputSettings(points=12, smooth=True, age=True, baseline=True)
RAW = InputSettings(points=None, smooth=False, age=False, baseline=False)


@pytest.fixture
def values():
    return np.random.default_rng(0).normal(size=(100, 2)).astype(np.float32)


@pytest.fixture
def one_unit(values):
    return ScaledFleet.from_arrays(values, np.arange(1.0, 101), np.array([0, 100]), life=100, device=CPU)


def test_a_window_is_far_of_its_rows(one_unit, values):
    smooth = cut_windows(one_unit, np.array([89]), 72, SMOOTH)
    bin_means = values[18:90].reshape(36, 2, 2).mean(1)
    np.testing.assert_allclose(smooth.windows[0], far.far_matrix(36, 12) @ bin_means, atol=1e-5)
    raw = cut_windows(one_unit, np.array([89]), 30, RAW)
    np.testing.assert_array_equal(raw.windows[0], values[60:90])
    assert (smooth.shape, raw.shape) == (input_shape(SMOOTH, 2, 72), input_shape(RAW, 2, 30))


def test_the_context_by_hand(one_unit, values):
    inputs = cut_windows(one_unit, np.array([74, 74]), 20, SMOOTH, first_rows=np.array([0, 25]))
    np.testing.assert_allclose(inputs.age, [[0.5, 0], [0.5, 0.5]])
    np.testing.assert_allclose(inputs.baseline, [values[:10].mean(0), values[25:35].mean(0)], atol=1e-6)


def test_uneven_sampling_gives_the_same_curve():
    def window(ages):
        values = np.sin(ages / 300, dtype="f")[:, None]
        scaled = ScaledFleet.from_arrays(values, ages, np.array([0, len(ages)]), life=1000, device=CPU)
        return cut_windows(scaled, scaled.last_rows, 600, SMOOTH).windows

    ages = np.arange(1.0, 1001)
    kept = (np.random.default_rng(0).random(1000) < 0.4) | (ages == 1000)
    np.testing.assert_allclose(window(ages[kept]), window(ages), atol=0.02)


@pytest.mark.parametrize(
    "recipe", [Recipe(), Recipe(baseline=True), PRESETS["hybrid-paper"], PRESETS["dual-attention"]]
)
@pytest.mark.parametrize("row", [0, 2, 11, 35])
def test_later_rows_and_other_units_change_nothing_in_a_window(recipe, row, fleet):
    scaler = Scaler.fit(fleet, recipe.settings_for(ScalerSettings))
    settings = recipe.settings_for(InputSettings)
    rows = fleet.offsets[3:4] + row
    table = fleet.table.copy()
    table.loc[[fleet.offsets[3], rows[0]], "sensor1"] = np.nan  # a gap must not be filled from the future either
    changed = table.copy()
    changed.loc[(table.index > rows[0]) | (table.index < fleet.offsets[3]), list(fleet.sensors)] *= 1.01
    before, after = (ScaledFleet.of(replace(fleet, table=t), scaler, CPU) for t in (table, changed))
    assert not torch.equal(before.values, after.values)
    for a, b in zip(cut_windows(before, rows, 20, settings), cut_windows(after, rows, 20, settings), strict=True):
        assert torch.equal(a, b)
    np.testing.assert_array_equal(summarise(before, rows, settings), summarise(after, rows, settings))
