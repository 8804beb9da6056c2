import numpy as np
import torch

from rul_predictors import Recipe
from rul_predictors.members.training_set import TrainingSet, sample_failed_rows
from rul_predictors.settings import TrainingSetSettings
from rul_predictors.signals.windows import cut_windows
from rul_predictors.similarity.retrieval import UnitWindows

SETTINGS = Recipe().settings_for(TrainingSetSettings)
CPU = torch.device("cpu")


def test_a_query_never_retrieves_its_own_unit(fleet):
    training_set = TrainingSet(fleet, SETTINGS, rul_cap=None, device=CPU, seed=0)
    rows = sample_failed_rows(fleet, 50)
    queries = UnitWindows(cut_windows(training_set.scaled, rows, 20, SETTINGS.inputs).windows, fleet.unit_of_row[rows])
    found = training_set.find_neighbors(queries, training_set.candidates(20), count=100)
    assert (fleet.unit_of_row[training_set.candidate_rows[found.indices]] != queries.units[:, None]).all()


def test_a_running_units_label_is_a_bound_until_it_reaches_the_cap(fleet):
    part_running = fleet.select(range(4), [*fleet.lengths[:3], 30])
    training_set = TrainingSet(part_running, SETTINGS, rul_cap=20, device=CPU, seed=0)
    rows = np.array([part_running.last_rows[0], part_running.last_rows[3], part_running.first_rows[3]])
    assert training_set.label(rows, inputs=None).censored.tolist() == [0, 1, 0]
