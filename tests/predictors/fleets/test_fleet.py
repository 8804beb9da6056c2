import numpy as np
import pytest

from rul_predictors import InputError, load_fleet
from rul_predictors.fleets import default_point


def test_cutting_twice_adds_up_the_truth(fleet):
    once = fleet.select([3, 5], lengths=[20, 30])
    twice = once.select([1], lengths=[12])
    assert once.truth.tolist() == [fleet.lengths[3] - 20, fleet.lengths[5] - 30]
    assert twice.truth.tolist() == [fleet.lengths[5] - 12]
    assert not once.failed.any()
    assert fleet.select([3]).truth is None


@pytest.mark.parametrize("seed", range(3))
def test_folds_share_out_the_failures_and_the_long_lives(seed, fleet):
    lengths = np.where(np.arange(24) < 12, fleet.lengths, 10)
    half_running = fleet.select(range(24), lengths)
    folds = half_running.folds(4, seed)
    assert np.bincount(folds[half_running.failed]).tolist() == [3, 3, 3, 3]
    assert sorted(folds[np.argsort(lengths)[-4:]]) == [0, 1, 2, 3]


def test_a_frame_reads_back_as_the_same_fleet(fleet):
    part_running = fleet.select([0, 1, 2], lengths=[fleet.lengths[0], 15, fleet.lengths[2]])
    read = load_fleet(part_running.to_frame())
    assert read.failed.tolist() == [True, False, True]
    np.testing.assert_array_equal(read.table[list(read.sensors)], part_running.table[list(fleet.sensors)])


def test_a_mistyped_time_that_makes_lives_endless_is_refused(fleet):
    table = fleet.to_frame()
    table.loc[fleet.last_rows, "time"] = 1e99
    with pytest.raises(InputError, match="past the limit"):
        default_point(load_fleet(table, failure="none"))
