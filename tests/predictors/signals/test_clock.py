import numpy as np
import pandas as pd
import pytest

from rul_predictors import load_fleet
from rul_predictors.signals.clock import find_origin


def fleet_of(starts, ends, failed):
    logs = [
        pd.DataFrame({"unit": unit, "hours": np.arange(start, end + 1), "failed": int(has_failed)})
        for unit, (start, end, has_failed) in enumerate(zip(starts, ends, failed, strict=True))
    ]
    table = pd.concat(logs, ignore_index=True)
    return load_fleet(table.assign(vib=np.random.default_rng(0).normal(size=len(table))))


@pytest.mark.parametrize("seed", range(5))
def test_a_counter_is_the_age_though_every_log_begins_in_mid_life(seed):
    rng = np.random.default_rng(seed)
    starts, lives = rng.integers(30, 90, 40), rng.integers(100, 130, 40)
    ends = np.minimum(lives, starts + 70)
    assert find_origin(fleet_of(starts, ends, failed=ends == lives)) == 0


@pytest.mark.parametrize("today", [1200, 5000])
@pytest.mark.parametrize("seed", range(5))
def test_a_clock_that_all_the_units_share_is_not_their_age(seed, today):
    rng = np.random.default_rng(seed)
    starts, lives = rng.integers(1000, 1150, 40), rng.integers(60, 140, 40)
    assert find_origin(fleet_of(starts, np.minimum(starts + lives, today), failed=starts + lives <= today)) is None
