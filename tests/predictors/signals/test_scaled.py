import numpy as np
import torch

from rul_predictors.signals.scaled import KnownUnits, ScaledFleet

CPU = torch.device("cpu")


def test_units_that_merely_start_alike_are_not_the_same_unit():
    def scaled(*units):
        values, ages = np.concatenate(units, dtype="f")[:, None], np.concatenate([np.arange(len(u)) for u in units])
        return ScaledFleet.from_arrays(values, ages + 1.0, np.cumsum([0, *map(len, units)]), 5, CPU)

    known, new = scaled([0, 0, 0, 1, 2], [0, 0, 0, 3, 4]), scaled([0, 0, 0, 3], [0, 0, 0, 5], [0, 0, 0, 1, 2, 9])
    machines = KnownUnits(known.values.numpy(), known.offsets, groups=np.array([7, 3]))
    assert machines.groups_of(new, new.last_rows).tolist() == [3, -1, 7]
