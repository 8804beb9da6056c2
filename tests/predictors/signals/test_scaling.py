import numpy as np
import pytest

from rul_predictors import load_fleet
from rul_predictors.settings import ScalerSettings
from rul_predictors.signals.scaling import Scaler

BOUNDS = ["rul", "lower", "upper"]


def test_scaling_removes_the_operating_condition(fleet):
    values = Scaler.fit(fleet, ScalerSettings(scaling="ranks", by_condition=True)).clean(fleet).cleaned
    for rows in (fleet.table["setting"] < 5, fleet.table["setting"] > 5):
        np.testing.assert_allclose(values[rows].mean(0), 0, atol=0.01)
        np.testing.assert_allclose(values[rows].std(0), 1, atol=0.01)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e9])
def test_a_bad_cell_takes_the_last_good_value(value, fitted, in_service):
    table = in_service.to_frame()
    spoilt = load_fleet(table.assign(sensor1=table["sensor1"].mask(table.index.isin(in_service.last_rows), value)))
    expected = fitted.model.scaler.clean(in_service).cleaned
    expected[in_service.last_rows, 0] = expected[in_service.last_rows - 1, 0]
    np.testing.assert_array_equal(fitted.model.scaler.clean(spoilt).cleaned, expected)
    assert np.isfinite(fitted.predict(spoilt)[BOUNDS]).all(axis=None)
